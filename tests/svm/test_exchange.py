"""Models to and from files, pickles, scikit-learn and LIBSVM."""

import pickle
import shutil
import subprocess
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, decomposition, pipeline, preprocessing, svm

import pynq_kaf
from pynq_kaf import SVC, SVR, OneClassSVM

X, CLASSES = datasets.load_wine(return_X_y=True)
SCALED = (X - X.mean(axis=0)) / X.std(axis=0)
NAMES = np.array(["red", "rosé", "white"], object)[CLASSES]


def values(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(preprocess="auto", class_weight={"red": 2}), NAMES),
        (SVC(kernel="linear", preprocess="auto", core=pynq_kaf.SvmCore(lanes=4)), CLASSES == 1),
        (SVR(kernel="poly", preprocess="auto"), X[:, 0]),
    ],
)
def test_saving_and_pickling_change_nothing(model, y, tmp_path):
    expected = values(model.fit(X, y), X)
    model.save(tmp_path / "model.npz")
    for copy in (pynq_kaf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert_array_equal(values(copy, X), expected)
        assert_array_equal(copy.predict(X), model.predict(X))
        assert_array_equal(copy.intercept_, model.intercept_)
    on_core = pynq_kaf.load(tmp_path / "model.npz", backend="emulator")
    assert 0 < np.abs(values(on_core, X) - expected).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("n_support_", lambda counts: counts + 1),
        ("support_", lambda rows: rows + 0.5),
        ("classes_", lambda labels: labels[:, None]),
        ("threads", lambda _: "two"),
        ("dual_coef_", lambda coef: coef[:1]),
        ("support_vectors_", lambda vectors: vectors[:, 1:]),
        ("support_vectors_", lambda vectors: vectors * np.nan),
    ],
)
def test_an_inconsistent_model_file_is_refused(name, damage, tmp_path):
    model = SVC().fit(SCALED, CLASSES)
    setattr(model, name, damage(getattr(model, name)))
    model.save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=name):
        pynq_kaf.load(tmp_path / "model.npz")


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
@pytest.mark.parametrize(
    ("theirs", "rows", "y"),
    [
        (svm.SVC(), SCALED, NAMES),
        (svm.SVC(kernel="poly", coef0=1), SCALED, CLASSES == 0),
        (svm.SVC(kernel="linear", decision_function_shape="ovo"), sparse.csr_matrix(SCALED), CLASSES),
        (svm.SVR(), SCALED, X[:, 0]),
        (svm.OneClassSVM(nu=0.1), SCALED, None),
        (svm.OneClassSVM(kernel="linear"), SCALED + 1, None),
    ],
)
def test_a_scikit_learn_model_is_imported(theirs, rows, y, backend):
    ours = getattr(pynq_kaf, type(theirs).__name__).from_sklearn(theirs.fit(rows, y), backend=backend)
    assert_allclose(
        values(ours, 1.5 * rows), values(theirs, 1.5 * rows), atol=1e-9 if backend == "cpu" else 1e-3
    )


@pytest.mark.parametrize(
    "wrong", [svm.SVC(), svm.SVR().fit(SCALED, CLASSES), svm.OneClassSVM().fit(X), "model.npz"]
)
def test_only_a_fitted_model_of_the_same_kind_is_imported(wrong):
    with pytest.raises(TypeError, match=r"not a fitted sklearn\.svm\.SVC"):
        SVC.from_sklearn(wrong)


@pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs libsvm-tools")
@pytest.mark.parametrize(
    ("model", "rows", "y", "expected"),
    [
        (SVC(preprocess="auto"), X, NAMES, lambda labels: np.searchsorted(np.unique(NAMES), labels)),
        (SVC(kernel="poly", coef0=1), SCALED, 7 - 5 * CLASSES, np.asarray),
        (SVC(kernel="linear"), X, np.where(CLASSES == 1, 1.0, -1.0), np.asarray),
        (SVC(kernel="sigmoid"), SCALED, CLASSES == 2, np.asarray),
        (SVR(preprocess="auto"), X, X[:, 0], np.asarray),
        (OneClassSVM(preprocess="auto", nu=0.3, gamma=0.01), X, CLASSES, np.asarray),
    ],
)
def test_svm_predict_agrees(model, rows, y, expected, tmp_path):
    model.fit(rows[::2], y[::2]).export_libsvm(tmp_path / "model")
    datasets.dump_svmlight_file(rows, np.zeros(len(rows)), str(tmp_path / "rows"), zero_based=False)
    if model.preprocess:
        scaled = subprocess.check_output(["svm-scale", "-r", "model.range", "rows"], cwd=tmp_path)
        (tmp_path / "rows").write_bytes(scaled)
    subprocess.run(["svm-predict", "-q", "rows", "model", "out"], cwd=tmp_path, check=True)
    assert_allclose(np.loadtxt(tmp_path / "out"), expected(model.predict(rows)), atol=1e-4)


def test_a_regressor_fitted_on_sparse_rows_is_imported():
    X, y = datasets.make_friedman1(60, random_state=0)
    theirs = svm.SVR().fit(sparse.csr_matrix(X), y)
    np.testing.assert_allclose(pynq_kaf.SVR.from_sklearn(theirs).predict(X), theirs.predict(X))


def test_an_export_is_not_left_beside_another_models_scaling(tmp_path):
    X, y = datasets.load_iris(return_X_y=True)
    path = tmp_path / "iris.model"
    pynq_kaf.SVC(preprocess="auto").fit(X, y).export_libsvm(path)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match=r"iris\.model\.range"):
        pynq_kaf.SVC().fit(X, y).export_libsvm(path)
    assert path.read_bytes() == before


def test_a_file_without_a_later_field_takes_its_default():
    model = SVC(tol=0.01).fit(SCALED, NAMES)
    flat = model._export()
    del flat["param.tol"], flat["cycles"]
    restored = SVC._restore(flat, None, None)
    assert (restored.tol, restored.cycles_) == (1e-3, None)
    with pytest.raises(ValueError, match="no 'novelty'; upgrade"):
        SVC._restore({**flat, "param.novelty": 1}, None, None)


def test_every_copy_keeps_the_search(tmp_path):
    model = pynq_kaf.tune(X, NAMES, algorithm="svc", trials=2)
    model.save(tmp_path / "model.npz")
    for copy in (pynq_kaf.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)), deepcopy(model)):
        assert (copy.search_.params, copy.search_.score) == (model.search_.params, model.search_.score)


@pytest.mark.parametrize("theirs", [svm.SVC(), svm.SVR(kernel="linear"), svm.OneClassSVM(kernel="poly")])
@pytest.mark.parametrize(
    "scalers",
    [
        [preprocessing.StandardScaler()],
        [preprocessing.StandardScaler(with_mean=False), "passthrough"],
        [preprocessing.MinMaxScaler((-1, 2))],
        [preprocessing.RobustScaler(), preprocessing.MaxAbsScaler()],
    ],
)
def test_a_pipeline_of_scalers_is_imported_whole(scalers, theirs, tmp_path):
    frame = pd.DataFrame(X).add_prefix("x")
    steps = pipeline.make_pipeline(*scalers, theirs).fit(frame, CLASSES)
    getattr(pynq_kaf, type(theirs).__name__).from_sklearn(steps).save(tmp_path / "model.npz")
    ours = pynq_kaf.load(tmp_path / "model.npz")
    assert_allclose(values(ours, 1.1 * frame.iloc[:, ::-1]), values(steps, 1.1 * frame), atol=1e-8)


@pytest.mark.parametrize("step", [decomposition.PCA(), preprocessing.MinMaxScaler(clip=True)])
def test_another_step_is_refused(step):
    with pytest.raises(TypeError, match=f"{type(step).__name__}.* cannot be imported"):
        SVC.from_sklearn(pipeline.make_pipeline(step, svm.SVC()).fit(X, CLASSES))
