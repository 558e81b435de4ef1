"""The SVM core's commands, in its own integer codes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...cores.svm import Outcome, SvmCore

BLOCK_PRODUCTS = 1 << 28  # rows are decided in blocks of this much work, so that Ctrl-C is prompt
BLOCK_VALUES = 1 << 18


class KernelCodes(NamedTuple):
    """The registers that define the kernel."""

    gaussian: int
    degree: int
    shift: int
    offset: int


class Report(NamedTuple):
    outcome: Outcome
    iterations: int
    bias: int


class Device(ABC):
    """One core. Samples and test rows are int32 arrays, and all others int64."""

    def __init__(self, core: SvmCore) -> None:
        self.core = core

    @property
    def cycles(self) -> int | None:
        """The clock cycles used so far, where there is a clock."""
        return None

    @abstractmethod
    def load_samples(self, kernel: KernelCodes, samples: np.ndarray) -> None: ...

    @abstractmethod
    def load_matrix(self, matrix: np.ndarray) -> None:
        """Take the kernel values themselves, each in (-1, 1]."""

    @abstractmethod
    def load_state(self, position: np.ndarray, width: np.ndarray, gradient: np.ndarray) -> None:
        """Each variable lies between 0 and its width. To decide, the positions are the coefficients."""

    @abstractmethod
    def train(self, tolerance: int, limit: int, second_order: bool) -> Report:
        """Make up to `limit` iterations. The next call goes on as if there had been no pause."""

    @abstractmethod
    def positions(self) -> np.ndarray: ...

    @abstractmethod
    def gradients(self) -> np.ndarray: ...

    @abstractmethod
    def decide(self, rows: np.ndarray, intercept: int) -> np.ndarray:
        """The decision value of each row, or OUT_OF_RANGE."""

    def weighted_sums(
        self, kernel: KernelCodes, vectors: np.ndarray, weights: np.ndarray, rows: np.ndarray, bias: int
    ) -> np.ndarray:
        """Load the vectors, and decide any number of rows."""
        self.load_samples(kernel, vectors)
        self.load_coefficients(weights)
        block = max(1, min(BLOCK_PRODUCTS // vectors.size, BLOCK_VALUES // vectors.shape[1]))
        return np.concatenate([self.decide(rows[at : at + block], bias) for at in range(0, len(rows), block)])

    def product(
        self, kernel: KernelCodes, samples: np.ndarray, chosen: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The kernel matrix of the training samples, times weights for the `chosen` ones."""
        return self.weighted_sums(kernel, samples[chosen], weights, samples, 0)

    def load_coefficients(self, coefficients: np.ndarray) -> None:
        unused = np.zeros_like(coefficients)
        self.load_state(coefficients, unused, unused)


@contextmanager
def open_device(backend: str, core: SvmCore) -> Iterator[Device]:
    if backend == "emulator":
        from .emulator import Emulator

        yield Emulator(core)
    else:
        from ...board import connect
        from .hardware import Hardware

        with connect(backend, core) as link:
            yield Hardware(core, link)
