"""`run()` and `tune()` with an SVM, and their commands."""

import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import datasets, metrics, svm

import pynq_kaf
from pynq_kaf.cli import main
from pynq_kaf.svm.task import split

X, Y = pynq_kaf.datasets.wdbc()


@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=6).filter(lambda sizes: max(sizes) > 1),
    st.floats(0.05, 0.95),
)
def test_the_split_is_stratified_and_keeps_every_class(sizes, share):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    train, test = split(groups, share, seed=0)
    assert sorted([*train, *test]) == list(range(len(groups))) and len(test)
    assert set(groups[train]) == set(groups)
    if min(sizes) > 9 and share < 0.8:
        assert np.abs(np.bincount(groups[test], minlength=len(sizes)) - share * np.array(sizes)).max() < 2.5


def test_a_classifiers_figures():
    result = pynq_kaf.run(X, Y, algorithm="svc")
    assert result.accuracy == metrics.accuracy_score(
        Y[result.test_rows], result.model.predict(X[result.test_rows])
    )
    assert result.accuracy >= 0.95 and len(result.test_rows) == 171
    assert result.baselines == {"majority class": 107 / 171}
    assert_array_equal(result.model.support_vectors_, X[result.support_rows])
    assert result.model.mean_ == pytest.approx(X[result.train_rows].mean(axis=0))
    assert "62.6% for the majority class" in str(result)
    same, other = (pynq_kaf.run(X, Y, algorithm="svc", seed=seed, C=0.1) for seed in (0, 1))
    assert same.test_rows.tolist() == result.test_rows.tolist() != other.test_rows.tolist()
    assert_array_equal(other.confusion, metrics.confusion_matrix(other.targets, other.predictions))


def test_a_regressors_figures():
    rows, y = datasets.make_friedman1(400, 5, random_state=0)
    result = pynq_kaf.run(rows, 1e5 * y, algorithm="svr", test_size=100)
    assert result.mse == pytest.approx(metrics.mean_squared_error(result.targets, result.predictions))
    assert result.mse < 0.1 * result.baselines["mean"] and len(result.targets) == 100


def test_unlabelled_rows_are_skipped_and_rows_keep_their_places(tmp_path):
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"]).assign(kind=Y)
    frame.loc[3, "a"], frame.loc[5, "kind"] = np.nan, None
    for result in (
        pynq_kaf.run(frame, algorithm="svc", label="kind"),
        pynq_kaf.run(frame[["a", "b", "c"]], frame["kind"], algorithm="svc"),
    ):
        assert (result.skipped, result.filled) == (1, 1) and 5 not in {*result.train_rows, *result.test_rows}
        assert_array_equal(result.model.predict(frame.iloc[result.test_rows]), result.predictions)
        result.write(tmp_path / "out.csv")
        written = pd.read_csv(tmp_path / "out.csv")
        assert written["target"].tolist() == Y[written["row"]].tolist()


def test_scores_on_the_training_rows_say_so():
    result = pynq_kaf.run(X, Y, algorithm="svc", test_size=0)
    assert "569 rows and tested on the same rows" in str(result) and not result.to_dict()["held_out"]


@pytest.mark.filterwarnings("ignore:the core did not reach")
def test_the_result_says_when_the_host_finished():
    result = pynq_kaf.run(
        X[:200], Y[:200], algorithm="svc", kernel="linear", preprocess=None, backend="emulator"
    )
    assert "after the core fell short" in str(result) and result.to_dict()["solved_by"] == "host"


@pytest.mark.parametrize(("algorithm", "features", "classes"), [("svc", 1, 2), ("svc", 5, 14), ("svr", 2, 9)])
def test_plots_have_labelled_axes(algorithm, features, classes, tmp_path):
    y = np.arange(len(X)) % classes
    result = pynq_kaf.run(
        X[:, :features], [f"$_{c}$\\" for c in y] if algorithm == "svc" else y, algorithm=algorithm
    )
    figure = result.figure()
    figure.savefig(tmp_path / "plot.png")
    assert all(axes.get_xlabel() and axes.get_ylabel() and axes.get_title() for axes in figure.axes[:2])


