"""Buffers that the user fills in place, and that a core reads and writes with no copy."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from ..board import connect
from ..checks import whole
from .inputs import Samples
from .stream import Stream
from .transfer import BEAT_BYTES, Loan

if TYPE_CHECKING:
    from .estimator import KNLMS

MOST_SAMPLES = (1 << 24) - (1 << 18)  # what one transfer holds, less the longest history


class Buffers:
    """From `KNLMS.buffers`. Write the next part of the series to `samples`, then call `learn`."""

    def __init__(self, model: "KNLMS", size: int, dtype: Any) -> None:
        stream = _series_stream(model)
        size, dtype = whole("size", size, 1, MOST_SAMPLES), np.dtype(dtype)
        if dtype not in (np.float32, np.int16):
            raise ValueError(f"dtype is {dtype}, but a core reads only float32 and int16 in place")
        options = stream.options
        self._model, self._closed = model, False
        self._backend, self._history = options.backend, stream.course.history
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
        if self._closed:
            raise ValueError("these buffers belong to a `with` block that has ended")
        count = len(self.samples) if count is None else whole("count", count, 1, len(self.samples))
        signal = self._signal[: self._history + count]
        stream = _series_stream(self._model)
        if (stream.options.backend, stream.course.history) != (self._backend, self._history):
            raise ValueError("the model has changed since it lent these buffers; ask for new ones")
        with self._loan.active() if self._loan else nullcontext():
            predictions = stream.learn_in_place(signal, self._out)
        self._model._stream = stream
        predictions.flags.writeable = False
        return predictions

    def close(self) -> None:
        self._closed = True


def _series_stream(model: "KNLMS") -> Stream:
    stream = model._adjusted() or model._new_stream(Samples(np.empty(0), None, "forecast"))
    if not stream.forecast or stream.channels > 1:
        raise ValueError("buffers hold one series to forecast; this model has other inputs, so use learn()")
    return stream
