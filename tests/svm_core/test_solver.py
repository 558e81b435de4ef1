"""The host's side of a core: scaling, chunks, given matrices, and rows that are out of range."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svm_core_cases import SMALL_CORES, classification, decide, gap, gradient, gram

from pynq_kaf import RangeError, sim
from pynq_kaf.cores.svm import SvmCore
from pynq_kaf.svm.core import CoreSolver
from pynq_kaf.svm.core.device import open_device
from pynq_kaf.svm.core.sums import weight_vector
from pynq_kaf.svm.solver import Kernel, Machines, Problem, Settings

SHIPPED, SMALL = CoreSolver(SvmCore(), "emulator"), CoreSolver(SMALL_CORES[1], "emulator")
KERNELS = [Kernel("linear"), Kernel("poly", 0.2, 1.0, 3), Kernel("rbf", 0.2)]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.kind)
each_size = pytest.mark.parametrize("solver", [SHIPPED, SMALL], ids=["whole", "chunks"])


def blobs(rows, features=7, seed=0):
    rng = np.random.default_rng(seed)
    y = np.resize([1.0, -1.0], rows)
    return rng.normal(size=(rows, features)) + 0.5 * y[:, None], y


def given_matrix(rank, order=150):
    rng = np.random.default_rng(rank)
    factor, bound = rng.normal(size=(order, rank)), rng.choice([-1, 1], order) * rng.uniform(0.5, 2, order)
    box = np.minimum(bound, 0), np.maximum(bound, 0)
    rows = np.arange(order, dtype=np.int64)
    return Problem(
        Kernel("precomputed"), factor @ factor.T / rank, rows, rng.normal(size=order), *box, bound / 3
    )


def assert_optimal(problem, solution, tol=1e-3):
    coef, F = solution.coef, gradient(problem, solution.coef)
    assert solution.status == "converged"
    assert ((problem.lower <= coef) & (coef <= problem.upper)).all()
    assert coef.sum() == pytest.approx(problem.start.sum(), abs=1e-9 * np.abs(coef).max())
    assert gap(problem, coef) <= 2 * tol
    assert F[coef < problem.upper].max() - tol <= solution.bias <= F[coef > problem.lower].min() + tol


@each_kernel
@each_size
def test_weighted_classes(solver, kernel):
    X, y = blobs(200)
    problem = classification(kernel, X, y, np.random.default_rng(1).uniform(0.1, 5, len(y)))
    solution = solver.train(problem, Settings())
    assert_optimal(problem, solution)
    found = decide(solver, problem, solution, X)
    np.testing.assert_allclose(
        found.values[:, 0], gram(kernel, X, X) @ solution.coef + solution.bias, atol=1e-3
    )
    assert found.host_rows == 0


@each_size
@pytest.mark.parametrize("size, offset", [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e7)])
def test_regression_on_targets_of_any_size(solver, size, offset):
    X, _ = blobs(100)
    signs, rows = np.resize([1.0, -1.0], 200), np.repeat(np.arange(100, dtype=np.int64), 2)
    linear = size * (0.1 * signs - np.sin(X[rows, 0])) - offset
    problem = classification(KERNELS[2], X, signs, size)._replace(rows=rows, linear=linear)
    assert_optimal(problem, solver.train(problem, Settings(tol=1e-3 * size)), 1e-3 * size)


@each_size
@pytest.mark.parametrize("rank", [150, 30])
def test_a_given_matrix(solver, rank):
    problem = given_matrix(rank)
    assert_optimal(problem, solver.train(problem, Settings(max_iter=10**6)))


@each_kernel
def test_a_warm_start_goes_on_from_a_capped_fit(kernel):
    problem = classification(kernel, *blobs(120))
    capped = SHIPPED.train(problem, Settings(max_iter=25))
    assert (capped.status, capped.iterations) == ("cap", 25)
    assert_optimal(problem, SHIPPED.train(problem._replace(start=capped.coef), Settings()))


@given(
    st.sampled_from(KERNELS), st.integers(2, 60), st.integers(1, 20), st.integers(-30, 30), st.integers(-8, 1)
)
def test_the_units_of_the_features_do_not_matter(kernel, rows, features, decades, cost):
    X, y = blobs(rows, features, seed=rows)
    size = 10.0**decades
    C = 10.0**cost / (size**2 if kernel.kind == "linear" else 1)
    problem = classification(kernel._replace(gamma=kernel.gamma / size**2), X * size, y, C)
    assert_optimal(problem, SMALL.train(problem, Settings(max_iter=10**6)))


@each_kernel
def test_samples_that_are_all_the_same(kernel):
    problem = classification(kernel, np.full((5, 2), 3.0), [1, 1, 1, -1, -1])
    solution = SHIPPED.train(problem, Settings())
    assert_optimal(problem, solution)
    np.testing.assert_allclose(decide(SHIPPED, problem, solution, problem.samples).values, 1, atol=1e-3)


@each_kernel
def test_rows_far_outside_the_training_range_are_right_and_change_no_others(kernel):
    X, y = blobs(80)
    problem = classification(kernel, X, y)
    solution = SHIPPED.train(problem, Settings())
    rows = np.vstack([X, 3 * X, 8 * X, 1e6 * X[:5]])
    found = decide(SHIPPED, problem, solution, rows)
    expected = gram(kernel, rows, X) @ solution.coef + solution.bias
    np.testing.assert_allclose(found.values[:, 0], expected, rtol=1e-4, atol=2e-3)
    assert 5 <= found.host_rows <= 8
    assert (decide(SHIPPED, problem, solution, X[:9]).values == found.values[:9]).all()


def test_a_row_that_saturates_the_kernel_is_decided_at_a_wider_scale():
    vectors = np.vstack([np.eye(16), np.full(16, 0.25)])
    coef, kernel, rows = np.append(np.ones(16), -16), Kernel("poly", 1.0, 0.0, 2), np.full((1, 16), 1.5)
    found = SHIPPED.decide(Machines(kernel, vectors, coef[None], np.zeros(1)), rows)
    assert (found.values, found.host_rows) == (pytest.approx(16 * 1.5**2 - 16 * 6**2, rel=1e-5), 0)


def test_coefficients_that_cancel_go_to_the_host():
    vectors = np.array([[0.0], [1], [1 + 1e-7], [-1]])
    coef, kernel = np.array([1, 1e7, -1e7, -1]), Kernel("rbf", 0.7)
    rows = np.linspace(-1, 1, 9)[:, None]
    found = SHIPPED.decide(Machines(kernel, vectors, coef[None], np.zeros(1)), rows)
    np.testing.assert_allclose(found.values[:, 0], gram(kernel, rows, vectors) @ coef, atol=1e-6)
    assert found.host_rows == 9


def test_the_core_computes_the_weight_vector():
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(-(1 << 23), 1 << 23, (130, 11), np.int32), rng.integers(-999, 999, 130)
    with open_device("emulator", SMALL.core) as device:
        found = weight_vector(device, codes, (np.arange(130), weights << 24))
    np.testing.assert_array_equal(found / 2**24, weights @ codes)


def test_a_box_too_wide_for_the_core_is_not_called_converged():
    problem = classification(Kernel("rbf"), np.zeros((2, 1)), [1, -1], 1e12)
    assert SHIPPED.train(problem, Settings()).status == "overflow"


@pytest.mark.parametrize(
    "kernel, features, size, error, text",
    [
        (Kernel("sigmoid"), 2, 1, ValueError, "not 'sigmoid'"),
        (Kernel("poly", degree=16), 2, 1, RangeError, "stops at 15"),
        (Kernel("linear"), 1025, 1, RangeError, "1025 features .* takes 1024"),
        (Kernel("rbf"), 2, 1e9, RangeError, "standardise"),
        (Kernel("poly", degree=9), 2, 1e30, RangeError, "standardise"),
    ],
)
def test_what_the_core_cannot_do_is_named(kernel, features, size, error, text):
    X, y = blobs(4, features)
    with pytest.raises(error, match=text):
        SHIPPED.train(classification(kernel, X * size, y), Settings())


@pytest.mark.parametrize("backend", ["emulator", "sim"])
def test_a_long_fit_reports_progress_and_can_be_interrupted(backend):
    solver, steps = CoreSolver(SMALL.core, backend), []
    endless = classification(Kernel("linear"), np.arange(4.0)[:, None] * 1e4, [-1, 1, -1, 1])

    def advance(iterations):
        steps.append(iterations)
        if len(steps) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solver.train(endless, Settings(max_iter=10**15), advance)
    assert steps == [512, 1024, 2048]
    problem = classification(KERNELS[2], *blobs(20))
    assert_optimal(problem, solver.train(problem, Settings()))


@pytest.mark.parametrize("kernel", [*KERNELS, None], ids=lambda kernel: kernel.kind if kernel else "matrix")
def test_the_simulated_board_gives_the_emulators_answers(kernel):
    X, y = blobs(130)
    problem = classification(kernel, X, y) if kernel else given_matrix(40, 40)
    board = CoreSolver(SMALL.core, "sim")
    with sim.stalls(idle=0.5, stall=0.5, seed=1):
        found, expected = board.train(problem, Settings()), SMALL.train(problem, Settings())
        np.testing.assert_equal(found[:4], expected[:4])
        if kernel:
            values = [decide(solver, problem, found, 2 * X).values for solver in (board, SMALL)]
            np.testing.assert_equal(*values)
    assert found.cycles > found.iterations * SMALL.core.iteration_cycles(1)


@pytest.mark.parametrize(
    "sizes, name",
    [
        ({"lanes": 12}, "lanes"),
        ({"feature_lanes": 7}, "feature_lanes"),
        ({"sample_words": 2050}, "sample_words"),
        ({"cache_words": 4096}, "cache_words"),
    ],
)
def test_an_impossible_core_names_the_size_to_change(sizes, name):
    with pytest.raises(ValueError, match=f"^{name} is"):
        SvmCore(**sizes)


def one_class(kernel, X, nu):
    rows = np.arange(len(X), dtype=np.int64)
    zeros = np.zeros(len(X))
    return Problem(kernel, X, rows, zeros, zeros, np.ones(len(X)), (nu * len(X) - rows).clip(0, 1))


@each_kernel
@each_size
@pytest.mark.parametrize("nu", [0.05, 0.5])
def test_one_class_away_from_the_origin(solver, kernel, nu):
    X = blobs(400, 20)[0] + 5
    problem = one_class(kernel, X, nu)
    solution = solver.train(problem, Settings())
    assert_optimal(problem, solution)
    expected = gram(kernel, X[:50] + 0.1, X) @ solution.coef + solution.bias
    found = decide(solver, problem, solution, X[:50] + 0.1)
    np.testing.assert_allclose(found.values[:, 0], expected, atol=1e-4 * expected.std())
    assert found.host_rows <= 1
