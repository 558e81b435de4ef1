"""Runs a filter on a core, or on its emulator, and keeps the data within the core's number formats."""

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from ...cores.filter_base import FilterBase
from ...cores.filter_settings import CoreSettings
from ...cores.filter_state import empty_state
from ...cores.filter_stream import SKIPPED, Halt, Outcome
from .conversion import Conversion
from .emulator import Emulator
from .protocol import FilterSettings, RowFault, Rows, State
from .scaling import Formats, Scaling

MAX_OVERFLOWS = 2, 8  # without and with preprocessing. Each quarters the precision; one more is divergence
LOOK_AHEAD = 1024, 1 << 18  # rows of each call for the targets, and rows after each move for the taps
SHORT_HOLD, LONG_HOLD = 64, 1 << 17  # rows for which coarse units stay: if they add to the error, and if not
FROZEN_STEP, FROZEN_STEPS = 3, 700  # bits by which units grow for frozen rows, until they cover float64
CONVERTED_VALUES = 1 << 18  # at once, which bounds the temporary arrays
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_CODES = [field.name for field in fields(State) if field.name != "extras"]


class _Former(NamedTuple):
    """A textbook filter as it was before a target forced a coarser unit. It makes the next predictions, up to
    the one at which that target could first be observed, so that not even their rounding depends on it."""

    scaling: Scaling
    codes: State
    rows: int


