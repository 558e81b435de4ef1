"""The map from the user's units into a core's number formats, and the rules by which it moves."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...cores.filter_base import FilterBase
from ...cores.filter_phase import FREQUENCY_BITS, FREQUENCY_SHIFT, PHASE_BITS, TURNED_SHIFT
from ...cores.filter_registers import SHIFT_BITS
from ...cores.filter_settings import CoreSettings
from ...cores.filter_state import empty_state
from ...errors import RangeError
from .conversion import Conversion
from .protocol import FilterSettings, Rows, State

EXPONENTS = range(-100, 81)  # that the core's float32 converters take
MOST_SHIFT = 2**SHIFT_BITS - 1
LEAST_GAIN = 2.0**-8  # of a linear filter, whose taps are made smaller until its gain's code has this much
_PHASE_UNIT = math.tau / 2**PHASE_BITS
_SAME = ("channels", "outputs", "taps", "positions", "levels", "dictionary_delay", "weight_delay", "guard")
_SAME_FLAGS = ("linear_differences", "kernel_differences", "difference_target", "terms")


class Scaling(NamedTuple):
    """Feature j's code counts from `origin[j]`, and a target's code counts in units of `2 ** exponent`."""

    origin: tuple[float, ...]
    exponent: int
    overflows: int = 0  # times that the unit has grown for the weights' sake since it last did for a sample
    pinned: bool = False  # the dictionary is final and clear of the range's ends, so features may saturate
    tap_shift: int = 0  # bits of the linear taps that have been given up for range
    hold: int = 0  # rows until finer units are tried; 0 is never
    patience: int = 1  # multiplies the hold, and grows while finer units keep failing
    version_1: bool = False  # converts samples as the filters in model files of that format did


class Formats:
    """Converts one filter's settings and state to a core's codes, and back."""

    def __init__(self, s: FilterSettings, core: FilterBase) -> None:
        self.settings, self.core, self.robust = s, core, bool(s.spreads)
        self.only_taps, self.turns = not (s.positions or s.bias), bool(s.levels and s.outputs == 2)
        self.movable = bool(s.positions) and not (s.linear_taps or s.kernel_differences or self.turns)
        self.feature_limit = 2 ** (core.feature_bits - 1) - 1
        self.offsets = np.array(s.offsets or [0.0] * s.channels)
        self.target_offsets = np.array((not s.difference_target and s.target_offsets) or [0.0] * s.outputs)

        # The core has one scale for each part, so the host brings all channels to that of the first in use.
        self.seen, self.ones = np.array(s.positions, int) % s.channels, np.ones(s.channels)
        first, self.linear = self.seen[0] if s.positions else 0, np.array(s.linear_scales or self.ones)
        self.scales = np.array(s.kernel_scales or self.ones)
        unseen = ~np.isin(range(s.channels), self.seen)
        self.scales[unseen] = self.linear[unseen] / self.linear[first] * self.scales[first]
        self.ratios = self.scales / self.scales[first]
        self.gain, self.kernel_exponent, gamma = core.input_format(s.gamma, float(self.scales[first]))
        self.codes = _fixed_codes(s, core, gamma)

        # A textbook linear filter works at any scale. Its taps start as large as its gain allows, and their
        # range is cut short, which keeps the norm of a long row from swamping that gain.
        free = self.only_taps and not self.robust
        self.cut = (s.linear_taps.bit_length() - 1) // 2 if free else 0
        start = 1.0
        if self.only_taps and (free or s.method == "lms"):
            start = math.sqrt(s.eta / LEAST_GAIN / (1 if s.method == "lms" else max(2 * s.eps, 1e-200))) / 1.5
        wanted = (start if free else min(start, 1)) * float((self.linear / self.ratios).min())
        self.tap_exponent = -core.tap_fraction - round(math.log2(wanted))
        if s.positions:
            self.tap_exponent = max(
                self.tap_exponent, self.kernel_exponent - MOST_SHIFT + TURNED_SHIFT * self.turns
            )

        # Levels are a power of two in codes, and an output far smaller than the other gets a finer unit.
        self.level_mantissa, self.level_exponent = math.frexp(s.level_unit) if s.levels else (0.5, 0)
        shares = np.array(s.spreads) / max(s.spreads) if self.robust and not s.levels else np.ones(s.outputs)
        self.units = np.where(shares < 0.25, shares, 1) * 2 * self.level_mantissa
        unlike = np.ptp(self.ratios.reshape(-1, 2), axis=1) if self.turns else 0
        if np.any(unlike) or (
            self.turns and np.ptp((self.offsets * self.ratios).reshape(-1, 2), axis=0).any()
        ):
            raise ValueError(
                "a core's phase loop needs one scale and offset for all samples; use backend='cpu'"
            )
        if s.levels and (s.difference_target or (self.target_offsets.any() and not s.bias)):
            raise ValueError(
                "a core's slicer needs targets with no offset; use preprocess=None or backend='cpu'"
            )

    def exponent_for(self, peak: float) -> int:
        """The unit at which `peak`, in `units`, is an eighth to a quarter of the targets' range."""
        exponent = (math.frexp(peak)[1] if peak else -1000) + 3 - self.core.target_bits
        top = self.level_exponent + self.settings.levels.bit_length() + 1 - self.core.target_bits
        return max(exponent, top) if self.settings.levels else exponent

    def first(self, rows: Rows) -> Scaling | None:
        """A textbook filter's scaling, from its first row. None if there are only gaps."""
        s = self.settings
        span = s.taps if s.channels > 1 else 1
        usable = np.convolve(~np.isfinite(rows.x).all(axis=1), np.ones(span), "valid") == 0
        targets = np.zeros((1, 1)) if rows.y is None else rows.y[np.isfinite(rows.y).all(axis=1)]
        if not (usable.any() and len(targets)):
            return None
        window = np.resize(rows.x[usable.argmax() :][:span], (s.taps, s.channels)).astype(np.float64)
        origin = (0.0,) * len(s.positions)
        if self.movable:
            origin, _ = self.centred(features := self.features(window), np.full(len(origin), features[0, 0]))
        peaks = np.abs([*targets[0].tolist(), *window[-1] * bool(rows.horizon)])
        return Scaling(origin, self.exponent_for(float(peaks.max() / self.units[0])))

    def fresh(self, state: State, tap_shift: int = 0) -> Scaling:
        """The finest units that hold a state from floating point, or from a core with other formats."""
        s, origin = self.settings, (0.0,) * len(self.settings.positions)
        if len(state.centres) and not self.robust:
            origin, spare = self.centred(
                state.centres, np.full(len(origin), state.centres[0, 0] * self.movable)
            )
            if spare < 0:
                raise RangeError(f"the dictionary spans {self.span_text}; use backend='cpu' for this model")
        elif len(state.centres) and self.movable and s.replace:
            origin = (float(np.median(state.centres)),) * len(origin)
        # The bits far below the noise serve better as headroom.
        peaks = (
            np.maximum(2 * np.array(s.spreads), 32 * np.array(s.noises or 0))
            if self.robust
            else state.peak / 2
        )
        pending = np.abs(np.vstack([state.steps / 2, state.errors / 8, np.broadcast_to(peaks, s.outputs)]))
        scaling = Scaling(origin, self.exponent_for(float((pending / self.units).max())), tap_shift=tap_shift)
        return scaling._replace(exponent=max(scaling.exponent, self.weights_exponent(state, scaling)))

    def weights_exponent(self, state: State, scaling: Scaling) -> int:
        """The finest unit at which the weights can still double, or with no linear part quadruple."""
        core = self.core
        room = core.weight_bits - core.weight_fraction - core.target_bits + bool(self.settings.linear_slots)
        weights = self._to_core(state.weights, scaling._replace(exponent=0))
        return self.exponent_for(float(np.abs(weights).max(initial=0)) / 2**room)

    def is_fine_enough(self, state: State, scaling: Scaling) -> bool:
        """Whether rounding adds less than 1/64 to the error's power."""
        s, units = self.settings, _ldexp(self.units, scaling.exponent)
        taps = self._to_core(state.weights, scaling)[:, : s.linear_taps] / 2**self.core.tap_fraction
        return bool((8 * units * np.sqrt(0.5 + (taps**2).sum(axis=1) / 12) < (s.noises or 0)).all())

    def features(self, window: np.ndarray) -> np.ndarray:
        """One row's levels as the dictionary holds them."""
        return ((window[::-1] - self.offsets) * self.scales).reshape(1, -1)[:, list(self.settings.positions)]

    def tap_sizes(self, x: np.ndarray, scaling: Scaling) -> np.ndarray:
        """For each sample that can be a linear tap, the share of the range that it takes. 0 for a gap."""
        with np.errstate(all="ignore"):
            x = np.where(np.isfinite(x), x.astype(np.float64), np.nan)
            sizes = np.abs(np.diff(x, axis=0) if self.settings.linear_differences else x - self.offsets)
            sizes *= _ldexp(
                self.ratios, 1 + self.cut - self.core.tap_bits - self.tap_exponent - scaling.tap_shift
            )
        return np.nan_to_num(np.fmax.reduce(sizes, axis=1))

    @property
    def span_text(self) -> str:
        span = 2 * self.feature_limit / self.gain
        return f"more than the {span:.3g} that the core's inputs cover at gamma={self.settings.gamma:g}"

    def centred(self, points: np.ndarray, near: np.ndarray) -> tuple[tuple[float, ...], float]:
        """The origin that centres `points`, and the codes to spare at each end of the range.

        It is a whole number of codes from `near`, so that stored centres move exactly. One channel's taps
        share an origin, and others do so where it costs little, since the core then takes them as they are.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            codes = (points - near) * self.gain
            low, high = codes.min(axis=0), codes.max(axis=0)
            if not self.movable:
                low, high = -np.abs(codes).max(), np.abs(codes).max()
            extra = high.max() - low.min() - (high - low).max()
            if self.settings.channels == 1 or (not np.ptp(near) and extra < self.feature_limit / 2):
                low, high = low.min(), high.max()
            origin = near + np.round((low + high) / 2) / self.gain
            return tuple(origin.tolist()), float(self.feature_limit - np.max(high - low) / 2 - 2)

    def _input_format(self, scaling: Scaling) -> tuple[int, int]:
        """The exponent of a raw sample, and the bits that a linear tap drops from it."""
        s, taps = self.settings, self.tap_exponent + scaling.tap_shift
        if not s.linear_taps:
            return self.kernel_exponent, 0
        exponent = min(taps - TURNED_SHIFT * self.turns, self.kernel_exponent if s.positions else taps)
        return max(exponent, taps - MOST_SHIFT), min(taps - exponent, MOST_SHIFT)

    def _slot_factors(self, scaling: Scaling, slots: int) -> np.ndarray:
        """A slot's value in the core, over its value in the filter."""
        s, exponent = self.settings, self.tap_exponent + scaling.tap_shift + self.core.tap_fraction
        taps = np.resize(_ldexp(self.ratios / self.linear, -exponent), s.linear_taps)
        return np.r_[taps, [0.5 / s.bias] if s.bias else [], np.ones(slots - s.linear_slots)]

    def registers(
        self, scaling: Scaling, dtype: np.dtype, series: bool, frozen: bool
    ) -> tuple[CoreSettings, Conversion | None]:
        """The core's settings for rows of this kind, and the conversion that they need first, if any."""
        s, core = self.settings, self.core
        (exponent, linear_shift), unit = self._input_format(scaling), _ldexp(self.units, scaling.exponent)
        sees_levels = (s.positions and not s.kernel_differences) or (
            s.linear_taps and not s.linear_differences
        )
        zeros = self.offsets * bool(sees_levels or scaling.version_1)
        zeros[self.seen] = by_feature = zeros[self.seen] + np.array(scaling.origin) / self.scales[self.seen]
        bases, factors = self.target_offsets * (not s.levels), _ldexp(self.ratios, -exponent)
        inputs, targets = (exponent, zeros), (scaling.exponent, bases)
        changes: dict[str, Any] = {}
        conversion = None
        apart = np.any(zeros[self.seen] != by_feature)
        shared = np.resize(zeros[: 1 + (self.robust and not scaling.version_1)], s.channels)
        alike = (zeros == shared).all() and (self.ratios == 1).all() and (self.units == 1).all() and not apart
        old_rows = scaling.version_1 and s.channels > 1 and s.difference_target
        if dtype == np.float64 or old_rows or not (alike and self._suits(*inputs) and self._suits(*targets)):
            rest = scaling.exponent - exponent, (bases - zeros[0]) * factors[0] * (not s.difference_target)
            as_one = series or s.difference_target if scaling.version_1 else series and not self.robust
            if as_one and s.channels == 1 and not (s.linear_slots or s.levels) and self._suits(*rest):
                conversion, targets = Conversion(zeros, factors, zeros, factors), rest
            else:
                # Taking the differences first keeps their precision, however far the level goes.
                differences = not (sees_levels or self.turns) and s.taps > 1
                conversion = Conversion(
                    zeros * (not self.turns), factors, bases, 1 / unit, s.difference_target, differences
                )
                targets, changes = (0, 0 * bases), {"difference_target": False}
                if differences:
                    changes |= {"taps": s.taps - 1, "linear_differences": False, "kernel_differences": False}
                if apart:
                    places = (s.taps - 1 - np.array(s.positions) // s.channels) * s.channels + self.seen
                    conversion = conversion._replace(
                        offsets=by_feature, factors=factors[self.seen], places=places
                    )
                    changes |= {"channels": len(places), "taps": 1, "positions": tuple(range(len(places)))}
            inputs = 0, zeros * factors * self.turns
        if self.only_taps:
            power = float(self._slot_factors(scaling, s.linear_slots)[0]) ** 2
            changes["eps"] = max(
                1, core.parameter_code("eps", min(s.eps * power, core.parameter_range("eps")[1]))
            )
        if s.method == "lms":
            gain = s.eta / max(power if self.only_taps else 1, 1e-300) * 2**core.gain_fraction
            changes["eta"] = round(min(gain, 2 ** min(core.gain_bits, core.ETA_FRACTION + 1) - 1))
        level_shift = max(0, self.level_exponent - 1 - scaling.exponent) if s.levels else 0
        with np.errstate(over="ignore"):
            clip = min(
                np.max(np.array(s.clips or np.inf) / unit), 2 ** (core.error_bits - 1 - self.robust) - 1
            )
        codes = replace(
            self.codes,
            input_exponent=inputs[0],
            input_offsets=_offset_codes(*inputs),
            target_exponent=targets[0],
            target_offsets=_offset_codes(*targets),
            linear_shift=linear_shift,
            tap_cut=self.cut,
            kernel_shift=max(0, self.kernel_exponent - exponent) if s.positions else 0,
            clip=max(round(clip), bool(s.levels) << level_shift),
            level_shift=level_shift,
            saturate_inputs=self.robust or scaling.pinned,
            saturate_taps=self.turns
            and linear_shift > TURNED_SHIFT,  # the phase loop's range can grow no more
            saturate_targets=self.robust and not frozen,
            **changes,
        )
        return codes, conversion

    def _suits(self, exponent: int, offsets: np.ndarray) -> bool:
        """Whether one of the core's float32 converters can do `(value - offset) * 2 ** -exponent`."""
        return exponent in EXPONENTS and np.abs(offsets).max() < 2.0 ** (self.core.raw_bits - 2 + exponent)

    def _bias_change(self, weights: np.ndarray, scaling: Scaling) -> np.ndarray:
        """The bias makes up for the bits that the taps drop, and for the offsets that a slicer cannot add."""
        s, change = self.settings, np.zeros_like(weights)
        if s.bias:
            dropped = (1 - 2.0 ** -self._input_format(scaling)[1]) / 2 ** (self.core.tap_fraction + 1)
            offsets = self.target_offsets / _ldexp(self.units, scaling.exponent) if s.levels else 0
            change[:, s.linear_taps] = 2 * (dropped * weights[:, : s.linear_taps].sum(axis=1) + offsets)
        return change

    def _to_core(self, weights: np.ndarray, scaling: Scaling) -> np.ndarray:
        """In targets' codes, for the core's own slot values."""
        weights = weights / self._slot_factors(scaling, weights.shape[1])
        weights /= _ldexp(self.units, scaling.exponent)[:, None]
        return weights + self._bias_change(weights, scaling)

    def _units(self, scaling: Scaling, slots: int) -> tuple[dict[str, Any], np.ndarray, float]:
        """Those of the pending updates and of the accumulators. Also half of a weight's last visible bit,
        which turns cutting an accumulator off into rounding it."""
        s, core, unit = self.settings, self.core, _ldexp(self.units, scaling.exponent)
        finer = np.where(np.arange(slots) < s.linear_slots, 2.0**-core.tap_extra, 1)
        pending = {
            "slot_values": self._slot_factors(scaling, slots) * finer / 2**core.kernel_fraction,
            "errors": unit,
            "gains": 2.0**-core.gain_fraction,
            "steps": unit / 2**core.step_fraction,
        }
        half = 2.0 ** (-1 - core.weight_fraction) * bool(s.linear_slots)
        return pending, finer / 2**core.accumulator_fraction, half

    def decode(self, codes: State, scaling: Scaling) -> State:
        slots, unit = codes.weights.shape[1], _ldexp(self.units, scaling.exponent)
        pending, accumulator, half = self._units(scaling, slots)
        weights = codes.weights * accumulator - half
        weights -= self._bias_change(weights, scaling)
        return replace(
            codes,
            centres=codes.centres / self.gain + scaling.origin,
            weights=weights * unit[:, None] * self._slot_factors(scaling, slots),
            peak=float(_ldexp(unit, self.core.target_bits - 2).max()),
            phases=codes.phases * _PHASE_UNIT,
            frequency=codes.frequency * _PHASE_UNIT / 2**FREQUENCY_SHIFT,
            **{name: getattr(codes, name) * value for name, value in pending.items()},
        )

    def encode(self, state: State, scaling: Scaling) -> State:
        pending, accumulator, half = self._units(scaling, state.weights.shape[1])
        values: dict[str, Any] = {name: _round(getattr(state, name) / unit) for name, unit in pending.items()}
        values["gains"] = np.minimum(values["gains"], 2**self.core.gain_bits - 1)
        centres = (state.centres - scaling.origin) * self.gain
        frequency = state.frequency / _PHASE_UNIT * 2**FREQUENCY_SHIFT
        return replace(
            state,
            centres=_round(np.clip(centres, ~self.feature_limit, self.feature_limit)),
            weights=_round((self._to_core(state.weights, scaling) + half) / accumulator),
            peak=0.0,
            phases=_round(state.phases % math.tau / _PHASE_UNIT) % 2**PHASE_BITS,
            frequency=round(min(max(frequency, -(2 ** (FREQUENCY_BITS - 1))), 2 ** (FREQUENCY_BITS - 1) - 1)),
            extras={},
            **values,
        )

    def checked(self, state: State) -> State:
        """With zeros for the arrays that are empty. Refuses a state of another filter, or too large a one."""
        size, room = len(state.centres), self.core.room(self.codes.linear_taps, self.codes.bias)
        if size > room:
            raise ValueError(
                f"the dictionary has {size} entries, and the core has room for {room}; use backend='cpu'"
            )
        arrays = {
            name: a for name, a in vars(empty_state(self.codes, size)).items() if isinstance(a, np.ndarray)
        }
        for name, zeros in arrays.items():
            array = np.asarray(getattr(state, name))
            if array.size and (array.shape != zeros.shape or not np.isfinite(array).all()):
                raise ValueError(
                    f"the state's {name} must be finite and of shape {zeros.shape}, not {array.shape}"
                )
            arrays[name] = array if array.size else zeros
        return replace(state, **arrays)  # type: ignore[arg-type]


def check_parameter(name: str, value: float, core: FilterBase) -> None:
    """Refuse an eta, eps or mu0 that its register cannot hold."""
    low, high = core.parameter_range(name)
    if not low <= value <= high:
        raise ValueError(
            f"{name} is {value:g}, but the core's number format takes {low:.3g} to {high:g}; "
            "change it, or use backend='cpu'"
        )


def _fixed_codes(s: FilterSettings, core: FilterBase, gamma: int) -> CoreSettings:
    """The settings that no scaling changes."""
    if (
        s.method not in ("knlms", "lms")
        or (s.positions and s.kernel != "rbf")
        or not (s.positions or s.linear_slots)
    ):
        raise ValueError("a core runs KNLMS with the Gaussian kernel, LMS and NLMS; use backend='cpu'")
    if not core.can_replace and (s.spreads or s.clips or s.replace or s.linear_slots):
        raise ValueError(
            "the paper's core runs only the textbook KNLMS; use preprocess=None, or a shipped core"
        )
    admit, only_taps = bool(s.positions and s.mu0 and s.max_size != 0), not (s.positions or s.bias)
    wanted = {"eta": s.method != "lms" or not only_taps, "eps": not only_taps, "mu0": admit}
    codes: dict[str, Any] = {name: getattr(s, name) for name in (*_SAME, *_SAME_FLAGS)}
    for name in filter(wanted.get, wanted):
        check_parameter(name, getattr(s, name), core)
        codes[name] = core.parameter_code(name, getattr(s, name))
    room = core.room(s.linear_taps, bool(s.bias))
    settings = CoreSettings(
        **codes,
        linear=bool(s.linear_scales),
        bias=bool(s.bias),
        constant_gain=s.method == "lms",
        max_size=(room if s.max_size is None else s.max_size) if s.positions else 0,
        admit=admit,
        replace=s.replace and admit,
        gamma=gamma,
        clip=1,
    )
    try:
        settings.check(core)
    except ValueError as error:
        raise ValueError(f"on this core, {error}; change it, or use backend='cpu' or a larger core") from None
    return settings


def extras_from_version_1(formats: dict[str, Any], channels: int = 1) -> dict[str, Any]:
    """`State.extras` for the "formats" of a model file of format 1, whose features go channel by channel."""

    def scaling(saved: dict[str, Any], prefix: str) -> dict[str, Any]:
        fields = {**saved, "origin": np.array(saved["origin"], float)[order], "version_1": True}
        return {prefix + name: value for name, value in fields.items()}

    order = np.arange(len(formats["scaling"]["origin"])).reshape(channels, -1).T.ravel()
    extras = {
        "core": list(formats["core"]),
        "echoes": len(formats["echoes"]),
        **scaling(formats["scaling"], ""),
    }
    for number, echo in enumerate(formats["echoes"]):
        old = echo["codes"]
        codes = {
            **old,
            "centres": old["centres"][:, order],
            "weights": old["weights"][None],
            "rows": echo["rows"],
        }
        codes |= {"errors": old["errors"][:, None], "steps": old["steps"][:, None]}
        codes |= {"slot_values": codes.pop("kernels"), "sweep": codes.pop("phase")}
        del codes["matrices"]
        extras |= scaling(echo["scaling"], prefix := f"echo{number}.") | {
            prefix + k: v for k, v in codes.items()
        }
    return extras


def _offset_codes(exponent: int, offsets: np.ndarray) -> tuple[int, int]:
    even, odd = np.resize(_ldexp(offsets, -exponent), 2).tolist()
    return round(even), round(odd)


def _round(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5).astype(np.int64)


def _ldexp(values: np.ndarray, exponent: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.ldexp(values, exponent)
