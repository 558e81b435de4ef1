"""Problems for the SVM core, and their float64 answers in plain NumPy."""

import numpy as np
from scipy.spatial.distance import cdist

from pynq_kaf.cores.svm import SvmCore
from pynq_kaf.svm.solver import Machines, Problem

# One lane with the smallest cache there can be; sizes that are no powers of two; lanes that stay empty.
SMALL_CORES = [
    SvmCore(lanes=1, feature_lanes=2, sample_words=48, cache_words=144),
    SvmCore(lanes=4, feature_lanes=6, sample_words=100, cache_words=600),
    SvmCore(lanes=8, feature_lanes=4, sample_words=64, cache_words=2048),
]


def gram(kernel, A, B):
    if kernel.kind == "rbf":
        return np.exp(-kernel.gamma * cdist(A, B, "sqeuclidean"))
    return A @ B.T if kernel.kind == "linear" else (kernel.gamma * A @ B.T + kernel.coef0) ** kernel.degree


def classification(kernel, X, y, C=1.0):
    y, rows = np.asarray(y, float), np.arange(len(y), dtype=np.int64)
    return Problem(kernel, X, rows, -y, np.minimum(C * y, 0), np.maximum(C * y, 0), np.zeros(len(y)))


def matrix(problem):
    if problem.kernel.kind == "precomputed":
        return problem.samples[np.ix_(problem.rows, problem.rows)]
    return gram(problem.kernel, problem.samples[problem.rows], problem.samples[problem.rows])


def gradient(problem, coef):
    return -(matrix(problem) @ coef + problem.linear)


def gap(problem, coef):
    F = gradient(problem, coef)
    return F[coef < problem.upper].max(initial=-np.inf) - F[coef > problem.lower].min(initial=np.inf)


def objective(problem, coef):
    return coef @ matrix(problem) @ coef / 2 + problem.linear @ coef


def decide(solver, problem, solution, rows):
    vectors, bias = problem.samples[problem.rows], np.array([solution.bias])
    return solver.decide(
        Machines(problem.kernel, vectors, solution.coef[None], bias), np.ascontiguousarray(rows)
    )
