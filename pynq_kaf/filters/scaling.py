"""The map from the user's units into a core's number formats."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..cores.filter import FilterCore
from ..errors import RangeError
from .engine import CoreSettings, FloatSettings, Rows, State

EXPONENTS = range(-100, 81)  # that the core's float32 converters take
FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Scaling:
    """Feature j's code counts from `origin[j]`, and a target's code counts in units of `2 ** exponent`."""

    origin: tuple[float, ...]
    exponent: int
    overflows: int = 0  # times that the unit has grown for the weights' sake since it last did for a target
    pinned: bool = False  # the dictionary is final and clear of the range's ends, so inputs may saturate


@dataclass(frozen=True)
class Conversion:
    """The host's part, for data that the core cannot take as it is: `(value - offset) * factor`."""

    input_offset: np.ndarray | float
    input_factor: np.ndarray | float
    target_offset: float
    target_factor: float
    one_signal: bool = False  # inputs and targets are converted alike

    def apply(self, rows: Rows) -> Rows:
        if rows.y is not None and self.one_signal and 0 < rows.horizon <= rows.length:
            signal = np.concatenate([rows.x, rows.y[-rows.horizon :]])
            signal = _narrow(signal, self.input_offset, self.input_factor)
            return Rows(signal[: len(rows.x)], signal[-rows.length :], rows.length, rows.horizon)
        x = _narrow(rows.x, self.input_offset, self.input_factor)
        y = None if rows.y is None else _narrow(rows.y, self.target_offset, self.target_factor)
        return Rows(x, y, rows.length)

    def undo(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.astype(np.float64) / self.target_factor + self.target_offset


class _Converter(NamedTuple):
    """One of the core's two float32 converters: `(value - offset) * 2 ** -exponent`."""

    exponent: int
    offset: float

    @property
    def offset_code(self) -> int:
        return round(_ldexp(self.offset, -self.exponent))

    def suits(self, core: FilterCore) -> bool:
        return self.exponent in EXPONENTS and abs(self.offset) < 2.0 ** (core.raw_bits - 2 + self.exponent)


def _narrow(values: np.ndarray, offset: np.ndarray | float, factor: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        wide = np.subtract(values, offset, dtype=np.float64)
        wide *= factor
    # A finite value too large for float32 is out of range, and must not pass for a gap.
    return np.clip(wide, -FLOAT32_MAX, FLOAT32_MAX, out=wide, where=np.isfinite(values)).astype(np.float32)


class Formats:
    """Converts one model's settings and state to a core's codes, and back."""

    def __init__(self, settings: FloatSettings, core: FilterCore, tapped: bool) -> None:
        self.settings, self.core, self.tapped = settings, core, tapped
        self.robust = settings.schedule.replace  # with preprocessing, an outlier is clipped and not followed
        features = settings.schedule.features
        self.offset = np.array(settings.input_offset or [0.0] * features)
        self.scale = np.array(settings.input_scale or [1.0] * features)
        self.gain, self._exponent, gamma = core.input_format(settings.gamma, float(self.scale[0]))
        self.feature_limit = 2 ** (core.feature_bits - 1) - 1
        self.kernel_reach = 2 ** (core.difference_integer + core.feature_fraction)
        self._codes = {"gamma": gamma, **_parameter_codes(settings, core)}

    def features(self, row: np.ndarray) -> np.ndarray:
        """A row's inputs as the dictionary holds them."""
        return (row - self.offset) * self.scale

    def scaling_for(self, state: State) -> Scaling:
        """For a model that was learned in floating point, or on a core with other formats."""
        origin = (0.0,) * len(self.scale)
        if not self.robust:
            origin, spare = self.centred(state.centres, np.full(len(origin), state.centres[0, 0]))
            if spare < 0:
                raise RangeError(f"the dictionary spans {self.span_text}; use backend='cpu' for this model")
        elif not self.settings.schedule.difference_inputs:
            origin = (float(np.median(state.centres)),) * len(origin)
        weight_room = 2.0 ** (self.core.weight_bits - self.core.weight_fraction - self.core.target_bits)
        targets = self.settings.clip / 2 if self.robust else state.peak / 2
        largest = np.abs(
            np.concatenate([state.weights / weight_room, state.steps / 2, state.errors / 8])
        ).max()
        return Scaling(origin, self.exponent_for(max(targets, float(largest))))

    @property
    def span_text(self) -> str:
        span = 2 * self.feature_limit / self.gain
        return f"more than the {span:.3g} that the core's inputs cover at gamma={self.settings.gamma:g}"

    def exponent_for(self, peak: float) -> int:
        """The unit at which `peak` is an eighth to a quarter of the targets' range."""
        return (math.frexp(peak)[1] if peak else -1000) + 3 - self.core.target_bits

    def centred(self, points: np.ndarray, near: np.ndarray) -> tuple[tuple[float, ...], float]:
        """The origin that centres `points`, and the codes to spare at each end of the range.

        It is a whole number of codes from `near`, so that stored centres move exactly. Taps must share one
        origin, and other features do so where it costs little, since the core then takes them as they are.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            codes = (points - near) * self.gain
            low, high = codes.min(axis=0), codes.max(axis=0)
            extra = high.max() - low.min() - (high - low).max()
            if self.tapped or (not np.ptp(near) and extra < self.feature_limit / 2):
                low, high = low.min(), high.max()
            origin = near + np.round((low + high) / 2) / self.gain
            return tuple(origin.tolist()), float(self.feature_limit - np.max(high - low) / 2 - 2)

    def registers(self, scaling: Scaling, rows: Rows) -> tuple[CoreSettings, Conversion | None]:
        """The core's settings for rows of this kind, and the conversion that they need first, if any."""
        settings, core = self.settings, self.core
        zero = self.offset + np.array(scaling.origin) / self.scale
        inputs = _Converter(self._exponent, float(zero[0]))
        targets = _Converter(scaling.exponent, settings.target_offset)
        conversion = None
        alike = not (np.ptp(zero) or np.ptp(self.scale))
        if rows.x.dtype == np.float64 or not (alike and inputs.suits(core) and targets.suits(core)):
            conversion, targets = self._conversion(rows, zero, inputs, targets)
            inputs = _Converter(0, 0.0)
        codes = CoreSettings(
            schedule=settings.schedule,
            input_exponent=inputs.exponent,
            input_offset=inputs.offset_code,
            target_exponent=targets.exponent,
            target_offset=targets.offset_code,
            clip=round(min(_ldexp(settings.clip, -scaling.exponent), 2 ** (core.error_bits - 1) - 1)),
            saturate_inputs=self.robust or scaling.pinned,
            saturate_targets=self.robust and rows.y is not None,
            **self._codes,
        )
        return codes, conversion

    def _conversion(
        self, rows: Rows, zero: np.ndarray, inputs: _Converter, targets: _Converter
    ) -> tuple[Conversion, _Converter]:
        """Centre and scale on the host. Also returns what is left for the core to do to the targets."""
        factor, unit = _ldexp(1.0, -inputs.exponent), _ldexp(1.0, -targets.exponent)
        if rows.x.ndim == 2:
            factors = self.scale / self.scale[0] * factor
            return Conversion(zero, factors, targets.offset, unit), _Converter(0, 0.0)
        relative = self.settings.schedule.difference_target
        rest = _Converter(
            targets.exponent - inputs.exponent, 0.0 if relative else (targets.offset - inputs.offset) * factor
        )
        if (rows.horizon or relative) and rest.suits(self.core):
            return Conversion(inputs.offset, factor, inputs.offset, factor, one_signal=True), rest
        if relative:
            raise RangeError(f"gamma is {self.settings.gamma:g}, far from the data's scale; leave it out")
        return Conversion(inputs.offset, factor, targets.offset, unit), _Converter(0, 0.0)

    def _units(self, scaling: Scaling) -> dict[str, float]:
        core, unit = self.core, _ldexp(1.0, scaling.exponent)
        step = unit * 2.0**-core.step_fraction
        kernel = 2.0**-core.kernel_fraction
        return {
            "weights": unit * 2.0**-core.accumulator_fraction,
            "kernels": kernel,
            "errors": unit,
            "gains": 2.0**-core.gain_fraction,
            "steps": step,
        }

    def decode(self, codes: State, scaling: Scaling) -> State:
        values = {name: getattr(codes, name) * unit for name, unit in self._units(scaling).items()}
        peak = _ldexp(1.0, scaling.exponent + self.core.target_bits - 2)
        return replace(codes, centres=codes.centres / self.gain + scaling.origin, peak=peak, **values)

    def encode(self, state: State, scaling: Scaling) -> State:
        values: dict[str, Any] = {
            name: _round(getattr(state, name) / unit) for name, unit in self._units(scaling).items()
        }
        values["gains"] = np.minimum(values["gains"], 2**self.core.gain_bits - 1)
        centres = np.clip(
            (state.centres - scaling.origin) * self.gain, ~self.feature_limit, self.feature_limit
        )
        return replace(state, centres=_round(centres), peak=0.0, **values)


def check_parameter(name: str, value: float, core: FilterCore) -> None:
    """Refuse an eta, eps or mu0 that its register cannot hold."""
    low, high = core.parameter_range(name)
    if not low <= value <= high:
        raise ValueError(
            f"{name} is {value:g}, but the core's number format takes {low:.3g} to {high:g}; "
            "change it, or use backend='cpu'"
        )


def _parameter_codes(settings: FloatSettings, core: FilterCore) -> dict[str, int]:
    values = {name: getattr(settings, name) for name in ("eta", "eps", "mu0")}
    for name, value in values.items():
        check_parameter(name, value, core)
    return {name: core.parameter_code(name, value) for name, value in values.items()}


def _round(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5).astype(np.int64)


def _ldexp(value: float, exponent: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.ldexp(value, exponent))
