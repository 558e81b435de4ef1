"""The core alone, with no finish on the host, against scikit-learn at a thousandth of its tolerance."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from svm_core_cases import classification, decide, gap, gram, objective

from pynq_kaf import datasets
from pynq_kaf.cores.svm import SvmCore
from pynq_kaf.svm.core import CoreSolver
from pynq_kaf.svm.solver import Kernel, Settings

SOLVER = CoreSolver(SvmCore(), "emulator")


def folds(X, y):
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(X, y):
        yield train, test, 1.0, 2


def sweep(X, y):
    for C in (0.01, 1.0, 100.0, 1e4):
        yield slice(0, None, 2), slice(1, None, 2), C, 3


@pytest.mark.parametrize("second_order", [False, True])
@pytest.mark.parametrize("splits", [folds, sweep])
@pytest.mark.parametrize("kind", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("dataset", [datasets.wdbc, datasets.ionosphere])
def test_matches_scikit_learn(dataset, kind, splits, second_order):
    X, labels = dataset()
    y, agree = np.where(labels == labels[0], 1.0, -1.0), []
    for train, test, C, degree in splits(X, y):
        scaled = np.ascontiguousarray(StandardScaler().fit(X[train]).transform(X))
        kernel = Kernel(kind, 1 / X.shape[1], 1.0, degree)
        problem = classification(kernel, scaled[train].copy(), y[train], C)
        solution = SOLVER.train(problem, Settings(max_iter=200_000, second_order=second_order))
        found = decide(SOLVER, problem, solution, scaled[test])

        reference = SVC(C=C, kernel=kind, gamma=kernel.gamma, coef0=1, degree=degree, tol=1e-6)
        expected = reference.fit(scaled[train], y[train]).decision_function(scaled[test])
        best = np.zeros(len(problem.rows))
        best[reference.support_] = reference.dual_coef_[0]
        exact = gram(kernel, scaled[test], scaled[train]) @ solution.coef + solution.bias

        assert (solution.status, found.host_rows) == ("converged", 0)
        assert gap(problem, solution.coef) <= 2e-3
        assert objective(problem, solution.coef) == pytest.approx(objective(problem, best), rel=2e-5)
        np.testing.assert_allclose(found.values[:, 0], expected, rtol=0, atol=0.05)
        np.testing.assert_allclose(found.values[:, 0], exact, rtol=1e-4, atol=1e-3)
        same = (found.values[:, 0] > 0) == (expected > 0)
        assert same[np.abs(expected) > 0.01].all()
        agree += same.tolist()
    assert np.mean(agree) >= 0.995
