"""The SVM core's commands, in its own integer codes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...cores.svm import StopReason, SvmCore


class KernelCodes(NamedTuple):
    """The registers that define the kernel."""

    gaussian: int
    degree: int
    shift: int
    offset: int


class Page(NamedTuple):
    """Vectors that fit the sample memory together: the rows `members` of `codes`."""

    kernel: KernelCodes
    codes: np.ndarray
    members: np.ndarray
    weights: np.ndarray


class Report(NamedTuple):
    outcome: StopReason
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

    def select(self, page: Page, span: slice) -> None:
        """Decide with some of a page's vectors from now on. They start a group."""
        self.load_samples(page.kernel, page.codes[page.members[span]])
        self.load_coefficients(page.weights[span])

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
