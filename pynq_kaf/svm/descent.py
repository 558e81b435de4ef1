"""The rounds of a quadratic program. Each gives the solver the step from the present point."""

import numpy as np

from .fitting import Fit
from .solver import Kernel, Problem

# The solver needs a finite box. A wider one is cut to REACH natural steps, and widened while that binds.
REACH = 1e3
UNBOUNDED_REACH = 1e12
LENIENCE = 100  # times tol: the share of its own gradient's terms by which a variable may be off
NOISE = 1e-13  # the share of the largest terms that is taken for rounding
MOST_REFINEMENTS = 6


class Descent:
    """Minimises u'Mu / 2 + linear'u within a box. If `constrained`, the sum of u stays as it is."""

    def __init__(
        self,
        fit: Fit,
        matrix: np.ndarray,
        linear: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        u: np.ndarray,
        constrained: bool,
    ) -> None:
        self.u, self.multiplier = u, 0.0
        self._fit, self._matrix, self._linear = fit, matrix, linear
        self._lower, self._upper, self._constrained = lower, upper, constrained
        self._pull = matrix @ u

    def minimise(self, tol: float) -> None:
        slope = max(np.abs(self._linear).max(), np.abs(self._pull).max()) or 1.0
        self._descend(slope, tol * slope, self._lower, self._upper)
        # A tolerance that suits the largest terms may overlook the variables with small ones.
        for _ in range(MOST_REFINEMENTS):
            if not (self._fit.converged and self._refine(tol)):
                break

    def _refine(self, tol: float) -> bool:
        """Another round, if any variable is off by much of the terms of its own gradient."""
        u, costs = self.u, self._linear + self.multiplier
        gradient = costs + self._pull
        steepness = np.abs(gradient)
        errors = steepness * np.where(gradient > 0, u > self._lower, u < self._upper)
        doubted = (errors > LENIENCE * tol * np.abs(costs)).nonzero()[0]
        if not len(doubted):
            return False
        slope = errors.max()
        held = steepness > REACH * slope  # against a bound, too firmly for this round to matter
        terms = np.abs(costs) + np.abs(self._matrix) @ np.abs(u)
        noise = NOISE * (terms[~held].max() + abs(self.multiplier) / REACH)
        allowed = np.maximum(LENIENCE * tol * terms[doubted], 4 * noise)
        overlooked = doubted[errors[doubted] > allowed]
        if len(overlooked):
            gap = max(tol * terms[overlooked].min(), tol * slope, noise)
            self._descend(slope, gap, np.where(held, u, self._lower), np.where(held, u, self._upper))
        return bool(len(overlooked))

    def _descend(self, slope: float, gap: float, lower: np.ndarray, upper: np.ndarray) -> None:
        fit = self._fit
        natural_step = max(
            slope / (np.abs(self._matrix.diagonal()).max() or slope), np.abs(self.u).max(), 1e-300
        )
        reach = REACH * natural_step
        while True:
            low, high = np.maximum(lower, self.u - reach), np.minimum(upper, self.u + reach)
            self._step(low, high, gap)
            cut_low, cut_high = (self.u == low) & (low > lower), (self.u == high) & (high < upper)
            if not (fit.converged and (cut_low | cut_high).any()):
                return
            if (
                reach >= UNBOUNDED_REACH * natural_step
                and np.isinf([*lower[cut_low], *upper[cut_high]]).any()
            ):
                raise ValueError(
                    "the objective has no minimum: it falls without limit; give finite lb and ub"
                )
            reach *= REACH

    def _step(self, low: np.ndarray, high: np.ndarray, gap: float) -> None:
        fit, u, matrix, size = self._fit, self.u, self._matrix, len(self.u)
        # Without the equality, one more variable, which costs nothing and cannot reach its bounds, takes up
        # the sum.
        count = size + (not self._constrained)
        gradient, down, up, start = np.zeros((4, count))
        gradient[:size] = (self._linear + self.multiplier + self._pull) * (low < high)
        down[:size], up[:size] = low - u, high - u
        if not self._constrained:
            matrix = np.zeros((count, count))
            matrix[:size, :size] = self._matrix
            up[size] = 2 * (high - low).sum() or 1.0
            down[size] = -up[size]
        cap, rows = fit.settings.max_iter, np.arange(count, dtype=np.int64)
        fit.settings = fit.settings._replace(tol=gap)
        step = fit.solve(Problem(Kernel("precomputed"), matrix, rows, gradient, down, up, start))[:size]
        solution = fit.solutions[-1]
        fit.settings = fit.settings._replace(max_iter=cap and max(cap - solution.iterations, 0))

        inside = np.minimum(np.maximum(u + step, low), high)
        self.u = np.where(step == up[:size], high, np.where(step == down[:size], low, inside))
        self._pull = self._matrix @ self.u
        self.multiplier += solution.bias if self._constrained else 0
