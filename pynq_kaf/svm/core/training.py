"""Training on a core: a problem in its codes, solved whole or in chunks."""

import math
from typing import cast

import numpy as np

from ...cores.svm import FRACTION, GRADIENT_BITS, OUT_OF_RANGE, StopReason
from ..solver import Advance, Problem, Settings, Solution, Status
from .device import Device
from .encoding import to_codes
from .sources import make_source

ONE = 2.0**FRACTION
LARGEST_ROOM = 2.0**61  # on either side of the start, so that a box's width fits its 63 bits
GRADIENT_LIMIT = 1 << GRADIENT_BITS - 1
LARGEST_SPREAD = 2.0**8  # of the first gradients; the rest of their range is for growth
# TRAIN pauses after so many iterations, for the progress bar. A fixed schedule keeps `cycles` repeatable.
FIRST_SLICE, LONGEST_SLICE = 512, 16384
WORKING_SHARE = 1 / 3  # of a set of variables, which is optimised next
GAP_SHARE = 0.15  # of the set's gap: optimising a part more closely is wasted


def default_cap(variables: int) -> int:
    """Well above what well-scaled data need. Beyond it the host's Newton steps are the quicker way."""
    return max(10_000, 400 * variables)


class Training:
    """The core's view of a problem: each box starts at 0, and the gradients are centred and scaled."""

    def __init__(self, device: Device, problem: Problem, settings: Settings, advance: Advance | None) -> None:
        self.device, self.problem, self.settings, self.advance = device, problem, settings, advance
        self.source, used = make_source(device, problem), np.flatnonzero(problem.start)
        gradient = -problem.linear - (self.source.first_product(used) if len(used) else 0)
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
        self.iterations, self._slice = 0, FIRST_SLICE
        self._cap = default_cap(len(self.width)) if settings.max_iter is None else settings.max_iter

    def solve(self) -> Solution:
        tolerance = int(min(self.settings.tol * self.gain, GRADIENT_LIMIT))
        outcome, bias = self._optimise(np.arange(len(self.width)), tolerance)
        on_bound = np.array([self.position == 0, self.position == self.width])
        if (on_bound & self.narrowed).any():
            outcome = StopReason.OVERFLOW
        coef = self._coefficients(on_bound & ~self.narrowed)
        intercept = bias / self.gain + self.middle - self.source.centring_bias(coef - self.problem.start)
        status = cast(Status, outcome.name.lower())
        return Solution(coef, intercept, status, self.iterations, self.device.cycles)

    def _optimise(self, active: np.ndarray, tolerance: int) -> tuple[StopReason, int]:
        """Move only the `active` variables until their gap is within the tolerance. Also gives their bias.

        Beyond a chunk, optimise the worst violators in the same way, bring the other gradients up to date,
        and repeat. A variable that stays out of the way then sees only the net change of many steps.
        """
        if len(active) <= self.source.chunk_size:
            return self._train(active, tolerance)
        while True:
            before, gradient = self.position[active], self.gradient[active]
            rising = np.where(before < self.width[active], gradient, -GRADIENT_LIMIT)
            falling = np.where(before > 0, gradient, GRADIENT_LIMIT)
            highest, lowest = int(rising.max()), int(falling.min())
            ends = [end for end in (highest, lowest) if abs(end) < GRADIENT_LIMIT]
            bias = sum(ends) // max(len(ends), 1)
            if highest - lowest <= tolerance:
                return StopReason.CONVERGED, bias
            if self.iterations >= self._cap:
                return StopReason.CAP, bias

            size = int(len(active) * WORKING_SHARE)
            size = size if size > 1.4 * self.source.chunk_size else self.source.chunk_size
            worst = _violators(rising, falling, size)
            outcome, _ = self._optimise(active[worst], max(tolerance, int(GAP_SHARE * (highest - lowest))))
            change, others = self.position[active] - before, active[~worst]
            if outcome == StopReason.OVERFLOW:
                return outcome, bias
            if not change.any():
                return StopReason.STALLED, bias
            product = self.source.product(others, active[change != 0], change[change != 0])
            self.gradient[others] -= product
            if (product == OUT_OF_RANGE).any() or np.abs(self.gradient[others]).max() >= GRADIENT_LIMIT:
                return StopReason.OVERFLOW, bias

    def _train(self, chunk: np.ndarray, tolerance: int) -> tuple[StopReason, int]:
        self.source.load(chunk)
        self.device.load_state(self.position[chunk], self.width[chunk], self.gradient[chunk])
        while True:
            limit = min(self._slice, self._cap - self.iterations)
            outcome, iterations, bias = self.device.train(tolerance, limit, self.settings.second_order)
            self.iterations += iterations
            if self.advance:
                self.advance(iterations)
            if outcome != StopReason.CAP or self.iterations >= self._cap:
                break
            self._slice = min(2 * self._slice, LONGEST_SLICE)
        self.position[chunk] = self.device.positions()
        if len(chunk) < len(self.gradient):
            self.gradient[chunk] = self.device.gradients()
        return outcome, bias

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


def _violators(rising: np.ndarray, falling: np.ndarray, size: int) -> np.ndarray:
    """A mask of so many variables, from the top of both rankings."""
    rank = np.full(len(rising), size)
    for scores in (-rising, falling):
        best = np.argsort(scores, kind="stable")[:size]
        best = best[scores[best] < GRADIENT_LIMIT]
        rank[best] = np.minimum(rank[best], np.arange(len(best)))
    chosen = np.zeros(len(rank), bool)
    chosen[np.argsort(rank, kind="stable")[:size]] = True
    return chosen
