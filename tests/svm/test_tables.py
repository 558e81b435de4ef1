"""Tables with text and gaps, and a trained model on a second file, beside scikit-learn's pipelines."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import compose, datasets, impute, metrics, pipeline, preprocessing, svm

import pynq_kaf
from pynq_kaf import SVC, SVR
from pynq_kaf.errors import DataConversionWarning
from pynq_kaf.svm.task import predict_file

NUMBERS, WORDS = ["age", "hours", "bonus"], ["job", "floor"]
BACKENDS = pytest.mark.parametrize("backend", ["cpu", "emulator"])


def staff(rows, seed):
    """Nearly every row has a gap, and `floor` is text though most of its cells are digits."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 10, rows).round(2),
            "job": rng.choice(["cook", "nurse", "pilot"], rows, p=[0.2, 0.5, 0.3]),
            "hours": rng.normal(35, 5, rows).round(2),
            "floor": rng.choice(["1", "2", "roof"], rows, p=[0.6, 0.3, 0.1]),
            "bonus": rng.normal(500, 100, rows).round(2),
        }
    )
    score = frame.age / 10 + frame.hours / 5 + 2 * (frame.job == "pilot") + rng.normal(0, 0.5, rows)
    frame = frame.mask(rng.random(frame.shape) < [0.1, 0.1, 0.1, 0.1, 0.98])
    return frame.assign(pay=np.where(score > 11.6, "high", "low"))


def peer(estimator):
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    words = pipeline.make_pipeline(
        impute.SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder(handle_unknown="ignore")
    )
    return pipeline.make_pipeline(
        compose.make_column_transformer((numbers, NUMBERS), (words, WORDS)), estimator
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False, na_rep="?")
    NEW.iloc[:, ::-1].to_csv("new.csv", index=False, na_rep="?")
    return tmp_path


TRAIN, NEW = staff(400, 0), staff(200, 1)
EXPECTED = peer(svm.SVC()).fit(TRAIN, TRAIN.pay).predict(NEW)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from(["frame", "marked", "objects"]))
def test_coding_and_filling_are_scikit_learns(seed, form):
    def shaped(frame):
        frame = frame.drop(columns="pay")
        return (
            frame
            if form == "frame"
            else frame.astype(object).fillna("?")
            if form == "marked"
            else frame.values
        )

    train, new = staff(600, seed), staff(50, seed + 1)
    ours = SVC(preprocess="auto", tol=1e-6).fit(shaped(train), train.pay)
    theirs = peer(svm.SVC(tol=1e-6)).fit(train, train.pay)
    assert_allclose(ours.decision_function(shaped(new)), theirs.decision_function(new), atol=1e-4)


@BACKENDS
def test_a_second_file_is_matched_by_name_with_or_without_labels(folder, backend):
    tested = pynq_kaf.run("train.csv", test="new.csv", algorithm="svc", label="pay", backend=backend)
    assert_array_equal(tested.predictions, EXPECTED)
    assert tested.accuracy == metrics.accuracy_score(NEW.pay, EXPECTED) > 0.7
    assert (len(tested.train_rows), tested.filled) == (400, pd.concat([TRAIN, NEW]).isna().sum().sum())
    tested.model.save("model.npz")
    model = pynq_kaf.load("model.npz")
    assert predict_file(model, "new.csv").accuracy == tested.accuracy

    NEW.drop(columns="pay").assign(extra=1).sort_index(axis=1).to_csv("bare.csv", index=False)
    bare = predict_file(model, "bare.csv")
    bare.write("out.csv")
    assert pd.read_csv("out.csv").iloc[:, -1].tolist() == EXPECTED.tolist()
    assert "accuracy" not in json.dumps(bare.to_dict()) and f"high: {sum(EXPECTED == 'high')}" in str(bare)
    assert bare.figure().axes[0].get_title() == "Predictions"
    with pytest.raises(ValueError, match=r"bare\.csv"):
        bare.write("bare.csv")


def test_what_a_new_file_lacks_or_adds_is_named(folder):
    model = pynq_kaf.run("train.csv", algorithm="svc", label="pay", test_size=0).model
    NEW.drop(columns="hours").to_csv("lacking.csv", index=False)
    with pytest.raises(ValueError, match="hours"):
        predict_file(model, "lacking.csv")
    other = NEW.replace({"job": {"cook": "judge"}, "floor": {"roof": "2"}})
    other.to_csv("other.csv", index=False)
    result = predict_file(model, "other.csv")
    assert "'job' has 'judge'" in str(result)
    assert_array_equal(result.predictions, peer(svm.SVC()).fit(TRAIN, TRAIN.pay).predict(other))
    with pytest.warns(DataConversionWarning, match="'job' has 'judge'"):
        assert_array_equal(model.predict(pd.read_csv("other.csv")), result.predictions)
    with pytest.raises(ValueError, match="'age' should hold numbers, but row 0 has 'old'"):
        model.predict(NEW.assign(age="old"))


