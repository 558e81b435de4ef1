"""The host's part, for data that a core cannot take as it is."""

from typing import NamedTuple

import numpy as np

from ..._native import ffi, lib
from .protocol import Rows


class Conversion(NamedTuple):
    """Each column becomes `(value - offset) * factor`, in float32."""

    offsets: np.ndarray
    factors: np.ndarray
    target_offsets: np.ndarray
    target_factors: np.ndarray
    relative: bool = False  # the newest samples stand for the targets' offsets
    differences: bool = False  # of successive samples, which have one line less, and may have no offsets
    places: np.ndarray | None = None  # the values of a row, counted from its oldest, that become columns

    def apply(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        """The rows for the core, and what its predictions count from."""
        x, y, length = np.ascontiguousarray(rows.x, np.float64), rows.y, rows.length
        bases = x[len(x) - length :] if self.relative else self.target_offsets
        if y is not None:
            y = _narrow(np.ascontiguousarray(y, np.float64), bases, self.target_factors)
        if self.places is not None:
            x = x.ravel()[np.arange(length)[:, None] * x.shape[1] + self.places]
        less = self.offsets
        if self.differences:
            x, less = x[1:], x + less if len(less) else x
        return Rows(_narrow(x, less, self.factors), y, length), bases[..., : len(self.target_factors)]


def _narrow(values: np.ndarray, less: np.ndarray, factors: np.ndarray) -> np.ndarray:
    out, step = np.empty(values.shape, np.float32), less.shape[1] if less.ndim == 2 else 0
    view = ffi.from_buffer
    doubles = view("double[]", values), view("double[]", less), step, view("double[]", factors)
    lib.kaf_narrow(*doubles, *values.shape, view("float[]", out))
    return out