def test_mistaken_calls():
    with pytest.raises(TypeError, match="did you mean 'test_size'"):
        pynq_kaf.run(X, Y, algorithm="svc", testsize=0.2)
    with pytest.raises(ValueError, match="give features and targets"):
        pynq_kaf.run(X, algorithm="svc")
    with pytest.raises(ValueError, match=r"test_size is 1\.5"):
        pynq_kaf.run(X, Y, algorithm="svc", test_size=1.5)
    with pytest.raises(pynq_kaf.BackendError, match="needs a board"):
        pynq_kaf.run(X, Y, algorithm="svc", backend="fpga")


def test_the_command_on_public_files(shared, capsys):
    for name, options, least in [
        ("wdbc.data", ["--label", "2", "--ignore", "1", "--backend", "emulator"], 0.95),
        ("heart_scale", [], 0.75),
    ]:
        assert main(["run", str(shared / "data" / name), "--algorithm", "svc", "--json", *options]) == 0
        assert json.loads(capsys.readouterr().out)["accuracy"] >= least


def test_tuning_finds_a_narrow_kernel_wherever_it_runs():
    rows = np.random.default_rng(0).uniform(size=(600, 2))
    board = (4 * rows).astype(int).sum(axis=1) % 2
    default = pynq_kaf.tune(rows, board, algorithm="svc", trials=1)
    tuned = pynq_kaf.tune(rows, board, algorithm="svc", trials=12)
    assert default.search_.params == {"algorithm": "svc", "C": 1.0, "gamma": "scale"}
    assert tuned.search_.score < 0.15 < 0.3 < default.search_.score
    assert tuned.shape_fit_ == rows.shape and tuned.score(rows, board) > 0.9
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert pynq_kaf.tune(rows, board, algorithm="svc", trials=12, executor=pool).search_ == tuned.search_


def test_tuning_keeps_given_parameters_and_discards_unconverged_trials():
    rows, y = datasets.make_friedman1(100, 5, noise=1, random_state=0)
    tuned = pynq_kaf.tune(rows, y, algorithm="svr", trials=10, gamma=0.1, max_iter=300, backend="emulator")
    assert (tuned.gamma, tuned.solved_by_, tuned.search_.params["gamma"]) == (0.1, "core", 0.1)
    assert 0 < tuned.search_.discarded < 10
    assert tuned.search_.failures == (
        f"{tuned.search_.discarded} x the solver did not converge within max_iter=300",
    )
    with pytest.raises(pynq_kaf.DivergenceError, match="2 x degree is 40 but the SVM core stops at"):
        pynq_kaf.tune(rows, y, algorithm="svr", trials=2, kernel="poly", degree=40, backend="emulator")


def test_the_tune_command(tmp_path, capsys):
    pd.DataFrame(X[:, :4], columns=list("abcd")).assign(kind=Y).to_csv(tmp_path / "rows.csv", index=False)
    options = [
        "--algorithm",
        "svc",
        "--trials",
        "3",
        "--scoring",
        "paper",
        "--save",
        str(tmp_path / "model.npz"),
    ]
    assert main(["tune", str(tmp_path / "rows.csv"), *options]) == 0
    assert "10-fold validation error rate" in capsys.readouterr().out
    assert pynq_kaf.load(tmp_path / "model.npz").score(X[:, :4], Y) > 0.88


def test_the_textbook_svm_skips_rows_with_a_gap_unless_most_have_one():
    rows = np.where(np.arange(len(X))[:, None] % 50 == np.arange(30), np.nan, X)
    with pytest.raises(ValueError, match=r"of 569 rows have a gap.*preprocess='auto'"):
        pynq_kaf.run(rows, Y, algorithm="svc", preprocess=None)
    assert pynq_kaf.run(rows[:, :2], Y, algorithm="svc", preprocess=None).skipped == 24


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "svc"},
        {"algorithm": "svc", "kernel": "poly", "class_weight": "balanced", "seed": 3, "test_size": 0.5},
        {"algorithm": "svr", "tol": 0.1, "preprocess": None},
        {"algorithm": "one-class", "normal": 1},
    ],
)
def test_a_results_parameters_repeat_it(options):
    y = (Y == "M").astype(int)
    first = pynq_kaf.run(X, y, **options)
    assert_array_equal(pynq_kaf.run(X, y, **first.params).predictions, first.predictions)


