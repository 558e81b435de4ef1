"""OneClassSVM beside scikit-learn's, on every back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

import pynq_kaf
from pynq_kaf import OneClassSVM


def rows(count, seed=0, features=5):
    rng = np.random.default_rng(seed)
    return 2 + rng.normal(size=(count, features)) * np.linspace(0.5, 1, features)


X, NEW = rows(300), 1.2 * rows(100, seed=1)


@pytest.mark.parametrize("nu", [0.05, 0.5])
@pytest.mark.parametrize(
    ("kernel", "backend"),
    [(k, b) for k in ("linear", "poly", "rbf") for b in ("cpu", "emulator")] + [("sigmoid", "cpu")],
)
def test_decision_values_are_scikit_learns(kernel, backend, nu):
    params = {"kernel": kernel, "nu": nu, "gamma": 0.01 if kernel == "sigmoid" else "scale"}
    ours, theirs = OneClassSVM(**params, backend=backend).fit(X), svm.OneClassSVM(**params).fit(X)
    expected = theirs.decision_function(NEW)
    assert_allclose(ours.decision_function(NEW), expected, atol=0.01 * expected.std())
    assert_allclose(ours.score_samples(NEW), theirs.score_samples(NEW), atol=0.01 * expected.std())
    assert_array_equal(ours.predict(NEW), theirs.predict(NEW))
    assert ours.host_rows_ <= 1
    assert ours.host_rows_ <= 2
    assert ours.dual_coef_.sum() == pytest.approx(nu * len(X))
    assert ours.solved_by_ == ("cpu" if backend == "cpu" else "core")


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_the_gateware_gives_the_emulators_bits(kernel):
    sim, emulator = (OneClassSVM(kernel=kernel, nu=0.1, backend=b).fit(X[:80]) for b in ("sim", "emulator"))
    assert_array_equal(sim.dual_coef_, emulator.dual_coef_)
    assert_array_equal(sim.decision_function(NEW), emulator.decision_function(NEW))
    assert sim.solved_by_ == "core" and sim.cycles_


@pytest.mark.parametrize("seed", range(4))
def test_weights_and_attributes_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    train, weights = rows(1200, seed), rng.uniform(0.2, 2, 1200)
    params = {"kernel": "linear", "nu": rng.uniform(0.05, 0.9), "tol": 1e-6}
    ours, theirs = (kind(**params).fit(train, None, weights) for kind in (OneClassSVM, svm.OneClassSVM))
    for name in ("coef_", "offset_", "intercept_", "n_support_", "support_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-4, err_msg=name)


def test_the_ends_of_nu():
    every = OneClassSVM(nu=1).fit(X)
    assert len(every.support_) == len(X) and every.decision_function(X).max() == pytest.approx(0, abs=1e-9)
    few, fewer = (OneClassSVM(nu=nu).fit(X).decision_function(NEW) / nu for nu in (1e-3, 1e-8))
    assert_allclose(fewer, few, atol=0.01 * few.std())
    with pytest.raises(ValueError, match=r"nu is 1\.5"):
        OneClassSVM(nu=1.5).fit(X)


def test_preprocessing_leaves_a_linear_kernel_its_origin():
    expected = svm.OneClassSVM(kernel="linear", nu=0.1).fit(X / X.std(axis=0)).predict(NEW / X.std(axis=0))
    assert_array_equal(OneClassSVM(kernel="linear", nu=0.1, preprocess="auto").fit(X).predict(NEW), expected)


def test_a_saved_model_is_whole(tmp_path):
    model = OneClassSVM(kernel="linear", nu=0.2).fit(X)
    model.save(tmp_path / "model.npz")
    assert_array_equal(pynq_kaf.load(tmp_path / "model.npz").score_samples(NEW), model.score_samples(NEW))
