"""Models that stay in the core, and the rows that it passes to the host."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svm_core_cases import gram

from pynq_kaf import SVC, SVR, SvmCore
from pynq_kaf.svm.core import CoreSolver
from pynq_kaf.svm.cpu import CpuSolver, vote
from pynq_kaf.svm.solver import Kernel, Machines, Need

BOARD, EMULATOR = CoreSolver(SvmCore(), "sim"), CoreSolver(SvmCore(), "emulator")


def random_machines(seed, classes=2, count=304):
    rng = np.random.default_rng(seed)
    counts = np.full(classes, count // classes) if classes > 2 else None
    count -= count % classes
    coef, bias = rng.normal(size=(classes - 1, count)), rng.normal(size=classes * (classes - 1) // 2)
    return Machines(Kernel("rbf", 0.25), rng.normal(size=(count, 4)), coef, bias, counts)


@pytest.mark.parametrize("classes, count", [(2, 304), (3, 454)])
def test_a_second_call_of_one_row_costs_at_most_twice_a_row_in_a_batch(classes, count):
    machines = random_machines(0, classes, count)
    rows = machines.vectors[:100] + 0.1
    first, second, batch = (BOARD.decide(machines, part) for part in (rows[:1], rows[1:2], rows))
    assert second.cycles <= 2 * batch.cycles / len(rows) < first.cycles / 4
    assert (second.values == batch.values[1]).all()
    np.testing.assert_allclose(batch.values, CpuSolver().decide(machines, rows).values, atol=1e-4)


def test_a_model_is_loaded_again_after_other_work_or_a_change():
    one, other = random_machines(1), random_machines(2, 3)
    rows = one.vectors[:3]

    def check(machines, part=rows):
        expected = CpuSolver().decide(Machines(**{**vars(machines), "prepared": {}}), part).values
        np.testing.assert_allclose(BOARD.decide(machines, part).values, expected, atol=1e-4)

    for machines in (one, other, one):
        check(machines)
    check(one, np.full((1, 4), 9.0))  # at the wider scale
    check(one)
    SVC(backend="sim").fit(rows, [0, 1, 1])
    check(one)
    one.coef[0, 0] += 1
    check(one)


@pytest.mark.parametrize("C, most", [(300, 3), (10_000, 40)])
def test_a_large_cost_sends_the_host_only_rows_near_the_boundary(C, most):
    rng = np.random.default_rng(12)
    X = rng.normal(size=(3000, 2))
    model = SVC(C=C, backend="cpu").fit(X[:2100], (X[:, 0] + X[:, 1] ** 2 + rng.normal(size=3000) > 3)[:2100])
    expected = model.predict(X[2100:])
    assert (model.set_params(backend="emulator").predict(X[2100:]) == expected).all()
    assert model.host_rows_ <= most


def test_a_regression_with_a_large_cost_stays_in_the_core():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    model = SVR(C=300, backend="cpu").fit(X[:600], X[:600, 0] ** 2 + rng.normal(size=600))
    expected = model.predict(X[600:])
    np.testing.assert_allclose(model.set_params(backend="emulator").predict(X[600:]), expected, atol=5e-3)
    assert model.host_rows_ == 0


@given(st.sampled_from(["linear", "poly", "rbf"]), st.integers(1, 30), st.integers(0, 4), st.integers(0, 99))
def test_signs_are_right_at_any_distance_from_the_boundary(kind, features, decades, seed):
    rng = np.random.default_rng(seed)
    kernel, vectors = Kernel(kind, 1 / features, 1.0, 3), rng.normal(size=(40, features))
    vectors[20:] = vectors[:20] + rng.normal(size=(20, features)) / 10**decades
    coef = np.repeat([1.0, -1.0], 20) * 10**decades
    centre = rng.normal(size=(1, features))
    rows = centre + rng.normal(size=(200, features)) * np.logspace(-9, 0, 200)[:, None]
    bias = -gram(kernel, centre, vectors) @ coef
    exact = gram(kernel, rows, vectors) @ coef + bias
    found = EMULATOR.decide(Machines(kernel, vectors, coef[None], bias), rows, Need.SIGN)
    clear = np.abs(exact) > 1e-9  # of float64's own rounding
    assert ((found.values[:, 0] > 0) == (exact > 0))[clear].all()
    assert 0 < found.host_rows < len(rows)


@pytest.mark.parametrize(
    "at_origin, host_rows",
    [([1, 1, 0], 0), ([0, 1, 1], 1), ([1, -2, 1], 0), ([1, -1, 1], 1)],
    ids=["losers-level", "winner-level", "tie-broken", "tie-unbroken"],
)
def test_among_classes_only_what_decides_the_winner_must_be_sure(at_origin, host_rows):
    machines, row = random_machines(3, 3, 30), np.zeros((1, 4))
    bias = machines.bias + at_origin - CpuSolver().decide(machines, row).values[0]
    machines = Machines(machines.kernel, machines.vectors, machines.coef, bias, machines.counts)
    found = EMULATOR.decide(machines, row, Need.SIGN)
    assert found.host_rows == host_rows
    assert vote(found.values, 3).argmax() == vote(CpuSolver().decide(machines, row).values, 3).argmax()


@pytest.mark.parametrize("kind", ["poly", "rbf"])
def test_a_gamma_of_zero_gives_a_constant(kind):
    machines = Machines(Kernel(kind, 0.0, 1.0, 3), np.eye(2), np.array([[2.0, 3.0]]), np.ones(1))
    found = EMULATOR.decide(machines, np.eye(2), Need.SIGN)
    assert (found.values, found.host_rows) == (pytest.approx(6), 0)
