"""The core's commands as packets, on a real or a simulated board."""

from typing import TYPE_CHECKING

import numpy as np

from ...cores.svm import Command, StopReason, SvmCore
from .device import Device, KernelCodes, Page, Report

if TYPE_CHECKING:
    from ...board.link import Link

START = np.zeros(1, np.int64)  # the packet of a command that needs no data
LATENCY = 100  # more cycles than any of the core's pipelines has stages


class Hardware(Device):
    def __init__(self, core: SvmCore, link: "Link") -> None:
        super().__init__(core)
        self.link, self._first_cycle = link, link.read("cycles")
        self._rows, self._words = 0, 1

    @property
    def cycles(self) -> int:
        return self.link.read("cycles") - self._first_cycle

    @property
    def _row_cycles(self) -> int:
        """A bound on one kernel row, or one sweep, for the link's deadline."""
        return self._rows * self._words + LATENCY

    def _run(self, command: Command, packet: np.ndarray, replies: int = 1, cycles: int = 0) -> np.ndarray:
        if command != Command.DECIDE:
            self.link.token = None
        self.link.write(command=command)
        return self.link.exchange(packet, 2 * replies, cycles=cycles + LATENCY).view(np.int64)

    def load_samples(self, kernel: KernelCodes, samples: np.ndarray) -> None:
        self._rows, features = samples.shape
        self._words = self.core.row_words(features)
        beats = -(-features // 2)
        self.link.write(first_group=0)
        self.link.write(rows=self._rows, row_beats=beats, row_words=self._words, **kernel._asdict())
        self._run(Command.LOAD_SAMPLES, _whole_beats(samples))

    def load_matrix(self, matrix: np.ndarray) -> None:
        self._rows, self._words = len(matrix), 1
        self.link.write(rows=self._rows)
        self._run(Command.LOAD_MATRIX, np.vstack([matrix.diagonal(), matrix]))

    def load_state(self, position: np.ndarray, width: np.ndarray, gradient: np.ndarray) -> None:
        self._run(Command.LOAD_STATE, np.column_stack([position, width, gradient]))

    def train(self, tolerance: int, limit: int, second_order: bool) -> Report:
        self.link.write(tolerance=tolerance, limit=limit, second_order=second_order)
        # At worst an iteration computes three rows, ranks, and applies three digits.
        (outcome,) = self._run(Command.TRAIN, START, cycles=(limit + 1) * 8 * self._row_cycles)
        return Report(StopReason(outcome), self.link.read("iterations"), self.link.read("bias"))

    def positions(self) -> np.ndarray:
        return self._run(Command.READ_POSITIONS, START, self._rows)

    def gradients(self) -> np.ndarray:
        return self._run(Command.READ_GRADIENTS, START, self._rows)

    def select(self, page: Page, span: slice) -> None:
        """The whole page stays in the core, until another command or a reset clears the link's token."""
        if self.link.token is not page:
            super().select(page, slice(None))
            self.link.token = page
        self._rows, self._words = span.stop - span.start, self.core.row_words(page.codes.shape[1])
        self.link.write(first_group=span.start // self.core.pipelines, rows=self._rows)

    def decide(self, rows: np.ndarray, intercept: int) -> np.ndarray:
        self.link.write(intercept=intercept)
        return self._run(Command.DECIDE, _whole_beats(rows), len(rows), len(rows) * self._row_cycles)


def _whole_beats(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, ((0, 0), (0, 1))) if rows.shape[1] % 2 else rows
