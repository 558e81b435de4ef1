"""The core's commands on its integer model in C."""

import numpy as np

from ..._native import ffi, lib
from ...cores.svm import Outcome, SvmCore, exponential_tables
from .device import Device, KernelCodes, Report

MOST_KEPT_ROWS = 4096  # of a problem whose whole kernel matrix is kept between chunks: 128 MiB
LEAST_KEPT_FEATURES = 32  # with fewer, a kernel value costs no more to compute than to fetch


class Emulator(Device):
    def __init__(self, core: SvmCore) -> None:
        super().__init__(core)
        self._model = ffi.new("kaf_core *")
        self._arrays: dict[str, np.ndarray] = {}  # keeps alive what the model points to
        self._attach(tables=exponential_tables())
        self._whole: tuple[np.ndarray, Emulator] | None = None  # the samples, and a model that holds them all

    def _attach(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self._arrays[name] = array
            setattr(self._model, name, ffi.cast("void *", ffi.from_buffer(array)))

    def load_samples(self, kernel: KernelCodes, samples: np.ndarray) -> None:
        model, (rows, features) = self._model, samples.shape
        model.rows, model.features = rows, features
        model.gaussian, model.degree, model.shift, model.offset = kernel
        padded = np.zeros((rows + -rows % lib.KAF_CORE_BLOCK, features), np.int32)
        padded[:rows] = samples
        blocks = padded.reshape(-1, lib.KAF_CORE_BLOCK, features).transpose(0, 2, 1)
        self._attach(
            samples=np.ascontiguousarray(blocks, np.float64),
            matrix=np.empty((rows, rows), np.int64),
            diagonal=np.empty(rows, np.int64),
            known=np.zeros(rows, np.uint8),
        )
        lib.kaf_core_diagonal(model)

    def load_matrix(self, matrix: np.ndarray) -> None:
        self._model.rows = len(matrix)
        self._attach(
            matrix=np.ascontiguousarray(matrix, np.int64),
            diagonal=matrix.diagonal().astype(np.int64),
            known=np.ones(len(matrix), np.uint8),
        )

    def load_state(self, position: np.ndarray, width: np.ndarray, gradient: np.ndarray) -> None:
        position, width, gradient = np.array([position, width, gradient], np.int64)
        self._attach(position=position, width=width, gradient=gradient)

    def train(self, tolerance: int, limit: int, second_order: bool) -> Report:
        report = lib.kaf_core_train(self._model, tolerance, limit, second_order)
        return Report(Outcome(report.outcome), report.iterations, report.bias)

    def positions(self) -> np.ndarray:
        return self._arrays["position"].copy()

    def gradients(self) -> np.ndarray:
        return self._arrays["gradient"].copy()

    def product(
        self, kernel: KernelCodes, samples: np.ndarray, chosen: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The same bits as the core's, with each kernel row computed only once."""
        if len(samples) > MOST_KEPT_ROWS or samples.shape[1] < LEAST_KEPT_FEATURES:
            return super().product(kernel, samples, chosen, weights)
        if self._whole is None or self._whole[0] is not samples:
            self._whole = samples, Emulator(self.core)
            self._whole[1].load_samples(kernel, samples)
        values = np.empty(len(samples), np.int64)
        places, terms, out = (
            ffi.from_buffer("int64_t[]", a) for a in (chosen.astype(np.int64), weights, values)
        )
        lib.kaf_core_product(self._whole[1]._model, places, terms, len(chosen), out)
        return values

    def decide(self, rows: np.ndarray, intercept: int) -> np.ndarray:
        values = np.empty(len(rows), np.int64)
        queries = ffi.from_buffer("int32_t[]", np.ascontiguousarray(rows, np.int32))
        lib.kaf_core_decide(self._model, queries, len(rows), intercept, ffi.from_buffer("int64_t[]", values))
        return values
