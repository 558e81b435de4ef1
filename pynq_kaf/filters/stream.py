"""A filter's place in a stream. Calls can have any length, and each succeeds whole or changes nothing."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import DivergenceError, RangeError
from ..progress import Progress
from .auto.alarm import CHECK, first_alarm
from .auto.choose import choose
from .auto.linear import window_of
from .auto.review import Watch, review
from .auto.solve import Choice
from .auto.window import BLOCK, MOST_HELD_OUT, Window, reach_of, window_rows
from .engines.protocol import Engine, FilterSettings, RowFault, Rows, State
from .params import FilterParams
from .rows import FLOAT32, FLOAT64, Tape, as_complex, earlier, refuse_gaps, rows_of

SHORT_CALL = 4096  # samples that simply join the tape
RUN_AHEAD = 8192  # rows
KEPT_SYMBOLS = 128  # even by the textbook filter, since an equaliser takes its levels from them
PIECE_SECONDS = 0.05
PIECE_VALUES = 1 << 21  # bounds the temporary arrays
COUNTS = ("choices", "solves", "replacements", "saturated")


class Stream:
    """Targets are numbered from the start of the stream, and those from `first` on get one prediction each.

    Attributes are replaced and never changed in place, so that a shallow copy is a checkpoint.
    """

    def __init__(self, params: FilterParams) -> None:
        form, self.params = params.form, params
        self.shift = params.shift or 0  # the row of target j ends at sample j + shift
        self.first = self.next = max(0, (params.taps or 1) - 1 - self.shift)
        self.warmup = 0 if params.explicit else params.warmup
        self.warmup_end = self.first + self.warmup
        self.reach = reach_of(params)  # older samples that a call's rows may need
        self.keep = self.reach + (window_rows(params) if self.warmup else KEPT_SYMBOLS)
        self.x = Tape(np.empty((0, form.channels), np.int16))
        self.y = None if form.kind == "forecast" else Tape(np.empty((0, form.outputs), np.int16))
        self.predicted = Tape(np.empty((0, form.outputs)))  # while there is a watch
        self.settings = FilterSettings()
        self.dtype = FLOAT64
        self.engine: Engine | None = None
        self.watch: Watch | None = None
        self.chosen_at = 0
        self.fitted = 0  # going on without targets gives nothing for those before this, which `fit` has had
        self.counts = dict.fromkeys((*COUNTS, "cycles"), 0)  # all but the running engine's share
        self._provisional: tuple[int, Stream] | None = None

    def feed(
        self,
        x: np.ndarray,
        y: np.ndarray | None,
        skip_gaps: bool,
        out: np.ndarray | None = None,
        learning: bool = True,
        spare: int = 0,
    ) -> np.ndarray:
        """A prediction for each target that these samples complete. Lent arrays start with `spare` lines."""
        count, start, seen = len(x) - spare, self.next, self.x.stop
        dtype = x.dtype if y is None or y.dtype == x.dtype else np.result_type(x, y)
        if not learning and self.y is not None and dtype.kind == "i":  # unknown targets are NaN
            dtype = FLOAT32
        if out is None:
            out = self.output(max(0, seen + count - start), dtype)
        elif len(out) < min(count, seen + count - start):
            raise ValueError(f"out has room for {len(out):,} predictions, and there are {count:,} samples")
        # An engine reports the gaps in its rows, but no row may yet use the first and the last samples.
        warming = self.engine is None and self.warmup
        if not skip_gaps and (warming or self.shift != -(self.y is None and x.shape[1] == 1)):
            fresh = (x[spare:], y if y is None else y[spare:], self.params.form)
            refuse_gaps(*fresh, 0, self.reach + self.warmup)
            if count > self.reach + self.warmup:
                refuse_gaps(*fresh, count - self.reach, count)
        checkpoint = self.__dict__.copy()
        try:
            if learning and self.settings.levels:
                self._stop_deciding()
            if self.x.buffer.dtype != dtype:
                self._retype(dtype)
            if count <= SHORT_CALL and not spare:
                self.x = tape = self.x.plus(x, self.keep)
                if self.y is not None:
                    self.y = self.y.plus(
                        np.full((count, out.shape[1]), np.nan) if y is None else y, self.keep
                    )
                gaps = self._advance(tape.values, self.y and self.y.values, tape.start, out, learning)
                if gaps and not skip_gaps:
                    refuse_gaps(x, y, self.params.form, 0, count)
            else:
                self._feed_long(x, y, skip_gaps, out, learning, spare)
            if self.engine is not None:
                self.engine.mark()
        except BaseException as error:
            self.__dict__ = checkpoint
            if self.engine is not None:
                self.engine.rollback()
            if isinstance(error, RowFault):
                raise self._explained(error, seen) from None
            raise
        return out if len(out) == self.next - start else out[: self.next - start]

    def _feed_long(
        self,
        x: np.ndarray,
        y: np.ndarray | None,
        skip_gaps: bool,
        out: np.ndarray,
        learning: bool,
        spare: int,
    ) -> None:
        """Only the first few samples are joined to the tape. The rest run from where they lie."""
        start, reach, form = self.next, self.reach, self.params.form
        dtype = x.dtype if y is None else np.result_type(x, y)
        in_place = all(
            it is None or (it.dtype == self.x.buffer.dtype and it.flags.c_contiguous) for it in (x, y)
        )
        fresh = x[spare:], y if y is None else y[spare:]
        if spare and self.x.buffer.dtype == dtype:
            for tape, lent in (self.x, x), (self.y, y):
                if tape is not None and lent is not None and len(latest := tape.values[-spare:]):
                    lent[spare - len(latest) : spare] = latest
            pieces: Any = [(spare, len(x))]
        else:
            (x, y), spare = fresh, 0
            pieces = self._pieces(len(x), min(reach, self.x.stop), in_place)
        origin = self.x.stop - spare
        with Progress("learning" if learning else "predicting", len(x) - spare, "samples") as progress:
            for low, high in pieces:
                older = min(reach, self.x.stop)
                span = (origin, low - older, high, bool(spare))
                samples, targets = (
                    _piece(self.x, x, *span),
                    None if self.y is None else _piece(self.y, y, *span),
                )
                gaps = self._advance(
                    samples, targets, origin + low - older, out[self.next - start :], learning
                )
                if gaps and not skip_gaps:
                    refuse_gaps(*fresh, form, max(0, low - reach - spare), high)
                self.x = self.x.ending(samples[older:], self.keep)
                if self.y is not None and targets is not None:
                    self.y = self.y.ending(targets[older:], self.keep)
                progress.advance(high - low)

    def _pieces(self, count: int, head: int, in_place: bool) -> Iterator[tuple[int, int]]:
        """Short enough for the progress bar, Ctrl-C and temporary arrays, and long enough to cost nothing."""
        if head:
            yield 0, min(head, count)
        largest = PIECE_VALUES // self.params.form.channels + 1
        low, size = head, SHORT_CALL
        while low < count:
            size = min(self.params.backend.piece or size, count if in_place and not self.warmup else largest)
            began = time.perf_counter()
            yield low, min(low + size, count)
            low += size
            size = int(size * min(16, PIECE_SECONDS / (time.perf_counter() - began + 1e-9))) + 256

    def _stop_deciding(self) -> None:
        """Targets have come back, as a new preamble."""
        assert self.engine is not None
        state = replace(self.engine.state(), phases=np.empty(0), frequency=0.0, extras={})
        self.resume(replace(self.settings, levels=0), state)
        self.start_watch(self.next)

    def _retype(self, dtype: np.dtype) -> None:
        """The tapes take the type of the next samples, so that every row of a call has the same."""
        if dtype.kind == "i" and not all(tape.fits_int16 for tape in (self.x, self.y) if tape):
            dtype = FLOAT32  # which a filter treats alike
        self.x, self.y = self.x.as_type(dtype), self.y and self.y.as_type(dtype)

    def _advance(
        self, x: np.ndarray, y: np.ndarray | None, origin: int, out: np.ndarray, learning: bool
    ) -> int:
        """Predict every target that has a whole row in these samples from `origin` on. Counts the gaps."""
        start, gaps, seen, outputs = self.next, 0, origin + len(x), out.shape[1]
        while (low := self.next) < (high := min(seen - max(self.shift, 0), start + len(out))):
            if self.engine is None:
                gaps += self._warm_up(x, y, origin, high, out[low - start :])
                continue
            if self.watch is not None and learning:
                ahead = max(RUN_AHEAD * outputs**2, (low - self.watch.since) // 16)  # lost, after an alarm
                high = min(high, self.watch.due, low + ahead)
            rows = rows_of(x, y, outputs, self.settings.taps, self.shift, low - origin, high - origin)
            part = out if high - low == len(out) else out[low - start : high - start]
            try:
                if self.params.horizon > 1 and learning:
                    gaps += _run_through_gaps(self.engine, rows, part)
                else:
                    gaps += self.engine.run(rows if learning else Rows(rows.x, None, rows.length), part)
            except RowFault as fault:
                fault.row += low
                raise
            self.next = high
            if self.watch is not None:
                self._keep_watch(x, y, origin, part, learning)
        return gaps

    def _warm_up(self, x: np.ndarray, y: np.ndarray | None, origin: int, end: int, out: np.ndarray) -> int:
        params, low, end = self.params, self.next - origin, min(end, self.warmup_end)
        if params.explicit:
            self.adopt(Choice(params.textbook(x), self.shift), x.dtype)
            return 0
        targets, high = x[:, : out.shape[1]] if y is None else y, end - origin
        taps = params.taps or 1
        spoilt = np.cumsum(~np.isfinite(x[low + self.shift - taps + 1 : high + self.shift]).all(axis=1))
        gaps = (spoilt[taps - 1 :] > np.append(0, spoilt[:-taps])) | ~np.isfinite(targets[low:high]).all(
            axis=1
        )
        last = earlier(targets, low, high, params.horizon)
        out[: high - low] = np.where(gaps[:, None], np.nan, np.where(np.isfinite(last), last, 0))
        self.next = end
        if end == self.warmup_end:
            window = self.window(x, y, origin, end - self.warmup)
            if (
                window.starts_flat
            ):  # there is nothing to choose from, and the last value is a perfect forecast
                self.warmup_end += max(self.warmup // 2, end // 32, 1)
            else:
                self.start(choose(window), window, x.dtype, end - self.warmup)
        return int(gaps.sum())

    def window(self, x: np.ndarray, y: np.ndarray | None, origin: int, since: int) -> Window:
        """The targets from `since` on that have been observed when the next one is predicted."""
        params = self.params
        stop = max(self.next - params.horizon + 1, self.x.start + 1)
        start = max(min(since, stop - 1), stop - window_rows(params), self.x.start)
        low = max(self.x.start, 0, start - (self.reach - params.horizon + 1) // (1 + (params.shift is None)))
        if y is None:  # the samples before a change would only mislead
            low = max(low, start + self.shift - (params.taps or 1) + 1)
        inputs = self.x.span(low, stop if y is None else self.next + max(self.shift, 0), x, origin)
        targets = None if y is None or self.y is None else self.y.span(low, stop, y, origin)
        known = range(self.shift - self.settings.taps + 1, self.shift + 1) if self.engine else None
        return window_of(inputs, targets, start - low, params, origin=low, known=known)

    def start(self, choice: Choice, window: Window, dtype: np.dtype, since: int) -> None:
        """Take this filter, and watch it as the signal from `since` on ages."""
        self.adopt(choice, dtype, window)
        self.start_watch(since)

    def start_watch(self, since: int) -> None:
        if self.params.preprocess is not None:
            self.watch = Watch.starting(since, self.next)
            self.predicted = Tape(self.predicted.buffer[:0], self.next, self.next)

    def adopt(self, choice: Choice, dtype: np.dtype, window: Window | None = None) -> None:
        """Put another filter in the running one's place. With no state, it first learns the window."""
        params, (settings, shift) = self.params, choice[:2]
        dtype = params.arithmetic(dtype, settings)
        engine = params.backend.engine(settings, dtype, params.horizon, choice.state)
        if window is not None:
            if choice.state is None and (rows := window.replay(settings, shift)):
                engine.run(rows, np.empty((rows.length, settings.outputs)))
                engine.mark()
            counts = {**self.totals(), "solves": self.counts["solves"] + (choice.state is not None)}
            if not counts["choices"] or (_structure(settings), shift) != (
                _structure(self.settings),
                self.shift,
            ):
                counts["choices"], self.chosen_at = counts["choices"] + 1, self.next
            self.counts = counts
        self.engine, self.settings, self.shift, self.dtype = engine, settings, shift, dtype

    def resume(self, settings: FilterSettings, state: State) -> None:
        """Go on with the same filter in a new engine."""
        counts = self.totals()
        self.engine = self.params.backend.engine(settings, self.dtype, self.params.horizon, state)
        self.settings, self.counts = settings, {**counts, "replacements": self.counts["replacements"]}

    def totals(self) -> dict[str, int]:
        counts, engine = dict(self.counts), self.engine
        if engine is not None:
            counts["cycles"] += engine.cycles or 0
            counts["saturated"] += engine.saturated
            counts["replacements"] += engine.state().replacements if self.settings.replace else 0
        return counts

    def _keep_watch(
        self, x: np.ndarray, y: np.ndarray | None, origin: int, fresh: np.ndarray, learning: bool
    ) -> None:
        """Hold the reviews that these latest predictions call for. A new filter goes on from its review."""
        assert self.watch is not None
        end, unseen = self.next, self.params.horizon - 1  # the latest targets are not observed yet
        low = start = end - len(fresh)
        while learning and low < end:
            watch, alarm = self.watch, None
            if ((high := min(end, watch.due)) - unseen) % CHECK < high - low:
                probe = partial(self._probe, x, y, origin, fresh, start)
                lows = max(low + 1, watch.deaf) - unseen, max(low + 1, watch.funded) - unseen
                alarm = first_alarm(probe, self.settings, self.predicted.start, lows, high - unseen)
            if alarm is None and high != watch.due:
                break
            self.next = low = high if alarm is None else alarm[0] + unseen
            running = Choice(self.settings, self.shift)
            window = partial(self.window, x, y, origin)
            predictions = partial(self.predicted.padded, fresh=fresh, origin=start)
            self.watch, successor = review(
                watch, low, bool(alarm and alarm[1]), running, window, predictions, unseen
            )
            if successor is not None:
                self.adopt(successor[0], x.dtype, successor[1])
                fresh, end = fresh[: low - start], low
        self.next = end
        self.predicted = self.predicted.ending(fresh, max(MOST_HELD_OUT, 4 * BLOCK) + unseen)
        if not learning:  # there are no errors to judge by, so start again
            self.start_watch(end - self.warmup)

    def _probe(
        self, x: np.ndarray, y: np.ndarray | None, origin: int, fresh: np.ndarray, start: int, *span: int
    ) -> list[np.ndarray]:
        """Targets, their predictions, and naive ones: the last value observed, or halfway to the mean."""
        (low, high, step), back = span, self.params.horizon
        predicted = self.predicted.span(low, high, fresh, start, step).astype(fresh.dtype, copy=False)
        if y is not None and self.y is not None:
            targets = self.y.span(low, high, y, origin, step)
            return [targets, predicted, np.array(self.settings.target_offsets or 0.0) / 2 + targets / 2]
        targets, naive = (
            self.x.span(low - it, high - it, x, origin, step)[:, : fresh.shape[1]] for it in (0, back)
        )
        return [targets, predicted, naive]

    def current(self) -> "Stream | None":
        """This stream. During the warm-up, a copy that ended it a few rows ago and has learned since."""
        rows = self.next - self.first
        if self.engine is not None or rows < 1:
            return self if self.engine else None
        ended = self.next - rows % (1 << min(rows.bit_length() - 1, max(7, rows.bit_length() - 4), 10))
        x, y, origin = self.x.values, self.y and self.y.values, self.x.start
        try:
            if self._provisional is None or self._provisional[0] != ended:
                twin = copy.copy(self)
                twin.next, twin._provisional = ended, None
                window = twin.window(x, y, origin, ended - min(rows, self.warmup))
                twin.adopt(choose(window), x.dtype, window)
            else:
                twin = self._provisional[1]
            self._provisional, twin.x, twin.y = None, self.x, self.y
            twin._advance(x, y, origin, np.empty((self.x.stop - twin.next, self.params.form.outputs)), True)
        except RowFault as fault:
            raise self._explained(fault, 0) from None
        self._provisional = ended, twin
        return twin

    def frozen(self, x: np.ndarray, out: np.ndarray) -> int:
        """A prediction for each run of `taps` samples in `x`, with nothing learned. Counts the gaps."""
        assert self.engine is not None
        engine, older = self.engine, self.settings.taps - 1
        if self.settings.levels:  # that engine would decide, so take a copy that stops at the latest phase
            state = engine.state()
            if len(state.phases):
                x = (as_complex(x.astype(FLOAT64)) * np.exp(-1j * state.phases[older])).view(FLOAT64)
            stopped = replace(state, phases=np.empty(0), frequency=0.0)
            engine = self.params.backend.engine(replace(self.settings, levels=0), self.dtype, 1, stopped)
        low = gaps = 0
        try:
            if len(out) <= SHORT_CALL:
                return engine.run(Rows(np.ascontiguousarray(x), None, len(out)), out)
            with Progress("predicting", len(out), "samples") as progress:
                for low, high in self._pieces(len(out), 0, x.flags.c_contiguous):
                    rows = Rows(np.ascontiguousarray(x[low : high + older]), None, high - low)
                    gaps += engine.run(rows, out[low:high])
                    progress.advance(high - low)
        except RowFault as fault:
            raise self._explained(fault, -low - older) from None
        return gaps

    def output(self, count: int, dtype: np.dtype) -> np.ndarray:
        """For the predictions from samples of this type."""
        wide = dtype == FLOAT64 or self.params.dtype is FLOAT64
        return np.empty((count, self.params.form.outputs), FLOAT64 if wide else FLOAT32)

    def _explained(self, fault: RowFault, origin: int) -> Exception:
        """The error for a user whose call started at sample `origin`."""
        params, sample = self.params, f"sample {fault.row - origin:,}"
        if fault.range_problem:
            return RangeError(
                f"{sample} does not fit the core: {fault.range_problem}. The model is unchanged; "
                "use preprocess='auto', a smaller gamma, or backend='cpu'"
            )
        advice = params.learner.advice or f"try eta={min(params.delays.stable_eta, params.eta or 1) / 2:.2g}"
        return DivergenceError(
            f"the filter diverged at {sample}, and the model is unchanged; {advice}, "
            "or leave the parameters out to have them chosen"
        )

    def __copy__(self) -> "Stream":
        twin = object.__new__(Stream)
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, with the engine's state in its place."""
        tapes = {
            name: it._replace(buffer=it.values.copy()) for name, it in vars(self).items() if type(it) is Tape
        }
        counts = {**self.totals(), "replacements": self.counts["replacements"], "cycles": 0}
        state = self.engine and self.engine.state()
        return {**vars(self), **tapes, "engine": None, "state": state, "counts": counts, "_provisional": None}

    @classmethod
    def unpickled(cls, held: dict[str, Any]) -> "Stream":
        stream = object.__new__(cls)
        stream.__dict__ = dict(held)
        if state := vars(stream).pop("state"):
            stream.resume(stream.settings, state)
        return stream


