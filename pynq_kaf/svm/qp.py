"""Convex quadratic programs with a box and at most one equality, on the SVM's solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import check_finite, number, whole
from ..files import as_numbers
from .cpu import check_threads
from .descent import Descent
from .fitting import Fit
from .inputs import check_symmetric
from .solver import Settings

CONVEXITY_SLACK = 1e-9  # a negative eigenvalue up to this share of the diagonal is taken for rounding
PANEL_ROWS = 48
REMEDY = "scale the variables to similar sizes"


@dataclass(frozen=True, eq=False)
class QpResult:
    x: np.ndarray
    objective: float
    multiplier: float | None  # of the equality: Px + q + multiplier * A is 0 where x is off its bounds
    converged: bool
    iterations: int
    backend: str
    solved_by: str  # "cpu", "core", or "host" if the CPU had to finish the core's work
    cycles: int | None


def solve_qp(
    P: Any,
    q: Any,
    *,
    lb: Any = None,
    ub: Any = None,
    A: Any = None,
    b: Any = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
    check_convex: bool = True,
    threads: int | None = None,
    backend: str = "auto",
    core: Any = None,
) -> QpResult:
    """Minimise x'Px / 2 + q'x, with lb <= x <= ub and, if A is given, A.x = b.

    P is symmetric and positive semidefinite. A bound may be one number, or infinite. A is one row with no
    zero in it. `tol` is the KKT gap at which to stop, as a share of the starting gradient, or less where a
    variable's own terms are far smaller. check_convex=False skips the check that P is convex.
    """
    P = _as_symmetric(P)
    if check_convex:
        _check_convex(P)
    q, lb, ub = check_finite(_vector(q, "q", len(P)), "q"), *_box(lb, ub, len(P))
    units, total = _equality(A, b, P)
    tol = number("tol", tol, above=0)
    cap = None if max_iter is None else whole("max_iter", max_iter, 0)
    threads = check_threads(threads)

    # In u = units * x, the equality is sum(u) = total.
    matrix, linear = P / units, q / units
    matrix /= units[:, None]
    ends = lb * units, ub * units
    lower, upper = np.minimum(*ends), np.maximum(*ends)
    start = _feasible_point(lower, upper, total)
    fit = Fit(backend, core, threads, Settings(tol, cap), REMEDY)
    with fit:
        descent = Descent(fit, matrix, linear, lower, upper, start, constrained=total is not None)
        descent.minimise(tol)
    fit.warn_of_trouble()

    u = descent.u
    x = np.where(u == ends[0], lb, np.where(u == ends[1], ub, np.minimum(np.maximum(u / units, lb), ub)))
    return QpResult(
        x,
        float(x @ (P @ x / 2 + q)),
        None if total is None else descent.multiplier,
        fit.converged,
        sum(solution.iterations for solution in fit.solutions),
        fit.backend,
        fit.solved_by,
        fit.cycles,
    )


def _as_symmetric(P: Any) -> np.ndarray:
    P = np.ascontiguousarray(as_numbers(P.toarray() if hasattr(P, "toarray") else P, "P"), np.float64)
    if not P.size:
        raise ValueError("P is empty; give at least one variable")
    check_symmetric(check_finite(P, "P"), "P")
    return P


def _check_convex(P: np.ndarray) -> None:
    """By Cholesky's method in panels of rows, whose matrix products are quicker than NumPy's own call."""
    diagonal, factor = np.abs(P.diagonal()), np.empty_like(P)
    slack = CONVEXITY_SLACK * (diagonal + 1e-6 * diagonal.max()) + 1e-300
    rows = PANEL_ROWS if len(P) > 3 * PANEL_ROWS else len(P)
    try:
        for first in range(0, len(P), rows):
            own, end = slice(first, first + rows), first + rows
            panel = P[own, first:] - factor[:first, own].T @ factor[:first, first:]
            root = np.linalg.cholesky(panel[:, :rows] + np.diag(slack[own]))
            if end < len(P):
                factor[own, end:] = np.linalg.inv(root) @ panel[:, rows:]
    except np.linalg.LinAlgError:
        raise ValueError(
            "P is not positive semidefinite, so the problem is not convex; if rounding is the cause, add a "
            "small multiple of the identity"
        ) from None


def _vector(values: Any, name: str, size: int) -> np.ndarray:
    vector = as_numbers(values, name).astype(np.float64)
    if vector.shape not in ((), (size,), (size, 1), (1, size)):
        raise ValueError(f"{name} has shape {vector.shape}; give one number for each of P's {size} rows")
    return vector.ravel() if vector.ndim else np.full(size, vector)


def _box(lb: Any, ub: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    lb, ub = (
        _vector(-np.inf if lb is None else lb, "lb", size),
        _vector(np.inf if ub is None else ub, "ub", size),
    )
    for i in np.flatnonzero(~((lb <= ub) & (lb < np.inf) & (ub > -np.inf)))[:1]:
        raise ValueError(
            f"no x[{i}] lies between lb = {lb[i]} and ub = {ub[i]}; use an infinity for no bound"
        )
    return lb, ub


def _equality(A: Any, b: Any, P: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Each variable's unit, and their sum. Without an equality, the units give P a diagonal of 1."""
    if A is None and b is None:
        return np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1)), None
    if A is None or b is None or np.size(b) != 1:
        raise ValueError(
            "give both A and b, as one row and one number: the solver takes at most one equality"
        )
    row = check_finite(_vector(A, "A", len(P)), "A")
    if not row.all():
        raise ValueError(f"A[{np.abs(row).argmin()}] is 0; the solver's equality must involve every variable")
    return row, number("b", as_numbers(b, "b").item())


def _feasible_point(lower: np.ndarray, upper: np.ndarray, total: float | None) -> np.ndarray:
    u = np.clip(0, lower, upper)
    lacking = 0.0 if total is None else total - u.sum()
    room = np.minimum(upper - u if lacking > 0 else u - lower, abs(lacking))
    if abs(lacking) - room.sum() > 1e-12 * (np.abs(u).sum() + abs(lacking)):
        raise ValueError(
            f"the problem is infeasible: within the box, A.x runs from {lower.sum():g} to {upper.sum():g}, "
            f"and b is {total:g}"
        )
    return np.clip(u + lacking * room / room.sum(), lower, upper) if room.any() else u