def rare_positives(rows=2500):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.02
    return rng.normal(size=(rows, 3)) + 1.4 * y[:, None], y.astype(int)


def test_a_rare_class_shows_in_the_text_and_the_plot():
    result = pynq_kaf.run(*rare_positives(), algorithm="svc")
    recall = metrics.recall_score(result.targets, result.predictions, average=None)
    assert_array_equal(result.recall, recall)
    assert result.to_dict()["balanced_accuracy"] == pytest.approx(recall.mean())
    assert result.accuracy > 0.97 and recall[1] < 0.6
    assert all(f"{share:.1%}" in str(result) for share in (*recall, recall.mean()))
    shades = result.figure().axes[0].images[0].get_array()
    assert_array_equal(shades, metrics.confusion_matrix(result.targets, result.predictions, normalize="true"))


def test_tuning_by_balanced_accuracy_finds_the_rare_class():
    rows, y = rare_positives(6000)
    tuned = pynq_kaf.tune(rows[:1200], y[:1200], algorithm="svc", scoring="balanced_accuracy", trials=5)
    unseen = metrics.balanced_accuracy_score(y[1200:], tuned.predict(rows[1200:]))
    usual = metrics.balanced_accuracy_score(
        y[1200:], svm.SVC().fit(rows[:1200], y[:1200]).predict(rows[1200:])
    )
    assert unseen > usual + 0.1 and 1 - tuned.search_.score == pytest.approx(unseen, abs=0.1)


def test_thousands_of_support_vectors_leave_the_plot_readable():
    result = pynq_kaf.run(*datasets.make_friedman1(3000, 5, noise=3, random_state=0), algorithm="svr")
    dots, rings = result.figure().axes[1].collections
    assert len(result.support_rows) > 1500 and len(rings.get_offsets()) < len(dots.get_offsets()) / 10


def test_a_result_outlives_changes_to_its_input():
    rows, y = X.copy(), X[:, 0].copy()
    result = pynq_kaf.run(rows, y, algorithm="svr", test=(rows, y))
    mse = metrics.mean_squared_error(y, result.model.predict(rows))
    rows[:], y[:] = 0, 0
    assert result.mse == pytest.approx(mse) and result.drawn_features.any()


def test_one_class_learns_from_normal_rows_alone(tmp_path):
    frame = pd.DataFrame(X[:, :6], columns=list("abcdef"))
    frame[Y == "B"].to_csv(tmp_path / "healthy.csv", index=False)
    healthy = pynq_kaf.run(tmp_path / "healthy.csv", algorithm="one-class")
    assert healthy.targets is None and 0 < healthy.outlier_share < 0.2 and "outliers" in str(healthy)
    mixed = pynq_kaf.run(frame.assign(label=Y), algorithm="one-class")
    assert set(Y[mixed.train_rows]) == {"B"} and mixed.confusion[0].sum() == np.sum(Y == "M")
    assert mixed.recall.min() > 0.7
    assert_array_equal(mixed.decisions, mixed.model.decision_function(frame.iloc[mixed.test_rows]))
    assert set(Y[pynq_kaf.run(X, Y, algorithm="one-class", normal="M").train_rows]) == {"M"}
    assert all(result.figure().axes[0].get_xlabel() for result in (healthy, mixed))


def test_only_the_test_file_of_one_class_needs_labels(tmp_path):
    frame = pd.DataFrame(X[:, :6], columns=list("abcdef"))
    frame[Y == "B"][:300].to_csv(tmp_path / "healthy.csv", index=False)
    mostly_faults = (Y == "M") | (np.cumsum(Y == "B") > 300)
    frame.assign(state=Y)[mostly_faults].to_csv(tmp_path / "test.csv", index=False)
    options = {"algorithm": "one-class", "test": tmp_path / "test.csv"}
    result = pynq_kaf.run(tmp_path / "healthy.csv", label="state", **options)
    assert result.confusion.sum(axis=1).tolist() == [212, 57] and result.recall.min() > 0.7
    with pytest.raises(ValueError, match="no column 'stat'"):
        pynq_kaf.run(tmp_path / "healthy.csv", label="stat", **options)
