"""The SVM core's emulator with a clock: the gateware's cycles, worked out from the emulator's events."""

import numpy as np

from pynq_kaf.cores.svm import SvmCore
from pynq_kaf.svm.core.device import KernelCodes, Report
from pynq_kaf.svm.core.emulator import Emulator

# Cycles that do not depend on the sizes, with 16 to 30 feature lanes.
PACKET, READ_OUT, MISS, DECISION, STEP = 5, 8, 34, 42, 11


class ClockedEmulator(Emulator):
    """For samples, the kernels up to degree 3, and streams that never pause."""

    def __init__(self, core: SvmCore) -> None:
        super().__init__(core)
        self.clock = self.packets = 0

    @property
    def cycles(self) -> int:
        return self.clock

    def _spend(self, cycles: int) -> None:
        self.clock += cycles
        self.packets += 1

    def load_samples(self, kernel: KernelCodes, samples: np.ndarray) -> None:
        super().load_samples(kernel, samples)
        self._rows, features = samples.shape
        self._beats, self._words, self._has_diagonal = -(-features // 2), self.core.row_words(features), False
        self._row_cycles = -(-self._rows // self.core.pipelines) * self._words
        self._spend(self._rows * self._beats + PACKET)

    def load_state(self, position: np.ndarray, width: np.ndarray, gradient: np.ndarray) -> None:
        super().load_state(position, width, gradient)
        self._spend(3 * self._rows + PACKET)

    def train(self, tolerance: int, limit: int, second_order: bool) -> Report:
        report = super().train(tolerance, limit, second_order)
        diagonal = second_order and report.iterations > 0 and not self._has_diagonal
        self._has_diagonal |= diagonal
        misses = (self.misses + diagonal) * (self._row_cycles + self._words + MISS)
        sweeps = self.sweeps * (self.core.iteration_cycles(self._rows) - STEP)
        self._spend(misses + sweeps + report.iterations * STEP + PACKET)
        return report

    def positions(self) -> np.ndarray:
        self._spend(2 * self._rows + READ_OUT)
        return super().positions()

    def gradients(self) -> np.ndarray:
        self._spend(2 * self._rows + READ_OUT)
        return super().gradients()

    def decide(self, rows: np.ndarray, intercept: int) -> np.ndarray:
        quicker, slower = sorted((self._row_cycles, self._beats))
        self._spend(len(rows) * max(slower, 2) + quicker + DECISION)
        return super().decide(rows, intercept)
