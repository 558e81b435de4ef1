"""Buffers that the user fills in place, and that a core reads and writes with no copy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..board import connect
from ..checks import whole
from .stream import Stream
from .transfer import BEAT_BYTES, Loan

MOST_SAMPLES = (1 << 24) - (1 << 18)  # what one transfer holds, less the longest history


class Buffers:
    """From `KNLMS.buffers`. Write the next part of the series to `samples`, then call `learn`."""

    def __init__(self, stream: Stream, learn: Callable[..., np.ndarray], size: int, dtype: Any) -> None:
        size, dtype = whole("size", size, 1, MOST_SAMPLES), np.dtype(dtype)
        if dtype not in (np.float32, np.int16):
            raise ValueError(f"dtype is {dtype}, but a core reads only float32 and int16 in place")
        self._learn: Callable[..., np.ndarray] | None = learn
        self._history, options = stream.course.history, stream.options
        self._loan: Loan | None = None
        if options.backend in ("sim", "fpga"):
            with connect(options.backend, options.core) as link:
                source = link.lend(BEAT_BYTES + (self._history + size) * dtype.itemsize)
                self._loan = Loan(source, link.lend(4 * (size + 1)))
            self._signal = source.bytes[BEAT_BYTES:].view(dtype)[: self._history + size]
            self._out = self._loan.sink.bytes.view(np.float32)
        else:
            self._signal, self._out = np.zeros(self._history + size, dtype), np.empty(size, np.float32)
        self.samples = self._signal[self._history :]

    def learn(self, count: int | None = None) -> np.ndarray:
        """Learn from the first `count` samples, or all. The predictions are overwritten by the next call."""
        if self._learn is None:
            raise ValueError("these buffers belong to a `with` block that has ended")
        count = len(self.samples) if count is None else whole("count", count, 1, len(self.samples))
        signal = self._signal[: self._history + count]
        if self._loan is None:
            predictions = self._learn(signal, self._out)
        else:
            with self._loan.active():
                predictions = self._learn(signal, self._out)
        predictions.flags.writeable = False
        return predictions

    def close(self) -> None:
        self._learn = None