class CoreEngine:
    """The formats move only when the core halts, or after a count of rows. So they depend on the samples
    alone, and neither the back end nor the split into calls changes a bit."""

    _scaling: Scaling | None  # a textbook filter takes it from its first row
    _formers: list[_Former]
    _age: int  # rows since the formats last moved
    _tail: np.ndarray | None  # the samples with which the next rows should start
    _lost: np.ndarray | None  # what the codes lack of the weights, which comes back with finer units

    def __init__(self, settings: FilterSettings, core: FilterBase, backend: str, horizon: int = 1) -> None:
        self._settings, self._core, self._horizon = settings, core, horizon
        self._formats = formats = Formats(settings, core)
        self._plans: dict[Any, tuple[CoreSettings, Conversion | None]] = {}
        self._codes, self._drains = formats.codes, backend != "emulator"
        self._linear = bool(settings.linear_taps)
        self._device: Any
        if backend == "emulator":
            self._device = Emulator(self._codes, core)
        else:
            from ...board.filter import BoardFilter

            self._device = BoardFilter(self._codes, core, backend)
        self.allocate, self.saturated = self._device.allocate, 0
        self.load(empty_state(self._codes))
        self.mark()

    @property
    def cycles(self) -> int | None:
        return self._device.cycles

    def run(self, rows: Rows, out: np.ndarray) -> int:
        s, (x, y, length, _) = self._settings, rows
        if (
            x.shape != (s.taps - 1 + length, s.channels)
            or out.shape != (length, s.outputs)
            or (y is not None and (y.shape != out.shape or y.dtype != x.dtype))
        ):
            raise ValueError(f"these arrays are not {length} rows of {s.taps} x {s.channels} and {s.outputs}")
        scaling = self._scaling or (length and self._formats.first(rows))
        if not scaling:
            out[:] = np.nan
            return length
        if self._scaling is None:
            self._device.load(self._formats.encode(self._formats.checked(empty_state(self._codes)), scaling))
        if y is None and not s.levels:
            return self._predict(rows, out, scaling)
        self._scaling = scaling
        if self._linear:
            self._follow(x[: s.taps - 1], x[length:].copy())
        formers = [(0, former) for former in self._formers]
        done = gaps = 0
        while done < length:
            scaling = self._scaling
            count = length - done if length - done < 16 else self._worth_sending(rows.part(done, length), out)
            count = min(count, scaling.hold - self._age) if scaling.hold else count
            part = rows if count == length else rows.part(done, done + count)
            finished, halt, skipped, saturated = self._learn(part, out[done:], scaling)
            done, gaps, self._age = done + finished, gaps + skipped, self._age + finished
            self.saturated += saturated
            if halt:
                new = self._coarser(halt, state := self._state(), scaling, rows.part(done, done + 1), done)
                if (
                    halt != Halt.INPUT_RANGE
                    and new.tap_shift == scaling.tap_shift
                    and not self._formats.robust
                ):
                    formers.append((done, _Former(scaling, self._device.state(), self._horizon)))
                self._move(state, new, settle=new.tap_shift != scaling.tap_shift)
            elif self._age == scaling.hold > 0:
                self._move(state := self._state(), self._finer(state, scaling), settle=True)
        if formers:
            self._play(formers, rows, out)
        return gaps // s.outputs

    def _follow(self, head: np.ndarray, tail: np.ndarray) -> None:
        """The pending updates of linear taps hold only for rows that go on from the last."""
        last, self._tail = self._tail, tail
        if last is None or (last.dtype == head.dtype and last.tobytes() == head.tobytes()):
            return
        if (last.dtype == _FLOAT64) != (head.dtype == _FLOAT64) or not np.array_equal(
            last, head, equal_nan=True
        ):
            assert self._scaling is not None
            self._formers = []
            self._move(self._state(), self._scaling, settle=True)

    def _worth_sending(self, rows: Rows, out: np.ndarray) -> int:
        """A core that halts must drain its packet, so look for halts where they are likely."""
        scaling, count = self._scaling, rows.length
        assert scaling is not None
        if self._plan(rows, scaling) or out.dtype != _FLOAT32:
            count = min(count, CONVERTED_VALUES // max(self._codes.channels, self._settings.channels) + 1)
        if self._drains and rows.y is not None and not self._formats.robust:
            limit = np.ldexp(self._formats.units, scaling.exponent + self._core.target_bits - 1)
            large = (np.abs(rows.y[: LOOK_AHEAD[0]], dtype=_FLOAT64) >= limit).any(axis=1)
            count = min(count, int(large.argmax()) + 1) if large.any() else count
        if self._drains and self._linear and (ahead := min(count, LOOK_AHEAD[1] - self._age)) > 0:
            large = self._formats.tap_sizes(rows.part(0, ahead).x, scaling) >= 1
            count = max(1, int(large.argmax()) + ahead + 1 - len(large)) if large.any() else count
        return count

    def _plan(self, rows: Rows, scaling: Scaling, former: bool = False) -> Conversion | None:
        """Set the core up for these rows, and give the conversion that they need."""
        frozen = rows.y is None and not self._settings.levels
        kind = (scaling, rows.x.dtype, rows.horizon > 0 and rows.y is not None, frozen)
        if (plan := self._plans.get(kind)) is None:
            self._plans = {key: value for key, value in self._plans.items() if key[0] == scaling}
            plan = self._plans[kind] = self._formats.registers(*kind)
        codes, conversion = plan
        if former:  # what it learns is never used, and must not stop it
            clip = 1 << codes.level_shift
            codes = replace(codes, saturate_inputs=True, saturate_taps=True, saturate_targets=True, clip=clip)
        if codes is not self._codes:
            self._device.configure(codes)
            self._codes = codes
        return conversion

    def _send(
        self, rows: Rows, out: np.ndarray, scaling: Scaling, former: bool = False
    ) -> tuple[Outcome, Rows, np.ndarray]:
        """Also returns the rows and the predictions as the core has them."""
        conversion, out = self._plan(rows, scaling, former), out[: rows.length]
        narrow = out if conversion is None and out.dtype == _FLOAT32 else np.empty(out.shape, _FLOAT32)
        if conversion is None:
            outcome = self._device.send(rows, narrow)
            if narrow is not out:
                out[: outcome.done] = narrow[: outcome.done]
            return outcome, rows, narrow
        rows, bases = conversion.apply(rows)
        outcome = self._device.send(rows, narrow)
        if outcome.halt:
            narrow[outcome.done :] = 0
        np.add(narrow / conversion.target_factors, bases, out=out)
        return outcome, rows, narrow

    def _learn(self, rows: Rows, out: np.ndarray, scaling: Scaling) -> Outcome:
        """Learn up to the first row that does not fit, and leave the state as it was before that row."""
        outcome, sent, _ = self._send(rows, out, scaling)
        done, halt, codes = outcome.done, outcome.halt, self._codes
        if (outcome.saturated or halt) and codes.difference_target and codes.saturate_targets:
            limit = 2.0 ** (self._core.raw_bits - 2 + codes.target_exponent)  # nor may a base saturate
            bases = np.abs(sent.x[codes.taps - 1 :, : codes.outputs][:done], dtype=_FLOAT64)
            if (large := ((bases >= 2 * limit) & np.isfinite(out[:done])).any(axis=1)).any():
                done, halt = int(large.argmax()), Halt.TARGET_RANGE
        if halt != Halt.OVERFLOW and done == outcome.done:
            return outcome
        self._device.undo()
        again = self._send(rows.part(0, done), out, scaling)[0] if done else Outcome(0, halt, 0, 0)
        return again._replace(halt=halt)

    def _coarser(self, halt: int, state: State, old: Scaling, row: Rows, index: int) -> Scaling:
        """Formats in which the row that halted fits."""
        formats, robust = self._formats, self._formats.robust
        if halt == Halt.INPUT_RANGE:
            return self._recentred(state, old, row, index)
        size = float(formats.tap_sizes(row.x, old).max()) if self._linear else 0
        if halt == Halt.TAP_RANGE or (halt == Halt.TARGET_RANGE and size > 1):
            bits = max(1, math.frexp(size)[1]) + 1 + robust
            new = old._replace(tap_shift=old.tap_shift + bits, overflows=0)
            finest = formats.weights_exponent(state, new)  # at 16 times that, one tap cannot overflow a sum
            new = new._replace(
                exponent=max(old.exponent, finest, min(finest + 4 * robust, old.exponent + bits))
            )
        elif halt == Halt.OVERFLOW:
            if old.overflows == MAX_OVERFLOWS[robust]:
                raise RowFault(index)
            new = old._replace(exponent=old.exponent + 2, overflows=old.overflows + 1)
        elif robust or row.y is None:
            new = old._replace(exponent=old.exponent + 4, version_1=False)
        else:
            peak = float(np.abs(row.y, dtype=_FLOAT64).max() / formats.units[0])
            new = old._replace(exponent=max(formats.exponent_for(peak), old.exponent + 1), overflows=0)
        if not robust:
            return new
        if not old.hold:
            new = new._replace(
                patience=min(4 * old.patience, LONG_HOLD) if self._age < 16 * SHORT_HOLD else 1
            )
        short = min((SHORT_HOLD + self._settings.taps) * new.patience, LONG_HOLD)
        return new._replace(hold=LONG_HOLD if formats.is_fine_enough(state, new) else short)

    def _finer(self, state: State, old: Scaling) -> Scaling:
        """Units that add to the error go back until they do not, and any others go all the way."""
        formats = self._formats
        for shift in range(0 if formats.is_fine_enough(state, old) else min(old.tap_shift - 1, 16), 0, -1):
            if formats.is_fine_enough(state, new := formats.fresh(state, shift)):
                return new._replace(origin=old.origin, patience=4 * old.patience, hold=LONG_HOLD)
        return formats.fresh(state)._replace(origin=old.origin, patience=old.patience)

    def _recentred(self, state: State, old: Scaling, row: Rows, index: int) -> Scaling:
        formats, near = self._formats, np.array(old.origin)
        reach = 2 ** (self._core.difference_integer + self._core.feature_fraction)
        centre, clear = formats.centred(state.centres, near) if len(state.centres) else (old.origin, reach)
        frozen = row.y is None and not self._settings.levels
        if formats.movable and not (frozen and clear >= reach):
            origin, spare = formats.centred(np.vstack([state.centres, formats.features(row.x)]), near)
            if spare >= 0 and origin != old.origin:
                return old._replace(origin=origin)
        if clear >= reach and (frozen or not self._codes.admit or len(state.centres) >= self._codes.max_size):
            return old._replace(origin=centre, pinned=True)
        raise RowFault(index, f"with the dictionary it spans {formats.span_text}")

    def _move(self, state: State, scaling: Scaling, settle: bool = False) -> None:
        """Load a state in new formats."""
        if settle:
            state = _settled(state, self._horizon - 1)
        codes = self._formats.encode(state, scaling)
        self._device.load(codes)
        self._scaling, self._age = scaling, 0
        if self._settings.linear_slots:
            kept = self._settings.linear_slots if self._codes.replace else None
            self._lost = (state.weights - self._formats.decode(codes, scaling).weights)[:, :kept]

    def _play(self, formers: list[tuple[int, _Former]], rows: Rows, out: np.ndarray) -> None:
        """Overwrite the predictions that are the former filters' to make. The oldest has the last word."""
        current, self._formers = self._device.state(), []
        for start, former in reversed(formers):
            part = rows.part(start, min(start + former.rows, rows.length))
            self._device.load(former.codes)
            made = np.empty_like(out[: part.length])
            done, halt, _, _ = self._send(part, made, former.scaling, former=True)[0]
            out[start : start + done] = made[:done]
            if not halt and done < former.rows:
                self._formers.insert(0, _Former(former.scaling, self._device.state(), former.rows - done))
        self._device.load(current)

    def _predict(self, rows: Rows, out: np.ndarray, scaling: Scaling) -> int:
        gaps, step = 0, rows.length or 1
        if step > 16 and (self._plan(rows, scaling) or out.dtype != _FLOAT32):
            step = CONVERTED_VALUES // max(self._codes.channels, self._settings.channels) + 1
        for start in range(0, rows.length, step):
            part = rows if step >= rows.length else rows.part(start, min(start + step, rows.length))
            outcome, _, narrow = self._send(part, out[start:], scaling)
            self.saturated += outcome.saturated
            if outcome.skipped:
                made = out[start : start + part.length].copy()
                gaps += int((narrow[:, 0].view(np.uint32) == SKIPPED).sum())
                self._predict_unfit(part, made, narrow, scaling, start)
                out[start : start + part.length] = made
        return gaps

    def _predict_unfit(
        self, rows: Rows, out: np.ndarray, narrow: np.ndarray, scaling: Scaling, first: int
    ) -> None:
        """Redo the rows that did not fit. Their units grow in fixed steps, so that none affects another."""
        formats, older, places = self._formats, self._settings.taps - 1, np.arange(rows.length)
        reasons = np.where(np.isnan(narrow), narrow.view(np.uint32) - SKIPPED, 0)
        if not reasons.any():
            return
        codes, state = self._device.state(), _settled(self._state(scaling), 0)
        try:
            for _ in range(FROZEN_STEPS):
                places, reasons = places[unfit := reasons.any(axis=1)], reasons[unfit]
                if not len(places):
                    return
                if (far := places[(reasons == Halt.INPUT_RANGE).any(axis=1)]).size:
                    scaling = self._recentred(
                        state, scaling, rows.part(far[0], far[0] + 1), first + int(far[0])
                    )
                else:
                    step = FROZEN_STEP if self._settings.linear_slots else 2
                    scaling = scaling._replace(
                        tap_shift=scaling.tap_shift + step * self._linear, version_1=False
                    )
                    least = scaling.exponent + step * bool(
                        formats.robust or (reasons != Halt.TAP_RANGE)[reasons > 0].any()
                    )
                    scaling = scaling._replace(exponent=max(least, formats.weights_exponent(state, scaling)))
                self._device.load(formats.encode(state, scaling))
                samples = np.unique(places[:, None] + np.arange(older + 1))
                made = np.empty((len(samples) - older, out.shape[1]), out.dtype)
                narrow = self._send(Rows(rows.x[samples], None, len(made)), made, scaling)[2]
                at = np.searchsorted(samples, places)
                out[places] = np.where(reasons > 0, made[at], out[places])
                reasons = np.where(
                    (reasons > 0) & np.isnan(narrow[at]), narrow[at].view(np.uint32) - SKIPPED, 0
                )
            raise RowFault(
                first + int(places[0]), "it is too far from the level at which the model was trained"
            )
        finally:
            self._device.load(codes)

    def _state(self, scaling: Scaling | None = None) -> State:
        scaling = scaling or self._scaling or Scaling((0.0,) * len(self._settings.positions), -1000)
        state = self._formats.decode(self._device.state(), scaling)
        if self._lost is not None:
            state.weights[:, : self._lost.shape[1]] += self._lost
        return state

    def _signature(self) -> list[int]:
        """What a saved scaling depends on."""
        core = self._core
        formats = (core.feature_bits, core.feature_fraction, core.target_bits, core.weight_bits)
        return [*formats, core.weight_fraction, self._settings.weight_delay]

    def state(self) -> State:
        if self._scaling is None:
            return self._formats.checked(empty_state(self._formats.codes))
        extras = {"core": self._signature(), "echoes": len(self._formers), "age": self._age}
        extras |= _flat(self._scaling, "") | {
            k: v for k, v in [("tail", self._tail), ("lost", self._lost)] if v is not None
        }
        for number, former in enumerate(self._formers):
            values = {name: getattr(former.codes, name) for name in _CODES} | {"rows": former.rows}
            extras |= _flat(former.scaling, prefix := f"echo{number}.") | {
                prefix + k: v for k, v in values.items()
            }
        return replace(self._state(), extras=extras)

    def load(self, state: State) -> None:
        formats, extras, state = self._formats, state.extras, self._formats.checked(state)
        self._scaling, self._formers, self._age, self._tail, self._lost = None, [], 0, None, None
        if list(extras.get("core", ())) == self._signature():
            lost, weights = extras.get("lost"), state.weights.astype(_FLOAT64)
            if lost is not None:
                weights[:, : lost.shape[1]] -= lost
            self._move(replace(state, weights=weights), _unflat(extras, ""))
            self._age, self._tail, self._lost = int(extras.get("age", 0)), extras.get("tail"), lost
            for prefix in (f"echo{number}." for number in range(extras["echoes"])):
                codes = State(**{name: extras[prefix + name] for name in _CODES if prefix + name in extras})
                self._formers.append(
                    _Former(_unflat(extras, prefix), formats.checked(codes), extras[prefix + "rows"])
                )
        elif formats.robust or len(state.centres) or state.weights.any():
            self._move(state, formats.fresh(state), settle=self._linear)

    def in_codes(self, dtype: np.dtype, series: bool) -> tuple[CoreSettings, State, Conversion | None]:
        """For a core that learns with no host: its settings and state, and what its data need first."""
        if self._scaling is None:
            raise ValueError("this filter has no scaling yet; let it learn first")
        codes, conversion = self._formats.registers(self._scaling, dtype, series, frozen=False)
        return codes, self._device.state(), conversion

    def mark(self) -> None:
        self._device.mark()
        self._marked = self._scaling, self._formers, self._age, self._tail, self._lost, self.saturated

    def rollback(self) -> None:
        self._device.rollback()
        self._scaling, self._formers, self._age, self._tail, self._lost, self.saturated = self._marked


def _settled(state: State, unseen: int) -> State:
    """With the pending updates applied, but for the newest, whose targets are not observed yet."""
    zeros: dict[str, Any] = {
        name: 0 * getattr(state, name) for name in ("slot_values", "errors", "gains", "steps")
    }
    return replace(
        state, weights=state.weights + state.steps[unseen:].T @ state.slot_values[unseen:], **zeros
    )


def _flat(scaling: Scaling, prefix: str) -> dict[str, Any]:
    values = scaling._asdict() | {"origin": np.array(scaling.origin)}
    return {prefix + name: value for name, value in values.items()}


def _unflat(extras: dict[str, Any], prefix: str) -> Scaling:
    numbers: dict[str, Any] = {
        name: int(extras[prefix + name]) for name in Scaling._fields[1:] if prefix + name in extras
    }
    return Scaling(tuple(np.asarray(extras[prefix + "origin"], float).tolist()), **numbers)
