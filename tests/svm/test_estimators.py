"""SVC and SVR beside scikit-learn's, inside its tools, and on awkward data."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import calibration, datasets, model_selection, pipeline, preprocessing, svm
from sklearn.utils.estimator_checks import parametrize_with_checks

import pynq_kaf
from pynq_kaf import SVC, SVR, OneClassSVM
from pynq_kaf.errors import HostFinishWarning
from pynq_kaf.svm import estimators, model

WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def blobs(classes, rows=150):
    return datasets.make_classification(
        rows, 6, n_informative=5, n_redundant=0, n_classes=classes, random_state=0
    )


@parametrize_with_checks(
    [
        SVC(),
        SVR(),
        OneClassSVM(),
        SVC(preprocess="auto"),
        SVC(kernel="precomputed"),
        SVR(kernel="precomputed"),
    ],
    expected_failed_checks=lambda _: dict.fromkeys(WEIGHT_CHECKS, "as for scikit-learn's own SVMs"),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_weight_equals_repetition_once_gamma_is_fixed(kind):
    X, y = blobs(2, 60)
    weights = np.arange(60) % 4
    weighted = kind(gamma=0.1, tol=1e-10).fit(X, y, weights)
    repeated = kind(gamma=0.1, tol=1e-10).fit(X.repeat(weights, axis=0), y.repeat(weights))
    method = "decision_function" if kind is SVC else "predict"
    assert_allclose(getattr(weighted, method)(X), getattr(repeated, method)(X), atol=1e-7)


@pytest.mark.parametrize("kind", ["SVC", "SVR", "OneClassSVM"])
def test_the_defaults_are_scikit_learns(kind):
    theirs = getattr(svm, kind)().get_params()
    theirs.pop("probability", None)
    assert theirs.items() <= getattr(pynq_kaf, kind)().get_params().items()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("class_weight", ["balanced", {1: 3}])
def test_a_classifier_matches_scikit_learns(classes, kernel, class_weight, monkeypatch):
    monkeypatch.setattr(estimators, "BATCH_VARIABLES", 200)
    monkeypatch.setattr(model, "CHUNK_VALUES", 1)
    X, y = blobs(classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    params = {"kernel": kernel, "coef0": 1, "tol": 1e-7, "class_weight": class_weight, "break_ties": True}
    ours, theirs = (kind(**params).fit(X, y, weights) for kind in (SVC, svm.SVC))
    names = [
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        "classes_",
        "class_weight_",
    ]
    for name in names + ["coef_"] * (kernel == "linear"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=3e-3, err_msg=name)
    assert_allclose(ours.decision_function(1.1 * X), theirs.decision_function(1.1 * X), atol=1e-3)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights))


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_regressor_matches_scikit_learns(kernel, backend):
    X, y = datasets.make_friedman1(500, 5, noise=0.5, random_state=0)
    ours = SVR(kernel=kernel, C=3, epsilon=0.3, backend=backend).fit(X, y + 1000)
    theirs = svm.SVR(kernel=kernel, C=3, epsilon=0.3, tol=1e-6).fit(X, y + 1000)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=0.02)
    assert ours.score(X, y + 1000) == pytest.approx(theirs.score(X, y + 1000), abs=1e-3)
    assert ours.solved_by_ == ("cpu" if backend == "cpu" else "core")


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_a_given_kernel_matches_the_built_in_one(backend):
    X, y = blobs(3)
    expected = (
        SVC(kernel="linear", tol=1e-6, decision_function_shape="ovo").fit(X, y).decision_function(X[:9])
    )
    for kernel, train, test in [("precomputed", X @ X.T, X[:9] @ X.T), (lambda A, B: A @ B.T, X, X[:9])]:
        given = SVC(kernel=kernel, decision_function_shape="ovo", backend=backend).fit(train, y)
        assert_allclose(given.decision_function(test), expected, atol=0.01)


def test_scikit_learns_tools_accept_it():
    X, y = pynq_kaf.datasets.wdbc()
    scores = []
    for kind in (SVC, svm.SVC):
        steps = pipeline.make_pipeline(preprocessing.StandardScaler(), kind())
        search = model_selection.GridSearchCV(steps, {"svc__C": [0.01, 1]}, cv=3, scoring="roc_auc").fit(X, y)
        scores.append(
            [*search.cv_results_["mean_test_score"], *model_selection.cross_val_score(steps, X, y, cv=3)]
        )
    assert_allclose(*scores, atol=1e-3)
    calibrated = calibration.CalibratedClassifierCV(SVC(preprocess="auto"), cv=3).fit(X, y)
    assert calibrated.score(X, y) > 0.97


def test_it_never_imports_scikit_learn():
    code = "import pynq_kaf, sys; pynq_kaf.SVC().fit([[0], [1]], [0, 1]).predict([[1]]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "pandas", "scipy", "matplotlib"} & set(loaded)


def test_preprocessing_is_kept_in_the_model_and_attributes_are_in_the_users_units():
    X, y = blobs(2)
    raw = np.column_stack([X * [1e-9, 1, 1e9, 1, 1, 1] + [0, 1e6, 0, 0, 0, 0], np.full(len(X), 0.1)])
    ours = SVC(kernel="linear", preprocess="auto", tol=1e-6).fit(raw, y)
    scaled = preprocessing.scale(X)
    expected = svm.SVC(kernel="linear", tol=1e-6).fit(scaled, y).decision_function(scaled)
    assert_allclose(ours.decision_function(raw), expected, atol=1e-3)
    assert_allclose(raw @ ours.coef_[0] + ours.intercept_, expected, atol=1e-3)
    assert_array_equal(ours.support_vectors_, raw[ours.support_])


def test_preprocessing_makes_a_regressor_independent_of_its_targets_units():
    X, y = datasets.make_friedman1(200, 5, random_state=0)
    small, large = (
        SVR(preprocess="auto", tol=1e-8).fit(X, y * unit).predict(X) / unit for unit in (1e-6, 1e6)
    )
    assert_allclose(small, large, rtol=1e-6)
    assert np.mean((small - y) ** 2) < 0.1 * y.var()


def test_the_host_finishes_what_the_core_cannot():
    X, y = pynq_kaf.datasets.wdbc()
    with pytest.warns(HostFinishWarning, match="preprocess='auto'"):
        finished = SVC(kernel="linear", backend="emulator").fit(X[:150], y[:150])
    assert (finished.solved_by_, finished.fit_status_) == ("host", 0)
    margins = np.where(y[:150] == "M", 1, -1) * (X[:150] @ finished.coef_[0] + finished.intercept_)
    primal = np.sum(finished.coef_**2) / 2 + np.maximum(1 - margins, 0).sum()
    dual = np.abs(finished.dual_coef_).sum() - np.sum(finished.coef_**2) / 2
    assert primal == pytest.approx(dual, rel=2e-3)


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_awkward_rows(kernel, backend):
    params = {"kernel": kernel, "coef0": 1, "C": 100, "backend": backend}
    assert SVC(**params).fit(np.ones((5, 2)), list("abbbb")).predict([[1, 1]]).tolist() == ["b"]
    X, y = [[0, 7], [0, 7], [0, 7], [4, 7], [4, 7], [9, 7]], [False, False, True, True, True, True]
    assert SVC(**params).fit(X, y).predict(X).tolist() == [False] * 3 + [True] * 3
    assert SVC(**params).fit(X, [1, 1, 1, 2, 2, 3]).predict(X).tolist() == [1, 1, 1, 2, 2, 3]
    assert SVR(**params).fit(X, [2.5] * 6).predict(X).tolist() == [2.5] * 6


def test_a_class_with_no_weight_is_left_out():
    X, y = blobs(3)
    weighted, without = SVC(gamma=0.1).fit(X, y, y != 1), SVC(gamma=0.1).fit(X[y != 1], y[y != 1])
    assert weighted.classes_.tolist() == [0, 2]
    assert_allclose(weighted.decision_function(X), without.decision_function(X))


def test_every_form_of_a_table_gives_one_model():
    X, y = blobs(2)
    X = X.round()
    expected = SVC().fit(X, y).decision_function(X)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    for table in (X.astype(np.int8), np.asfortranarray(X), X.tolist(), sparse.coo_matrix(X), frame):
        assert_array_equal(SVC().fit(table, y).decision_function(table), expected)
    named = SVC().fit(frame, pd.Series(y).astype("category"))
    assert_array_equal(named.decision_function(frame.assign(z="id").iloc[:, ::-1]), expected)
    with pytest.raises(ValueError, match="lacks the column 'a'"):
        named.predict(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize(
    ("params", "X", "y", "message"),
    [
        ({}, [[0], [np.nan]], [0, 1], r"X\[1, 0\] is NaN"),
        ({}, [[0], [1]], ["a", None], r"y\[1\] is None"),
        ({}, [[0], [1]], [3, 3], "only one class, 3;"),
        ({}, [[0], [1], [2]], ["a", "b", np.nan], r"y\[2\] is nan"),
        ({}, [0, 1], [0, 1], "Reshape your data"),
        ({}, [[0], [1]], [0, 1, 1], "X has 2 rows"),
        ({}, [[0], [1], [2]], [0.1, 0.2, 0.3], "use SVR"),
        ({}, np.zeros((3000, 1)), range(3000), "limit is 2,000"),
        ({}, sparse.eye(30_000), [0, 1] * 15_000, "limit is 2 GiB"),
        ({}, [[0], [1e200]], [0, 1], "beyond float64"),
        ({"C": 0}, [[0], [1]], [0, 1], "C is 0"),
        ({"gamma": -1}, [[0], [1]], [0, 1], "gamma is -1"),
        ({"kernel": "gauss"}, [[0], [1]], [0, 1], "use one of"),
        ({"class_weight": {"1": 2}}, [[0], [1]], [0, 1], "class_weight names '1'"),
        ({"probability": True}, [[0], [1]], [0, 1], "CalibratedClassifierCV"),
        ({"kernel": "precomputed"}, [[1, 0], [1, 1]], [0, 1], "not symmetric"),
        ({"kernel": "sigmoid", "backend": "emulator"}, [[0], [1]], [0, 1], "sigmoid"),
    ],
)
def test_bad_input_is_named_and_the_model_is_kept(params, X, y, message):
    fitted = SVC().fit([[0], [1]], ["no", "yes"])
    with pytest.raises(ValueError, match=message):
        fitted.set_params(**params).fit(X, y)
    assert fitted.set_params(backend="cpu").predict([[0], [1]]).tolist() == ["no", "yes"]


def test_a_row_that_overflows_is_named():
    with pytest.raises(pynq_kaf.RangeError, match="row 1 "):
        SVC(kernel="poly").fit([[-1], [1]], [0, 1]).predict([[0], [1e200]])


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_targets_smaller_than_tol_are_learned(backend):
    X, _ = blobs(2)
    model = SVR(C=1e-4, epsilon=1e-6, backend=backend).fit(X, 1e-5 * X[:, 0])
    expected = svm.SVR(C=10, epsilon=0.1).fit(X, X[:, 0]).predict(X)
    assert_allclose(1e5 * model.predict(X), expected, atol=0.02)


def test_a_masked_label_is_a_gap():
    X, y = blobs(2)
    labels = np.ma.array(y, mask=np.arange(len(y)) == 7)
    with pytest.raises(ValueError, match=r"y\[7\]"):
        SVC().fit(X, labels)
    assert pynq_kaf.run(X, labels, algorithm="svc").skipped == 1


def test_text_is_not_scored_against_numbers():
    X, y = blobs(2)
    for fitted, scored in ((y, y.astype(str)), (pd.Series(y).astype(str), y)):
        with pytest.raises(ValueError, match="one is text"):
            SVC().fit(X, fitted).score(X, scored)


def test_a_fitted_model_keeps_its_kernel_until_the_next_fit(tmp_path):
    def linear(A, B):
        return A @ B.T

    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] > 0
    for fitted, later, rows in [(linear, "rbf", X), ("precomputed", linear, X @ X.T), ("rbf", linear, X)]:
        model = pynq_kaf.SVC(kernel=fitted).fit(rows, y)
        before = model.decision_function(rows)
        assert model.set_params(kernel=later).decision_function(rows).tolist() == before.tolist()

    model = pynq_kaf.SVC(kernel=linear).fit(X, y).set_params(kernel="rbf")
    with pytest.raises(TypeError, match="a model file cannot hold"):
        model.save(tmp_path / "model.npz")
    model.fit(X, y).save(tmp_path / "model.npz")


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_an_infinite_cost_is_the_hard_margin(backend):
    model = SVC(C=np.inf, kernel="linear", backend=backend)
    assert_allclose(model.fit([[0], [0.1], [0.3], [1]], [0, 0, 1, 1]).coef_, [[10]], rtol=2e-3)
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 0
    with pytest.raises(pynq_kaf.RangeError, match="give a finite C"):
        model.fit(*blobs(2))


def test_a_prediction_counts_the_rows_that_the_host_took():
    X, y = blobs(2)
    model = SVC(kernel="poly", backend="emulator").fit(X, y)
    model.predict(np.vstack([X, 1e6 * X[:3]]))
    assert model.host_rows_ == 3
    with pytest.warns(HostFinishWarning, match="host_rows_"):
        model.predict(1e6 * X)
    model.set_params(backend="cpu").predict(1e6 * X)
    assert model.host_rows_ == 0
