"""How far a core's rounding can move a decision value, and whether that matters."""

import math

import numpy as np

from ..cpu import CpuSolver, vote
from ..solver import Machines, Need
from .encoding import KERNEL_ONE, Encoding

DEVIATIONS = 6
KERNEL_DEVIATION = 2 / KERNEL_ONE  # of the kernel function's own rounding
PRECISION = 2.0**-7  # of the spread of a machine's values. The bound is ten or more times a usual error
PROBES = 32


class Doubt:
    """Counts each rounding of a feature as an independent error, at the kernel's steepest slope.

    The errors of the vectors add up as the root of their coefficients' squares, however much those cancel.
    The row's own error is at most the slope times the norm of the machine's weights in feature space.
    """

    def __init__(self, machines: Machines, samples: np.ndarray) -> None:
        self._kernel, each = machines.kernel, list(machines.each())
        self._longest = float(np.linalg.norm(machines.vectors, axis=1).max())
        copies = np.unique(machines.vectors, axis=0, return_inverse=True)[1].ravel()  # these round alike
        self._noise = np.array([math.hypot(*np.bincount(copies[support], coef)) for support, coef, _ in each])
        largest = np.abs(_probe(machines, machines.vectors, len(each)) - machines.bias).max(axis=0)
        self._norm = np.sqrt(largest) * np.sqrt([np.abs(coef).sum() for _, coef, _ in each])
        usual = _probe(machines, samples)
        self._low, self._high = usual.min(axis=0), usual.max(axis=0)

    def bound(self, encoding: Encoding, rows: np.ndarray) -> np.ndarray:
        """(rows, machines): the largest error to expect."""
        gamma, constant, degree = (1.0, 0.0, 1) if self._kernel.kind == "linear" else self._kernel[1:]
        if self._kernel.kind == "rbf":
            row_slope = np.full(len(rows), math.sqrt(2 * gamma))
            vector_slope = row_slope / math.sqrt(math.e)
        else:
            length, power = np.linalg.norm(rows, axis=1), max(degree - 1, 0)
            row_slope = degree * np.sqrt(gamma * (gamma * length**2 + abs(constant)) ** power)
            vector_slope = degree * gamma * length * (gamma * length * self._longest + abs(constant)) ** power
        rounding = 1 / (encoding.scale * math.sqrt(12)) if gamma else 0.0
        of_vectors = np.outer(rounding * vector_slope + KERNEL_DEVIATION * encoding.unit, self._noise)
        return DEVIATIONS * (of_vectors + np.outer(rounding * row_slope, self._norm))

    def allows(self, need: Need, values: np.ndarray, bound: np.ndarray) -> np.ndarray:
        """For each row, whether errors up to `bound` leave right what is needed."""
        sure = np.ones(values.shape, bool)
        if Need.SIZE in need:
            sure &= bound <= PRECISION * (np.maximum(values, self._high) - np.minimum(values, self._low))
        if Need.SIGN in need:
            sure &= bound <= np.abs(values)
        if need is Need.SIGN and values.shape[1] > 1:
            return _winner_is_sure(values, bound, sure)
        return sure.all(axis=1)


def _probe(machines: Machines, rows: np.ndarray, more: int = 0) -> np.ndarray:
    """The float64 values of a few of the rows."""
    return CpuSolver(1).decide(machines, rows[:: max(len(rows) // (PROBES + more), 1)]).values


def _winner_is_sure(values: np.ndarray, bound: np.ndarray, signs_sure: np.ndarray) -> np.ndarray:
    """A class that surely beats each of the others has won, however near the other pairs are."""
    classes = math.isqrt(2 * values.shape[1]) + 1
    scores, (first, second) = vote(values, classes), np.triu_indices(classes, 1)
    winner = scores.argmax(axis=1)[:, None]
    plays = (first == winner) | (second == winner)
    unbeaten = (signs_sure & ((values > 0) == (first == winner)) | ~plays).all(axis=1)
    runner_up, best = np.sort(scores, axis=1)[:, -2:].T
    return unbeaten | signs_sure.all(axis=1) & (best - runner_up > bound.sum(axis=1))
