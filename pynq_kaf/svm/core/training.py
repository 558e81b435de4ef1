"""Training on a core: a problem in its codes, solved whole or in chunks."""

import math
from typing import cast

import numpy as np

from ...cores.svm import FRACTION, GRADIENT_BITS, OUT_OF_RANGE, Outcome
from ..solver import Advance, Problem, Settings, Solution, Status
from .device import Device, Report
from .encoding import KERNEL_ONE, Encoding, to_codes

ONE = 2.0**FRACTION
LARGEST_ROOM = 2.0**61  # on either side of the start, so that a box's width fits its 63 bits
GRADIENT_LIMIT = 1 << GRADIENT_BITS - 1
LARGEST_SPREAD = 2.0**8  # of the first gradients; the rest of their range is for growth
# TRAIN pauses after so many iterations, for the progress bar. A fixed schedule keeps `cycles` repeatable.
FIRST_SLICE, LONGEST_SLICE = 512, 16384
CHUNK_TOLERANCE = 0.05  # of the whole problem's gap: solving a chunk more closely is wasted


def default_cap(variables: int) -> int:
    """Well above what well-scaled data need. Beyond it the host's Newton steps are the quicker way."""
    return max(10_000, 400 * variables)


class Samples:
    """Variables whose kernel values the core computes."""

    def __init__(self, device: Device, problem: Problem) -> None:
        self.device, self.problem = device, problem
        samples = problem.samples[problem.rows]
        self.encoding = Encoding(problem.kernel, samples, centred=problem.kernel.kind != "poly")
        self.codes = self.encoding.quantise(samples)
        self.unit, self.capacity = self.encoding.unit, device.core.capacity(samples.shape[1])

    def load(self, chunk: np.ndarray) -> None:
        self.device.load_samples(self.encoding.codes, self.codes[chunk])

    def product(self, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
        return self.device.product(self.encoding.codes, self.codes, moved, change)

    def centring_bias(self, change: np.ndarray) -> float:
        """Centring the samples of a linear kernel adds one constant to all the gradients."""
        if self.problem.kernel.kind != "linear":
            return 0.0
        moved, centre = np.flatnonzero(change), self.encoding.centre
        return float(change[moved] @ (self.problem.samples[self.problem.rows[moved]] - centre) @ centre)


class Matrix:
    """Variables whose kernel values are given."""

    def __init__(self, device: Device, problem: Problem) -> None:
        self.device, self.matrix, self.rows = device, problem.samples, problem.rows
        self.unit = float(max(self.matrix.max(), -self.matrix.min())) or 1.0
        self.capacity = device.core.matrix_capacity

    def _codes(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.maximum(
            to_codes(self.matrix[np.ix_(rows, columns)] / self.unit * KERNEL_ONE), 1 - KERNEL_ONE
        )

    def load(self, chunk: np.ndarray) -> None:
        self.device.load_matrix(self._codes(self.rows[chunk], self.rows[chunk]))

    def product(self, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
        sums = change / KERNEL_ONE @ self._codes(self.rows[moved], self.rows)
        return to_codes(np.clip(sums, -LARGEST_ROOM, LARGEST_ROOM))

    def centring_bias(self, change: np.ndarray) -> float:
        return 0.0


class Training:
    """The core's view of a problem: each box starts at 0, and the gradients are centred and scaled."""

    def __init__(self, device: Device, problem: Problem, gradient: np.ndarray) -> None:
        self.device, self.problem = device, problem
        self.source = (Matrix if problem.kernel.kind == "precomputed" else Samples)(device, problem)
        self.middle = float(gradient.max() / 2 + gradient.min() / 2)
        spread = max(float(gradient.max()) - self.middle, 1e-200) if np.ptp(gradient) else 1.0
        self.gain = ONE * min(max(spread, 1.0), LARGEST_SPREAD) / spread
        with np.errstate(over="ignore"):
            # With a power of two as the widest box, a step from bound to bound takes one sweep.
            widest = float((problem.upper - problem.lower).max()) * self.source.unit * self.gain
            if 1 < widest < LARGEST_ROOM:
                self.gain *= 2.0 ** math.floor(math.log2(widest)) / widest
            rooms = np.array([problem.start - problem.lower, problem.upper - problem.start])
            rooms = rooms * self.source.unit * self.gain
        self.narrowed = rooms > LARGEST_ROOM
        self.start, above = to_codes(np.minimum(rooms, LARGEST_ROOM))
        self.position, self.width = self.start.copy(), self.start + above
        self.gradient = to_codes((gradient - self.middle) * self.gain)
        self.iterations = 0

    def solve(self, settings: Settings, advance: Advance | None) -> Solution:
        tolerance = int(min(settings.tol * self.gain, GRADIENT_LIMIT))
        cap = default_cap(len(self.width)) if settings.max_iter is None else settings.max_iter
        self._slice, self._cap, self._advance = FIRST_SLICE, cap, advance
        if len(self.width) <= self.source.capacity:
            outcome, _, bias = self._train(np.arange(len(self.width)), tolerance, settings.second_order)
        else:
            outcome, bias = self._train_in_chunks(tolerance, settings.second_order)

        on_bound = np.array([self.position == 0, self.position == self.width])
        if (on_bound & self.narrowed).any():
            outcome = Outcome.OVERFLOW
        coef = self._coefficients(on_bound & ~self.narrowed)
        intercept = bias / self.gain + self.middle - self.source.centring_bias(coef - self.problem.start)
        status = cast(Status, outcome.name.lower())
        return Solution(coef, intercept, status, self.iterations, self.device.cycles)

    def _train(self, chunk: np.ndarray, tolerance: int, second_order: bool) -> Report:
        self.source.load(chunk)
        self.device.load_state(self.position[chunk], self.width[chunk], self.gradient[chunk])
        while True:
            report = self.device.train(tolerance, min(self._slice, self._cap - self.iterations), second_order)
            self.iterations += report.iterations
            if self._advance:
                self._advance(report.iterations)
            if report.outcome != Outcome.CAP or self.iterations >= self._cap:
                self.position[chunk] = self.device.positions()
                return report
            self._slice = min(2 * self._slice, LONGEST_SLICE)

    def _train_in_chunks(self, tolerance: int, second_order: bool) -> tuple[Outcome, int]:
        """Train the worst violators, bring every gradient up to date, and repeat."""
        while True:
            rising = np.where(self.position < self.width, self.gradient, -GRADIENT_LIMIT)
            falling = np.where(self.position > 0, self.gradient, GRADIENT_LIMIT)
            highest, lowest = int(rising.max()), int(falling.min())
            ends = [end for end in (highest, lowest) if abs(end) < GRADIENT_LIMIT]
            bias = sum(ends) // max(len(ends), 1)
            if highest - lowest <= tolerance:
                return Outcome.CONVERGED, bias
            if self.iterations >= self._cap:
                return Outcome.CAP, bias

            chunk, before = self._violators(rising, falling), self.position.copy()
            report = self._train(
                chunk, max(tolerance, int(CHUNK_TOLERANCE * (highest - lowest))), second_order
            )
            moved = np.flatnonzero(self.position != before)
            if report.outcome == Outcome.OVERFLOW:
                return Outcome.OVERFLOW, bias
            if len(moved) == 0:
                return Outcome.STALLED, bias
            change = self.source.product(moved, (self.position - before)[moved])
            self.gradient -= change
            if (change == OUT_OF_RANGE).any() or np.abs(self.gradient).max() >= GRADIENT_LIMIT:
                return Outcome.OVERFLOW, bias

    def _violators(self, rising: np.ndarray, falling: np.ndarray) -> np.ndarray:
        """A chunk from the top of both rankings. Free variables keep their places while there is room."""
        size, count = self.source.capacity, len(rising)
        rank = np.full(count, count)
        for scores in (-rising, falling):
            best = np.argsort(scores, kind="stable")[:size]
            best = best[scores[best] < GRADIENT_LIMIT]
            rank[best] = np.minimum(rank[best], np.arange(len(best)))
        free = (self.position > 0) & (self.position < self.width)
        rank[free] = np.minimum(rank[free], max(size // 8, 1))
        return np.sort(np.argsort(rank, kind="stable")[:size])

    def _coefficients(self, on_bound: np.ndarray) -> np.ndarray:
        _, _, _, _, lower, upper, start = self.problem
        change = self.position - self.start
        coef = np.clip(start + change / self.gain / self.source.unit, lower, upper)
        coef = np.where(change == 0, start, np.where(on_bound[0], lower, np.where(on_bound[1], upper, coef)))
        # Rounding the bounds has moved the sum a little. The free variable with most room takes that back.
        room = np.minimum(coef - lower, upper - coef)
        excess, freest = math.fsum(coef - start), int(room.argmax())
        if abs(excess) < room[freest]:
            coef[freest] -= excess
        return coef