def test_words_may_be_spelled_otherwise_and_labels_be_absent_or_new(folder):
    labels = NEW.pay.str.upper() + "."
    labels[:10], labels[10:13] = None, "middling"
    NEW.assign(pay=labels, job=NEW.job.str.title()).to_csv("new.csv", index=False)
    result = pynq_kaf.run("train.csv", test="new.csv", algorithm="svc", label="pay")
    assert result.classes.tolist() == ["high", "low", "middling"] and len(result.predictions) == 200
    assert result.accuracy == np.sum((NEW.pay == EXPECTED)[13:]) / 190
    assert "10 test rows without a target" in str(result)


def test_nothing_is_learned_from_the_test_rows():
    frame = TRAIN.copy()
    first = pynq_kaf.run(frame, algorithm="svc", label="pay")
    frame.loc[first.test_rows[:20], ["age", "job"]] = 1e6, "judge"
    second = pynq_kaf.run(frame, algorithm="svc", label="pay")
    assert_array_equal(second.model.dual_coef_, first.model.dual_coef_)
    assert second.model.categories_ == {1: ["cook", "nurse", "pilot"], 3: ["1", "2", "roof"]}


def test_a_regressor_on_a_second_file(folder):
    train, new = (frame.dropna(subset="hours") for frame in (TRAIN, NEW))
    options = {"algorithm": "svr", "label": "hours"}
    result = pynq_kaf.run("train.csv", test="new.csv", **options)
    expected = SVR(preprocess="auto").fit(train.drop(columns="hours"), train.hours).predict(new)
    assert result.mse == pytest.approx(metrics.mean_squared_error(new.hours, expected))
    assert predict_file(result.model, "new.csv").figure().axes[0].get_xlabel() == "true hours"


@BACKENDS
def test_a_libsvm_file_that_never_uses_the_last_feature(tmp_path, backend):
    X, y = datasets.make_classification(300, 6, random_state=0)
    X[200:, -1] = 0
    for name, rows in [("train", slice(200)), ("test", slice(200, None))]:
        datasets.dump_svmlight_file(X[rows], y[rows], str(tmp_path / name), zero_based=False)
    result = pynq_kaf.run(tmp_path / "train", test=tmp_path / "test", algorithm="svc", backend=backend)
    theirs = pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC()).fit(X[:200], y[:200])
    assert_array_equal(result.predictions, theirs.predict(X[200:]))


@pytest.mark.parametrize("options", [{}, {"label": "label"}, {"algorithm": "svr"}])
def test_an_empty_label_column_is_refused(folder, options):
    TRAIN.assign(label=np.nan).to_csv("train.csv", index=False)
    with pytest.raises(ValueError, match="label"):
        pynq_kaf.run("train.csv", **{"algorithm": "svc", **options})


def test_columns_that_teach_nothing_change_nothing():
    features = TRAIN.drop(columns="pay")
    with pytest.warns(DataConversionWarning, match="'name' holds IDs or free text"):
        model = SVC(preprocess="auto", gamma=0.1)
        model.fit(features.assign(name=[f"n{row}" for row in range(400)], later=np.nan), TRAIN.pay)
    expected = SVC(preprocess="auto", gamma=0.1).fit(features, TRAIN.pay).decision_function(NEW)
    assert_allclose(model.decision_function(NEW.assign(name="Ann", later=1e4)), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("preprocess", "column", "message"),
    [
        (None, ["a", "b"] * 2000, "'x' holds text; use preprocess='auto'"),
        ("auto", [*range(3999), "oops"], "'x' should hold numbers, but row 3999 has 'oops'"),
        ("auto", [f"w{row // 2}" for row in range(4000)], "2,000 different words"),
        ("auto", [np.inf, *range(3999)], "is infinity"),
    ],
)
def test_a_column_that_cannot_be_coded_is_named(preprocess, column, message):
    with pytest.raises(ValueError, match=message):
        SVC(preprocess=preprocess).fit(pd.DataFrame({"x": column}), [0, 1] * 2000)
