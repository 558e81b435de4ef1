"""Feeds a filter from calls of any length, each of which succeeds whole or changes nothing."""

import time
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from ..checks import one_of
from ..progress import Progress
from .candidates import FEATURES_PER_CHANNEL
from .course import Course
from .filter import Filter
from .inputs import Form, target_signal
from .options import FLOAT32, FLOAT64, check_options
from .runner import RowFault

SHORT_CALL = 4096  # samples that go in one piece
PIECE_SECONDS = 0.05
PIECE_VALUES = 1 << 21  # bounds the temporary arrays
# A core's state moves after each piece. Fixed pieces keep its cycle count free of the host's speed.
FIXED_PIECES = {"sim": 1 << 18, "fpga": 1 << 25}
SHORT_CALL_ON_A_BOARD = 1 << 18  # copying this much costs less than moving the state once more


class Stream:
    """`x` has one dimension for one channel and two for several. A forecast has no `y`."""

    def __init__(self, params: dict[str, Any], channels: int, form: Form) -> None:
        self.options = options = check_options(params, channels, form)
        self.channels, self.form, self.forecast = channels, form, form == "forecast"
        self.course = Course(options, channels, self.forecast)
        self.x = np.empty((0, channels) if channels > 1 else 0, np.int16)  # the latest samples
        self.y = np.empty(0, np.int16)
        self.seen = 0
        self._short_call = SHORT_CALL_ON_A_BOARD if options.backend in FIXED_PIECES else SHORT_CALL
        self._provisional: Filter | None = None

    def learn(self, x: np.ndarray, y: np.ndarray | None, skip_gaps: bool = False) -> np.ndarray:
        """The a-priori predictions. Afterwards `course.gaps` says whether any of them is NaN for a gap."""
        dtype = x.dtype if y is None or y.dtype == x.dtype else np.result_type(x, y)
        return self._learn(x, y, 0, dtype, self._output(len(x), dtype), skip_gaps)

    def _output(self, count: int, dtype: np.dtype) -> np.ndarray:
        """For the predictions from samples of this type."""
        return np.empty(count, FLOAT64 if dtype == FLOAT64 or self.options.dtype is FLOAT64 else FLOAT32)

    def learn_in_place(self, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        """For a series whose new samples follow `course.history` spare ones, which this overwrites."""
        older, history = min(self.seen, self.course.history), self.course.history
        if (latest := _as_type(self.x, signal.dtype)).dtype != signal.dtype:
            return self._learn(signal[history:], None, 0, signal.dtype, out, False)
        signal[history - older : history] = latest[-history:]
        return self._learn(signal[history - older :], None, older, signal.dtype, out, False, whole=True)

    def _learn(
        self,
        x: np.ndarray,
        y: np.ndarray | None,
        older: int,
        dtype: np.dtype,
        out: np.ndarray,
        skip_gaps: bool,
        whole: bool = False,
    ) -> np.ndarray:
        """The first `older` samples of `x` repeat the history."""
        course, count = self.course, len(x)
        if not skip_gaps and (course.filter is None or course.lag or (self.forecast and self.channels > 1)):
            # An engine reports the gaps in its rows, but no row may yet use the first and the last samples.
            refuse_gaps(x[older:], y, 0, course.history + course.warmup)
            refuse_gaps(x[older:], y, max(0, count - older - course.history), count)
        start, course.gaps, self._provisional = course.next, False, None
        checkpoint = self.x, self.y, self.seen, course.__dict__.copy()
        if course.filter is not None:
            course.filter.runner.mark()
        try:
            if count <= self._short_call or whole:
                self._take(x, y, older, count, dtype, out)
                if course.gaps and not skip_gaps:
                    refuse_gaps(x[older:], y, 0, count)
            else:
                plain = all(it is None or (it.dtype == dtype and it.flags.c_contiguous) for it in (x, y))
                with Progress("learning", count, "samples") as progress:
                    for low, high in self._pieces(count, course.history if self.seen else 0, plain):
                        self._take(x, y, low, high, dtype, out[course.next - start :])
                        if course.gaps and not skip_gaps:
                            refuse_gaps(x, y, max(0, low - course.history), high)
                        progress.advance(high - low)
        except BaseException as error:
            self.x, self.y, self.seen, course.__dict__ = checkpoint
            if course.filter is not None:
                course.filter.runner.rollback()
            if isinstance(error, RowFault):
                raise error.explained(self.options, self.seen) from None
            raise
        return out[: course.next - start]

    def _pieces(self, count: int, head: int, plain: bool) -> Iterator[tuple[int, int]]:
        """Short enough for the progress bar, Ctrl-C and temporary arrays, and long enough to cost nothing.

        Only the first `head` samples are joined to the history, which copies them. `plain` ones need no copy.
        """
        if head:
            yield 0, min(head, count)
        largest = count if plain else PIECE_VALUES
        if self.channels > 1:
            largest = PIECE_VALUES // (self.channels * (self.options.taps or FEATURES_PER_CHANNEL[-1])) + 1
        low, size = head, SHORT_CALL
        while low < count:
            size = min(FIXED_PIECES.get(self.options.backend, size), largest)
            began = time.perf_counter()
            yield low, min(low + size, count)
            low += size
            size = int(size * min(16, PIECE_SECONDS / (time.perf_counter() - began + 1e-9))) + 256

    def _take(
        self, x: np.ndarray, y: np.ndarray | None, low: int, high: int, dtype: np.dtype, out: np.ndarray
    ) -> None:
        """Learn from samples `low` to `high` of a call."""
        history = self.course.history
        if low >= history or self.seen == low:
            x = np.ascontiguousarray(x[max(0, low - history) : high], dtype)
            y = None if y is None else np.ascontiguousarray(y[max(0, low - history) : high], dtype)
            self.x = x[-history:].copy()
            self.y = self.y if y is None else y[-history:].copy()
        else:
            if self.x.dtype != dtype:
                self.x, self.y = _as_type(self.x, dtype), _as_type(self.y, dtype)
                dtype = np.result_type(self.x, self.y, dtype)
            x = np.concatenate((self.x, x[low:high]), dtype=dtype)
            self.x = x[-history:]
            if y is not None:
                y = np.concatenate((self.y, y[low:high]), dtype=dtype)
                self.y = y[-history:]
        self.seen += high - low
        self.course.advance(x, target_signal(x, y), self.seen - len(x), out)

    def current(self) -> Filter | None:
        """The filter, or during the warm-up the one that the rows so far would give."""
        course, x = self.course, self.x
        if course.filter is None and self._provisional is None and course.next > course.first:
            y = target_signal(x, None if self.forecast else self.y)
            try:
                self._provisional = course.provisional(x, y, self.seen - len(x))
            except RowFault as fault:
                raise fault.explained(self.options, len(x) - self.seen) from None
        return course.filter or self._provisional

    def predict(self, running: Filter, x: np.ndarray, as_rows: bool) -> np.ndarray:
        """One frozen prediction for each window of the signal `x`, or for each of its lines."""
        older = 0 if as_rows else running.layout.taps - 1
        out = self._output(len(x) - older, x.dtype)
        with Progress("predicting", len(out), "samples") as progress:
            for low, high in self._pieces(len(out), 0, not as_rows and x.flags.c_contiguous):
                try:
                    if running.predict(np.ascontiguousarray(x[low : high + older]), out[low:high], as_rows):
                        refuse_gaps(x, None, low, high + older)
                except RowFault as fault:
                    raise fault.explained(self.options, -low - older) from None
                progress.advance(high - low)
        return out

    def export(self) -> dict[str, Any]:
        course = self.course.export()
        return {"form": self.form, "x": self.x, "y": self.y, "seen": self.seen, "course": course}

    @classmethod
    def restore(cls, saved: dict[str, Any], params: dict[str, Any]) -> "Stream":
        x = saved["x"]
        stream = cls(
            params, 1 if x.ndim == 1 else x.shape[1], one_of("its form", saved["form"], get_args(Form))
        )
        stream.x, stream.y, stream.seen = x, saved["y"], int(saved["seen"])
        stream.course.restore(saved["course"])
        course = stream.course
        if (
            x.dtype not in (np.int16, FLOAT32, FLOAT64)
            or len(x) < min(stream.seen, course.history)
            or len(stream.y) != (0 if stream.forecast else len(x))
            or not stream.seen - course.lag <= course.next <= max(stream.seen, course.first)
            or (course.filter is not None and course.filter.layout.channels != stream.channels)
        ):
            raise ValueError("its latest samples do not match its position in the stream")
        return stream


def _as_type(history: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The latest samples take the type of the next ones, so that every row of a call has the same.

    Samples that int16 cannot hold become float32, which a filter treats alike.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        converted = history.astype(dtype)
        return (
            converted if dtype.kind == "f" or np.array_equal(converted, history) else history.astype(FLOAT32)
        )


def refuse_gaps(x: np.ndarray, y: np.ndarray | None, start: int, stop: int) -> None:
    for name, values in [("X", x), ("y", y)]:
        if values is not None and not (finite := np.isfinite(values[start:stop])).all():
            row, *column = np.argwhere(~finite)[0].tolist()
            index = (start + row, *column)
            raise ValueError(
                f"{name}[{', '.join(map(str, index))}] is {values[index]}, and the model is unchanged; "
                "remove or fill such values, or use pynq_kaf.run(), which skips the rows that have them"
            )
