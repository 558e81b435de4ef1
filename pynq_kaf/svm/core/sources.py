"""Where the kernel values of a problem come from: its samples, or a given matrix."""

import math

import numpy as np

from ...cores.svm import OUT_OF_RANGE
from ..cpu import CpuSolver
from ..solver import Machines, Problem
from .device import Device, KernelCodes
from .encoding import KERNEL_ONE, LARGEST_SAMPLE, Encoding, to_codes
from .sums import WeightedSums, weight_vector

LARGEST_WEIGHT = 2.0**61
LARGEST_CHUNK = 1000  # beyond it, the cache holds so few rows that the host's choice of chunks does better


class Samples:
    """Variables whose kernel values the core computes."""

    def __init__(self, device: Device, problem: Problem) -> None:
        self.device, self.problem = device, problem
        samples = problem.samples[problem.rows]
        self.encoding = Encoding(problem.kernel, samples, centred=problem.kernel.kind != "poly")
        self.codes, self.unit = self.encoding.quantise(samples), self.encoding.unit
        self.chunk_size = min(device.core.capacity(samples.shape[1]), LARGEST_CHUNK)

    def load(self, chunk: np.ndarray) -> None:
        self.device.load_samples(self.encoding.codes, self.codes[chunk])

    def product(self, rows: np.ndarray, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
        """K[rows, moved] @ change, in codes."""
        sums = WeightedSums(self.device.core, self.encoding.codes, self.codes, [(moved, change)])
        return sums.evaluate(self.device, self.codes[rows])[:, 0]

    def first_product(self, used: np.ndarray) -> np.ndarray:
        """K @ start, in the user's units. Dot products far from the origin need float64 for it."""
        kernel, samples, rows, *_, start = self.problem
        if kernel.kind != "rbf":
            machines = Machines(kernel, samples[rows[used]], start[None, used], np.zeros(1))
            return CpuSolver().decide(machines, samples[rows]).values[:, 0]
        gain = LARGEST_WEIGHT / np.abs(start).sum()
        return self.product(np.arange(len(rows)), used, to_codes(start[used] * gain)) / gain

    def centring_bias(self, change: np.ndarray) -> float:
        return 0.0


class LinearSamples(Samples):
    """With the linear kernel, any number of vectors act as one."""

    def __init__(self, device: Device, problem: Problem) -> None:
        super().__init__(device, problem)
        if (
            len(self.codes) > self.chunk_size
        ):  # products are cheap, so chunks may be small enough never to miss
            self.chunk_size = min(self.chunk_size, device.core.matrix_capacity)

    def product(self, rows: np.ndarray, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
        weights = weight_vector(self.device, self.codes, (moved, change))
        size = float(np.abs(weights).max()) / LARGEST_SAMPLE or 1.0
        shift = (len(weights) * LARGEST_SAMPLE**2).bit_length()
        coefficient = math.ldexp(size, shift - self.encoding.codes.shift)
        if not coefficient < LARGEST_WEIGHT:
            return np.full(len(rows), OUT_OF_RANGE)
        vector, terms = (
            np.rint(weights[None] / size).astype(np.int32),
            (np.arange(1), to_codes(np.array([coefficient]))),
        )
        sums = WeightedSums(self.device.core, KernelCodes(0, 1, shift, 0), vector, [terms])
        return sums.evaluate(self.device, self.codes[rows])[:, 0]

    def centring_bias(self, change: np.ndarray) -> float:
        """Centring the samples adds one constant to all the gradients, since the change sums to 0."""
        moved, centre = np.flatnonzero(change), self.encoding.centre
        return float(change[moved] @ (self.problem.samples[self.problem.rows[moved]] - centre) @ centre)


class Matrix:
    """Variables whose kernel values are given."""

    def __init__(self, device: Device, problem: Problem) -> None:
        self.device, self.matrix, self.rows, self.start = device, problem.samples, problem.rows, problem.start
        self.unit = float(max(self.matrix.max(), -self.matrix.min())) or 1.0
        self.chunk_size = device.core.matrix_capacity

    def _codes(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = self.matrix[np.ix_(self.rows[rows], self.rows[columns])]
        return np.maximum(to_codes(values / self.unit * KERNEL_ONE), 1 - KERNEL_ONE)

    def load(self, chunk: np.ndarray) -> None:
        self.device.load_matrix(self._codes(chunk, chunk))

    def product(self, rows: np.ndarray, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
        sums = change / KERNEL_ONE @ self._codes(moved, rows)
        return to_codes(np.clip(sums, -LARGEST_WEIGHT, LARGEST_WEIGHT))

    def first_product(self, used: np.ndarray) -> np.ndarray:
        return (self.matrix @ np.bincount(self.rows[used], self.start[used], len(self.matrix)))[self.rows]

    def centring_bias(self, change: np.ndarray) -> float:
        return 0.0


def make_source(device: Device, problem: Problem) -> Samples | Matrix:
    if problem.kernel.kind == "precomputed":
        return Matrix(device, problem)
    return (LinearSamples if problem.kernel.kind == "linear" else Samples)(device, problem)
