import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from pynq_kaf import solve_qp

pytestmark = pytest.mark.board


def random_problem(size, rank, seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(size, rank))
    lb = rng.uniform(-2, 1, size)
    ub = lb + rng.choice([0, 1, 3], size)
    A = rng.choice([-1, 1], size) * rng.uniform(0.5, 2, size)
    return (
        factor @ factor.T / max(rank, 1),
        rng.normal(size=size),
        {"lb": lb, "ub": ub},
        {"A": A, "b": A @ (lb + ub) / 2},
    )


def assert_optimal(result, P, q, lb, ub, A=None, b=None, tol=1e-4):
    x = result.x
    assert result.converged and (lb <= x).all() and (x <= ub).all()
    gradient = P @ x + q
    if A is not None:
        assert A @ x == pytest.approx(b, abs=1e-8)
        gradient += result.multiplier * A
    assert gradient[x < ub].min(initial=0) > -tol and gradient[x > lb].max(initial=0) < tol
    assert result.objective == pytest.approx(x @ P @ x / 2 + q @ x)


@given(st.integers(1, 60), st.integers(0, 60), st.integers(0, 99), st.booleans())
def test_the_optimality_conditions_hold(size, rank, seed, constrained):
    P, q, box, equality = random_problem(size, rank, seed)
    constraints = {**box, **(equality if constrained else {})}
    assert_optimal(solve_qp(P, q, **constraints), P, q, **constraints)


@pytest.mark.parametrize(("backend", "size"), [("cpu", 1000), ("emulator", 100), ("emulator", 300)])
@pytest.mark.parametrize("constrained", [False, True])
def test_larger_problems(backend, size, constrained):
    P, q, box, equality = random_problem(size, size // 2, 0)
    constraints = {**box, **(equality if constrained else {})}
    result = solve_qp(P, q, **constraints, backend=backend)
    assert_optimal(result, P, q, **constraints)
    assert result.solved_by == ("cpu" if backend == "cpu" else "core")


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_non_negative_least_squares_at_any_scale(scale):
    rng = np.random.default_rng(0)
    M, target = rng.normal(size=(50, 20)) * np.logspace(-3, 3, 20), rng.normal(size=50)
    result = solve_qp(scale * M.T @ M, -scale * M.T @ target, lb=0)
    assert_allclose(result.x, nnls(M, target)[0], rtol=1e-4)


@pytest.mark.parametrize("bound", [None, 1e20])
def test_a_minimum_far_away(bound):
    P = np.array([[1, 1 - 1e-6], [1 - 1e-6, 1]])
    result = solve_qp(P, [1, -1], lb=bound and -bound, ub=bound)
    assert_allclose(result.x, [-1e6, 1e6], rtol=1e-5)


def test_the_convexity_check_can_be_skipped():
    assert solve_qp([[-1]], [0.1], lb=-1, ub=1, check_convex=False).x.tolist() == [-1]


def test_a_minimum_variance_portfolio():
    result = solve_qp(np.diag([1e-8, 2e-8, 4e-8]), 0, lb=0, A=[[1, 1, 1]], b=[1])
    assert_allclose(result.x, [4 / 7, 2 / 7, 1 / 7], atol=1e-5)


@pytest.mark.parametrize(
    ("P", "q", "constraints", "message"),
    [
        ([[1, 2], [2, 1]], [0, 0], {}, "not convex"),
        ([[1, 1], [0, 1]], [0, 0], {}, "not symmetric"),
        ([[1, 1], [1, 1]], [1, -1], {}, "no minimum"),
        (np.eye(2), [0, 0, 0], {}, "q has shape"),
        (np.eye(2), [0, np.nan], {}, r"q\[1\] is NaN"),
        (np.eye(2), [0, 0], {"lb": [0, 2], "ub": 1}, r"no x\[1\]"),
        (np.eye(2), [0, 0], {"lb": 0, "ub": 1, "A": [1, 1], "b": 3}, "infeasible.*0 to 2"),
        (np.eye(2), [0, 0], {"A": [1, 0], "b": 1}, r"A\[1\] is 0"),
        (np.eye(2), [0, 0], {"A": np.eye(2), "b": [1, 1]}, "at most one equality"),
    ],
)
def test_what_it_cannot_solve_is_named(P, q, constraints, message):
    with pytest.raises(ValueError, match=message):
        solve_qp(P, q, **constraints)


@pytest.mark.filterwarnings("ignore:the core did not reach")
@pytest.mark.parametrize("backend", ["cpu", "emulator"])
@pytest.mark.parametrize(
    ("q", "constraints", "x"),
    [
        ([1e20, -1, -2], {"lb": 0}, [0, 1, 2]),
        ([-1e8, -0.3, -0.6], {"lb": 0, "ub": 1}, [1, 0.3, 0.6]),
        ([1e8, -1, -2], {}, [-1e8, 1, 2]),
        (1e7 + np.array([0, 0.1, 0.2]), {"lb": 0, "A": [1, 1, 1], "b": 1}, [13 / 30, 10 / 30, 7 / 30]),
        ([1, -1, -2], {"A": [1e-7, 1, 1], "b": 1}, [-1, 0, 1]),
    ],
)
def test_one_large_term_does_not_hide_the_others(backend, q, constraints, x):
    result = solve_qp(np.eye(3), q, **constraints, backend=backend)
    assert result.converged
    assert_allclose(result.x, x, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:the solver has not converged")
def test_max_iter_counts_every_round():
    result = solve_qp([[1, 1 - 1e-6], [1 - 1e-6, 1]], [1, -1], max_iter=1)
    assert result.iterations == 1


@pytest.mark.parametrize("gamma", [1e-4, 1e-2, 1])
def test_convexity_is_judged_on_a_large_and_nearly_singular_matrix(gamma):
    points = np.sort(np.random.default_rng(0).normal(size=300))
    P = np.exp(-gamma * (points - points[:, None]) ** 2)
    assert solve_qp(P, -1, lb=0, ub=1).converged
    P[-1, -1] -= 0.9
    with pytest.raises(ValueError, match="not convex"):
        solve_qp(P, -1, lb=0, ub=1)
