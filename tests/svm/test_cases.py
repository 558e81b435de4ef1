"""Small inputs on which other SVM libraries have failed. The answers were worked out in high precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from svm_core_cases import SMALL_CORES

from pynq_kaf import SVC, RangeError
from pynq_kaf.errors import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("ignore:the core did not reach")
LABELS = [-1, -1, 1, 1]


@pytest.fixture(params=["cpu", "emulator", "sim"])
def svc(request):
    core = SMALL_CORES[1] if request.param == "sim" else None
    return lambda **params: SVC(backend=request.param, core=core, **params)


def test_unscaled_features(svc):
    X = np.arange(4.0)[:, None] * 1e4
    model = svc(kernel="linear").fit(X, [-1, 1, -1, 1])
    assert_allclose(model.decision_function(X), [-1, -1 / 3, 1 / 3, 1], atol=1e-3)
    assert_allclose(model.intercept_, [-1], atol=1e-3)
    assert_allclose(np.abs(model.dual_coef_[0])[np.argsort(model.support_)], [1 / 3, 1, 1, 1 / 3], atol=1e-8)
    assert model.solved_by_ == ("cpu" if model.backend == "cpu" else "host")


def test_an_iteration_limit_is_reported_and_not_overridden(svc):
    with pytest.warns(ConvergenceWarning, match="not converged.*iteration limit"):
        model = svc(kernel="linear", max_iter=5).fit(np.arange(4.0)[:, None] * 1e4, [-1, 1, -1, 1])
    assert (model.fit_status_, model.n_iter_[0]) == (1, 5)


def test_a_large_offset(svc):
    X = 1e5 + np.array([[0.0], [1], [3], [4]])
    linear = svc(kernel="linear").fit(X, LABELS)
    assert_allclose(linear.decision_function(X), [-2, -1, 1, 2], atol=1e-3)
    assert_allclose([linear.coef_[0, 0], linear.intercept_[0]], [1, -100002], atol=1e-3)
    poly = svc(kernel="poly", degree=2, gamma=1, coef0=1).fit(X, LABELS)
    assert_allclose(poly.decision_function(X), [-1.999985, -1, 1, 2.000015], atol=1e-3)
    assert linear.support_.tolist() == poly.support_.tolist() == [1, 2]


def test_huge_kernel_values(svc):
    X = np.array([[-2.0], [-1], [1], [2]]) * 1e3
    model = svc(kernel="poly", degree=7, gamma=1, coef0=1).fit(X, LABELS)
    assert_allclose(model.decision_function(X), [-128, -1, 1, 128], atol=1e-3)
    assert_allclose(model.dual_coef_, [[-5e-43, 5e-43]], rtol=1e-3)


def test_kernel_values_beyond_float64(svc):
    with pytest.raises(RangeError, match=r"overflow float64|number range"):
        svc(kernel="poly", degree=7, gamma=1).fit(np.array([[-2.0], [-1], [1], [2]]) * 1e30, LABELS)


def test_distances_do_not_cancel(svc):
    X = np.float32(4096 + np.array([[0], [0.25], [0.75], [1]]))
    model = svc(gamma=4, C=10).fit(X, LABELS)
    assert_allclose(model.decision_function(X), [-1.065306, -1, 1, 1.065306], atol=1e-3)


def test_a_zero_weight(svc):
    X = [[0], [1], [2], [4], [5]]
    model = svc(kernel="linear", C=10).fit(X, [-1, -1, 1, 1, 1], sample_weight=[1, 1, 0, 1, 1])
    assert_allclose(model.decision_function(X), [-5 / 3, -1, -1 / 3, 1, 5 / 3], atol=1e-3)
    assert model.support_.tolist() == [1, 3]


def test_a_voting_tie(svc):
    model = svc(kernel="linear", C=100).fit([[0, 0], [2, 0], [6, 1], [6, 3], [0, 5], [1, 7]], list("aabbcc"))
    assert model.predict([[3, 3]]).tolist() == ["c"]
    assert model.decision_function([[3, 3]]).argmax() == 2
    model.set_params(decision_function_shape="ovo")
    assert_allclose(model.decision_function([[3, 3]]), [[3 / 17, -1 / 5, 1 / 7]], atol=1e-3)


def test_string_labels(svc):
    X, y = [[3], [0], [4], [1]], ["spam", "ham", "spam", "ham"]
    model = svc(kernel="linear", C=10).fit(X, y)
    assert (model.predict(X).tolist(), model.classes_.tolist()) == (y, ["ham", "spam"])
    assert_allclose(model.decision_function(X), [1, -2, 2, -1], atol=1e-3)