def _run_through_gaps(engine: Engine, rows: Rows, out: np.ndarray) -> int:
    """A row that lacks only its target learns its own prediction, which teaches nothing.

    Skipping it would hold back the pending updates, and so change predictions that were made before the gap.
    """
    assert rows.y is not None
    start = gaps = 0
    missing = np.flatnonzero(~np.isfinite(rows.y)) // out.shape[1]
    try:
        for row in dict.fromkeys(missing[np.isfinite(rows.x[missing - rows.length]).all(axis=1)].tolist()):
            gaps += 1 + (start < row and engine.run(rows.part(start, row), out[start:row]))
            samples, own, start = rows.part(row, row + 1).x, out[row : row + 1], row
            if not engine.run(Rows(samples, None, 1), own):
                engine.run(Rows(samples, own.astype(samples.dtype), 1), own)
            own[:], start = np.nan, row + 1
        return gaps + (start < rows.length and engine.run(rows.part(start, rows.length), out[start:]))
    except RowFault as fault:
        fault.row += start
        raise


def _structure(settings: FilterSettings) -> tuple[Any, ...]:
    return settings.taps, settings.positions, settings.gamma, settings.linear_taps, settings.difference_target


def _piece(tape: Tape, values: np.ndarray | None, origin: int, low: int, high: int, lent: bool) -> np.ndarray:
    """Lines `low` to `high` of a call that starts at `origin`, in the tape's type. Unknown ones are NaN."""
    if values is None:
        return np.broadcast_to(np.full(1, np.nan, tape.buffer.dtype), (high - low, tape.buffer.shape[1]))
    lines = tape.span(origin + low, origin + high, values, origin)
    return lines if lent else np.ascontiguousarray(lines, tape.buffer.dtype)
