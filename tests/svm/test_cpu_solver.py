"""The C solver against the optimality conditions, computed here in NumPy."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from pynq_kaf import SVC, SVR, RangeError
from pynq_kaf.svm.cpu import CpuSolver, kkt_gap
from pynq_kaf.svm.solver import Kernel, Machines, Problem, Settings

KINDS = ["linear", "poly", "rbf", "sigmoid"]


def gram(kernel, A, B):
    if kernel.kind == "rbf":
        return np.exp(-kernel.gamma * cdist(A, B, "sqeuclidean"))
    inner = kernel.gamma * A @ B.T + kernel.coef0
    return (
        A @ B.T
        if kernel.kind == "linear"
        else inner**kernel.degree
        if kernel.kind == "poly"
        else np.tanh(inner)
    )


def classification(kind, rows, features, C=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    y = np.where(X[:, 0] + rng.normal(size=rows) > 0, 1.0, -1.0)
    y[:2] = 1, -1
    box = y * C * rng.uniform(0.5, 2, rows)
    kernel = Kernel(kind, 1 / features, 0.5, 3)
    return Problem(
        kernel, X, np.arange(rows, dtype=np.int64), -y, np.minimum(box, 0), np.maximum(box, 0), 0 * y
    )


def assert_optimal(problem, solution, tol=1e-3):
    coef = solution.coef
    assert solution.status == "converged"
    assert (problem.lower <= coef).all() and (coef <= problem.upper).all()
    assert abs(coef.sum()) < 1e-10 * np.abs(coef).sum()
    descent = -problem.linear - gram(problem.kernel, problem.samples, problem.samples) @ coef
    top, bottom = descent[coef < problem.upper].max(), descent[coef > problem.lower].min()
    assert top - bottom < 1.01 * tol
    assert solution.gap == pytest.approx(max(top - bottom, 0), abs=tol / 100)
    assert top - 1.01 * tol < solution.bias < bottom + 1.01 * tol


@given(
    st.sampled_from(KINDS),
    st.integers(2, 300),
    st.integers(1, 40),
    st.sampled_from([0.01, 1, 100]),
    st.builds(
        Settings,
        tol=st.just(1e-3),
        max_iter=st.none(),
        second_order=st.booleans(),
        shrinking=st.booleans(),
        cache_bytes=st.sampled_from([1, 10**5, 10**8]),
    ),
)
def test_any_small_problem_is_solved(kind, rows, features, C, settings):
    problem = classification(kind, rows, features, C)
    assert_optimal(problem, CpuSolver().train(problem, settings))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("features", [3, 50])
def test_large_problems_do_not_depend_on_the_threads(kind, features):
    problem = classification(kind, 2500, features)
    one, three = (CpuSolver(threads).train(problem, Settings()) for threads in (1, 3))
    assert_optimal(problem, one)
    assert_array_equal(one.coef, three.coef)
    assert one[1:] == three[1:]


@pytest.mark.parametrize("cache_size", [0.3, 1, 200])
@pytest.mark.parametrize("features", [30, 130])
def test_many_classes_do_not_depend_on_the_threads(cache_size, features):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(900, features)), rng.integers(8, size=900)
    one, other = (SVC(threads=threads, cache_size=cache_size).fit(X, y) for threads in (1, 4))
    assert_array_equal(one.dual_coef_, other.dual_coef_)
    assert_array_equal(one.decision_function(X), other.decision_function(X))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.05, 0.7, 2])
def test_wide_rows_are_solved_however_much_of_the_matrix_is_cached(kind, share):
    problem = classification(kind, 300, 650)
    assert_optimal(problem, CpuSolver().train(problem, Settings(cache_bytes=int(share * 16 * 300**2))))


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize(("classes", "features"), [(2, 3), (4, 700)])
def test_float32_rows_are_decided_in_float32(kind, classes, features):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, features)).astype(np.float32), np.arange(300) % classes
    X[:300, 0] += y
    model = SVC(kernel=kind, decision_function_shape="ovo").fit(X[:300], y)
    exact = model.decision_function(X.astype(float))
    assert 0 < np.abs(model.decision_function(X) - exact).max() < 3e-5 * np.ptp(exact)


def test_float64_decides_where_float32_would_be_wrong():
    X = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    y = np.arange(200) % 2
    for model, rows in [
        (SVC(C=1e7).fit(X, y), X),
        (SVC(kernel="poly").fit(X, X[:, 0] > 0), np.float32(1e20) * X),
    ]:
        assert_array_equal(model.decision_function(rows), model.decision_function(rows.astype(float)))


def test_badly_scaled_features_take_few_iterations():
    problem = classification("linear", 1000, 25, C=10)
    problem = problem._replace(samples=problem.samples * np.logspace(3, -2, 25))
    assert_optimal(problem, CpuSolver().train(problem, Settings(max_iter=300_000)))


def test_clusters_far_apart_keep_their_distances():
    problem = classification("rbf", 200, 2)
    problem.samples[::2] += 1e8
    assert_optimal(problem, CpuSolver().train(problem, Settings()))


def test_the_gap_of_a_given_point():
    problem = classification("poly", 100, 5)
    coef = np.zeros(100)
    coef[:2] = 0.3, -0.3
    descent = -problem.linear - gram(problem.kernel, problem.samples, problem.samples) @ coef
    expected = descent[coef < problem.upper].max() - descent[coef > problem.lower].min()
    assert kkt_gap(problem, coef) == pytest.approx(expected)


def test_a_tolerance_below_the_rounding_ends():
    solution = CpuSolver().train(classification("rbf", 200, 5), Settings(tol=1e-300))
    assert solution.status == "stalled" and solution.gap < 1e-10


def test_an_answer_lost_in_rounding_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(RangeError, match=r"rounding swamps.*preprocess"):
        SVC(kernel="poly", C=100).fit(rng.normal(size=(100, 3)) + 1e5, rng.integers(2, size=100))


@given(
    st.sampled_from(KINDS[1:]), st.integers(0, 120), st.integers(1, 70), st.integers(1, 20), st.integers(0, 6)
)
def test_decisions_of_any_shape(kind, vectors, rows, features, degree):
    rng = np.random.default_rng(vectors)
    kernel = Kernel(kind, 0.1, 1.0, degree)
    machines = Machines(
        kernel, rng.normal(size=(vectors, features)), rng.normal(size=(2, vectors)), rng.normal(size=2)
    )
    X = rng.normal(size=(rows, features))
    values = CpuSolver().decide(machines, X).values
    assert_allclose(values, gram(kernel, X, machines.vectors) @ machines.coef.T + machines.bias, atol=1e-9)
    assert_array_equal(CpuSolver().decide(machines, X[-1:]).values, values[-1:])


@pytest.mark.parametrize("isa", ["sse2", "avx2"])
def test_the_other_instruction_sets(isa):
    chosen = "any_small_problem or decisions_of_any_shape or badly_scaled or far_apart or wide or float32"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen]
    done = subprocess.run(
        command, env={**os.environ, "PYNQ_KAF_ISA": isa}, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_fit_and_keeps_the_old_model(threads):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100_000, 10)), rng.normal(size=100_000)  # minutes of work
    model = SVR(C=1000, threads=threads).fit(X[:20], y[:20])
    before = model.predict(X[:5])
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])  # it can fire only if the GIL is free
    started = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(X, y)
    assert time.process_time() - started < 10
    assert_array_equal(model.predict(X[:5]), before)


def test_progress_is_reported_and_can_stop_the_work():
    def advance(iterations):
        if iterations:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        CpuSolver().train(classification("rbf", 50_000, 10, C=1000), Settings(), advance)
