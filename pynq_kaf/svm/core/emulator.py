"""The core's commands on its integer model in C."""

import numpy as np

from ..._native import ffi, lib
from ...cores.svm import StopReason, SvmCore, exponential_tables
from .device import Device, KernelCodes, Report


class Emulator(Device):
    def __init__(self, core: SvmCore) -> None:
        super().__init__(core)
        self._model = ffi.new("kaf_core *")
        self._arrays: dict[str, np.ndarray] = {}  # keeps alive what the model points to
        self.misses = self.sweeps = 0  # as the registers of these names, but with no miss for the diagonal
        self._attach(tables=exponential_tables())

    def _attach(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self._arrays[name] = array
            setattr(self._model, name, ffi.cast("void *", ffi.from_buffer(array)))

    def load_samples(self, kernel: KernelCodes, samples: np.ndarray) -> None:
        model, (rows, features) = self._model, samples.shape
        model.rows, model.features = rows, features
        model.slots, model.fetches = self.core.cached_rows(rows), 0
        model.gaussian, model.degree, model.shift, model.offset = kernel
        padded = np.zeros((rows + -rows % lib.KAF_CORE_BLOCK, features), np.int32)
        padded[:rows] = samples
        blocks = padded.reshape(-1, lib.KAF_CORE_BLOCK, features).transpose(0, 2, 1)
        self._attach(
            samples=np.ascontiguousarray(blocks, np.float64),
            matrix=np.empty((rows, rows), np.int64),
            diagonal=np.empty(rows, np.int64),
            fetched=np.zeros(rows, np.int64),
        )
        lib.kaf_core_diagonal(model)

    def load_matrix(self, matrix: np.ndarray) -> None:
        self._model.rows = self._model.slots = self._model.fetches = len(matrix)
        self._attach(
            matrix=np.ascontiguousarray(matrix, np.int64),
            diagonal=matrix.diagonal().astype(np.int64),
            fetched=np.arange(1, len(matrix) + 1, dtype=np.int64),
        )

    def load_state(self, position: np.ndarray, width: np.ndarray, gradient: np.ndarray) -> None:
        position, width, gradient = np.array([position, width, gradient], np.int64)
        self._attach(position=position, width=width, gradient=gradient)

    def train(self, tolerance: int, limit: int, second_order: bool) -> Report:
        before = self._model.fetches
        report = lib.kaf_core_train(self._model, tolerance, limit, second_order)
        self.misses, self.sweeps = self._model.fetches - before, report.sweeps
        return Report(StopReason(report.outcome), report.iterations, report.bias)

    def positions(self) -> np.ndarray:
        return self._arrays["position"].copy()

    def gradients(self) -> np.ndarray:
        return self._arrays["gradient"].copy()

    def decide(self, rows: np.ndarray, intercept: int) -> np.ndarray:
        values = np.empty(len(rows), np.int64)
        queries = ffi.from_buffer("int32_t[]", np.ascontiguousarray(rows, np.int32))
        lib.kaf_core_decide(self._model, queries, len(rows), intercept, ffi.from_buffer("int64_t[]", values))
        return values
