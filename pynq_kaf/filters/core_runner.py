"""Runs a filter on a core, or on its emulator, and keeps the data within the core's number formats."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..checks import typed
from .engine import CoreSettings, Engine, FloatSettings, Halt, Outcome, Rows, State
from .options import Options
from .runner import RowFault
from .scaling import Conversion, Formats, Scaling

MAX_OVERFLOWS = 2  # each quarters the precision; one more means that the filter has diverged
LOOK_AHEAD = 1024  # rows
CONVERTED_VALUES = 1 << 20  # at once, which bounds the temporary arrays


@dataclass(frozen=True)
class Echo:
    """The model as it was before a target forced a coarser unit. It makes the next predictions, up to the
    one at which that target could first be observed, so that not even their rounding depends on it."""

    scaling: Scaling
    codes: State
    rows: int


class CoreRunner:
    def __init__(
        self,
        settings: FloatSettings,
        options: Options,
        tapped: bool,
        state: State | None,
        saved: dict[str, Any] | None,
    ) -> None:
        self._options = options
        self._formats = formats = Formats(settings, options.core, tapped)
        self._echoes: list[Echo] = []
        self._scaling: Scaling | None = None
        self._plan: tuple[Any, Conversion | None] = (None, None)
        self._zeros = (0.0,) * settings.schedule.features
        nothing = Rows(np.empty((0, len(self._zeros))), None, 0)
        self._engine = _make_engine(formats.registers(Scaling(self._zeros, 0), nothing)[0], options)
        if state is None or not len(state.weights):
            return
        options.check_size(len(state.weights), "the dictionary's size")
        if saved is not None and saved["core"] == self._signature():
            self._scaling = typed(Scaling, saved["scaling"])
            self._echoes = [
                Echo(typed(Scaling, echo["scaling"]), typed(State, echo["codes"]), int(echo["rows"]))
                for echo in saved["echoes"]
            ]
        else:
            self._scaling = formats.scaling_for(state)
        self._engine.load(formats.encode(state, self._scaling))

    @property
    def cycles(self) -> int | None:
        return self._engine.cycles

    def run(self, rows: Rows, out: np.ndarray) -> bool:
        if self._scaling is None and not self._start(rows):
            out[:] = np.nan
            return True
        echoes = [(0, echo) for echo in self._echoes]
        done, gaps = 0, False
        while done < rows.length:
            assert self._scaling is not None
            part = rows.part(done, rows.length)
            part = part.part(0, self._worth_sending(part, out, self._scaling))
            self._engine.mark()
            finished, halt, skipped = self._send(part, out[done:], self._scaling)
            if halt == Halt.OVERFLOW:  # found too late to stop cleanly, so go over the good rows again
                self._engine.rollback()
                if finished:
                    self._send(part.part(0, finished), out[done:], self._scaling)
            done += finished
            gaps |= skipped > 0
            if halt:
                codes = self._engine.save()
                if halt != Halt.INPUT_RANGE and rows.y is not None:
                    echoes.append((done, Echo(self._scaling, codes, self._options.horizon)))
                self._refit(halt, codes, self._scaling, rows.part(done, done + 1), done)
        if echoes:
            self._play(echoes, rows, out)
        return gaps

    def _start(self, rows: Rows) -> bool:
        """Choose the first scaling: from the warm-up's figures if there was one, else from the first row."""
        formats = self._formats
        if formats.robust:
            self._scaling = Scaling(self._zeros, formats.exponent_for(formats.settings.clip / 2))
            return True
        lines = rows.x.reshape(len(rows.x), -1)
        targets = np.zeros(1) if rows.y is None else rows.y
        line, target = (_first_finite(values) for values in (lines, targets[:, None]))
        if line is None or target is None:
            return False
        first = formats.features(line)
        origin, _ = formats.centred(first[None], np.full(len(first), first[0]))
        peak = max(abs(target[0]), abs(line[0]) if rows.horizon else 0)
        self._scaling = Scaling(origin, formats.exponent_for(peak))
        return True

    def _worth_sending(self, rows: Rows, out: np.ndarray, scaling: Scaling) -> int:
        count = rows.length
        if count > LOOK_AHEAD and (self._configure(rows, scaling) or out.dtype != np.float32):
            count = min(count, CONVERTED_VALUES // rows.x[0].size + 1)
        if count <= LOOK_AHEAD or self._formats.robust or rows.y is None:
            return count
        # A core that halts must drain its packet. The unit grows mostly at the start, so look for that.
        limit = np.ldexp(1.0, scaling.exponent + self._options.core.target_bits - 1)
        large = np.flatnonzero(np.abs(rows.y[:LOOK_AHEAD], dtype=np.float64) >= limit)
        return int(large[0]) + 1 if len(large) else count

    def _configure(self, rows: Rows, scaling: Scaling, echo: bool = False) -> Conversion | None:
        kind = (scaling, echo, rows.x.dtype, rows.x.ndim, rows.horizon, rows.y is None)
        if kind != self._plan[0]:
            codes, conversion = self._formats.registers(scaling, rows)
            if echo:  # what it learns is never used, and must not stop it
                codes = replace(codes, saturate_inputs=True, saturate_targets=True, clip=1)
            self._engine.configure(codes)
            self._plan = (kind, conversion)
        return self._plan[1]

    def _send(self, rows: Rows, out: np.ndarray, scaling: Scaling, echo: bool = False) -> Outcome:
        conversion = self._configure(rows, scaling, echo)
        if conversion is None and out.dtype == np.float32:
            return self._engine.run(rows, out[: rows.length])
        narrow = np.empty(rows.length, np.float32)
        outcome = self._engine.run(rows if conversion is None else conversion.apply(rows), narrow)
        narrow = narrow[: outcome.done]
        out[: outcome.done] = narrow if conversion is None else conversion.undo(narrow)
        return outcome

    def _refit(self, halt: Halt, codes: State, old: Scaling, row: Rows, index: int) -> None:
        """Move the formats so that the row that halted fits, or raise."""
        formats = self._formats
        state = formats.decode(codes, old)
        if halt == Halt.INPUT_RANGE:
            new = self._recentred(state, old, row, index)
        elif halt == Halt.OVERFLOW:
            if old.overflows == MAX_OVERFLOWS:
                raise RowFault(index)
            new = replace(old, exponent=old.exponent + 2, overflows=old.overflows + 1)
        elif row.y is None:
            raise RowFault(index, "it is too far from the level at which the model was trained")
        else:
            exponent = max(formats.exponent_for(abs(float(row.y[0]))), old.exponent + 1)
            new = replace(old, exponent=exponent, overflows=0)
        self._engine.load(formats.encode(state, new))
        self._scaling = new

    def _recentred(self, state: State, old: Scaling, row: Rows, index: int) -> Scaling:
        formats, near = self._formats, np.array(old.origin)
        features = formats.features(row.x[0] if row.x.ndim == 2 else row.x[::-1])
        origin, spare = formats.centred(np.vstack([state.centres, features]), near)
        if spare >= 0 and origin != old.origin:
            return replace(old, origin=origin)
        if row.y is None or len(state.centres) == formats.settings.schedule.max_size:
            origin, spare = formats.centred(state.centres, near)
            if spare >= formats.kernel_reach:
                return replace(old, origin=origin, pinned=True)
        raise RowFault(index, f"with the dictionary it spans {formats.span_text}")

    def _play(self, echoes: list[tuple[int, Echo]], rows: Rows, out: np.ndarray) -> None:
        """Overwrite the predictions that are the echoes' to make. The oldest has the last word."""
        current, self._echoes = self._engine.save(), []
        for start, echo in reversed(echoes):
            part = rows.part(start, min(start + echo.rows, rows.length))
            self._engine.load(echo.codes)
            halt = self._send(part, out[start:], echo.scaling, echo=True).halt
            if not halt and part.length < echo.rows:
                self._echoes.insert(0, Echo(echo.scaling, self._engine.save(), echo.rows - part.length))
        self._engine.load(current)

    def state(self) -> State:
        return self._formats.decode(self._engine.save(), self._scaling or Scaling(self._zeros, 0))

    def formats(self) -> dict[str, Any] | None:
        if self._scaling is None:
            return None
        echoes = [asdict(echo) for echo in self._echoes]
        return {"core": self._signature(), "scaling": asdict(self._scaling), "echoes": echoes}

    def _signature(self) -> list[int]:
        """What a saved scaling depends on."""
        core = self._options.core
        formats = (core.feature_bits, core.feature_fraction, core.target_bits, core.weight_bits)
        return [*formats, core.weight_fraction, self._options.delays.weights]

    def mark(self) -> None:
        self._marked = self._scaling, self._echoes, self._engine.save()

    def rollback(self) -> None:
        self._scaling, self._echoes, codes = self._marked
        self._engine.load(codes)


def _make_engine(settings: CoreSettings, options: Options) -> Engine:
    if options.backend == "emulator":
        from .emulator import EmulatorEngine

        return EmulatorEngine(settings, options.core)
    from .hardware import HardwareEngine

    return HardwareEngine(settings, options.core, options.backend)


def _first_finite(lines: np.ndarray) -> np.ndarray | None:
    if not np.isfinite(lines[0]).all():
        lines = lines[np.isfinite(lines).all(axis=1)]
    return lines[0].astype(np.float64) if len(lines) else None
