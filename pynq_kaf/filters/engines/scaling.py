"""The rules by which a filter's scaling on a core is chosen and moves. They see the state and one row."""

import math

import numpy as np

from ...cores.filter_stream import Halt
from ...errors import RangeError
from .formats import Formats, Scaling, power
from .protocol import RowFault, Rows, State

MAX_OVERFLOWS = 2, 8  # without and with preprocessing. Each quarters the precision; one more is divergence
SHORT_HOLD, LONG_HOLD = 64, 1 << 17  # rows for which coarse units stay: if they add to the error, and if not
SPARE_BITS = 2  # more range that a halt takes if it costs nothing, since tails that are heavy halt again
SOON = 1024  # rows within which a halt shows that finer units came back too early


class Rescaler(Formats):
    @property
    def movable(self) -> bool:
        """Whether the kernel has the core's input offset to itself."""
        s = self.settings
        return bool(s.positions) and not (s.linear_taps or s.kernel_differences or self.turns)

    def first(self, rows: Rows) -> Scaling | None:
        """A textbook filter's scaling, from its first row. None if there are only gaps."""
        s, head = self.settings, rows.part(0, 1)
        window, y = head.x, head.y
        if not (np.isfinite(window).all() and (y is None or np.isfinite(y).all())):
            span = s.taps if s.channels > 1 else 1
            usable = np.convolve(~np.isfinite(rows.x).all(axis=1), np.ones(span), "valid") == 0
            window = rows.x[usable.argmax() :][:span]
            y = None if rows.y is None else rows.y[np.isfinite(rows.y).all(axis=1)]
            if not usable.any() or (y is not None and not len(y)):
                return None
        window = window[:1].repeat(s.taps, axis=0) if s.channels == 1 else window
        origin = (0.0,) * len(s.positions)
        if self.movable:
            features = self._features(window)
            origin, _ = self._centred(features, np.full(len(origin), features[0, 0]))
        peaks = [*([0] if y is None else y[0].tolist()), *window[-1].tolist() * bool(rows.horizon)]
        return Scaling(origin, self._exponent_for(max(map(abs, peaks)) / self.shares[0]))

    def fresh(self, state: State, tap_shift: int = 0) -> Scaling:
        """The finest units that hold a state from floating point, or from a core with other formats."""
        s, origin, centres = self.settings, (0.0,) * len(self.settings.positions), state.centres
        if len(centres) and not self.robust:
            origin, spare = self._centred(centres, np.full(len(origin), centres[0, 0] * self.movable))
            if spare < 0:
                raise RangeError(f"the dictionary spans {self._span}; use backend='cpu' for this model")
        elif len(centres) and self.movable and s.replace:
            origin = (float(np.median(centres)),) * len(origin)
        peaks = 2 * np.array(s.spreads or [state.peak / 4] * s.outputs)
        if s.noises:  # the bits far below the noise serve better as headroom
            peaks = np.maximum(peaks / 2, 32 * np.array(s.noises))
        largest = (np.abs(np.vstack([state.steps / 2, state.errors / 8, peaks])) / self.shares).max()
        scaling = Scaling(origin, self._exponent_for(largest), tap_shift=tap_shift)
        return scaling._replace(exponent=max(scaling.exponent, self._weights_exponent(state, scaling)))

    def coarser(self, halt: int, state: State, old: Scaling, row: Rows, age: int) -> Scaling:
        """For the row that halted, `age` rows after the last move. Raises `RowFault` for row 0."""
        if halt == Halt.INPUT_RANGE:
            return self.recentred(state, old, row)
        size = self.tap_sizes(row.x, old).max() if self.settings.linear_taps else 0
        if halt == Halt.TAP_RANGE or (halt == Halt.TARGET_RANGE and size > 1):
            bits = max(1, math.frexp(size)[1]) + 1 + self.robust
            new = self._with_smaller_taps(state, old, bits + SPARE_BITS)
            if not self._is_fine(state, new):
                new = self._with_smaller_taps(state, old, bits)
        elif halt == Halt.OVERFLOW:
            if old.overflows == MAX_OVERFLOWS[self.robust]:
                raise RowFault(0)
            new = old._replace(exponent=old.exponent + 2, overflows=old.overflows + 1)
        elif self.robust or row.y is None:
            new = old._replace(exponent=old.exponent + 4, version_1=False)
        else:
            exponent = self._exponent_for(max(map(abs, row.y[0].tolist())) / self.shares[0])
            new = old._replace(exponent=max(exponent, old.exponent + 1), overflows=0)
        if not self.robust:
            return new
        patience = old.patience if old.hold else min(4 * old.patience, LONG_HOLD) if age < SOON else 1
        short = min((SHORT_HOLD + self.settings.taps) * patience, LONG_HOLD)
        return new._replace(patience=patience, hold=LONG_HOLD if self._is_fine(state, new) else short)

    def _with_smaller_taps(self, state: State, old: Scaling, bits: int) -> Scaling:
        new = old._replace(tap_shift=old.tap_shift + bits, overflows=0)
        finest = self._weights_exponent(state, new)
        safe = min(finest + 4 * self.robust, old.exponent + bits)  # then one tap cannot overflow a sum
        return new._replace(exponent=max(old.exponent, finest, safe))

    def finer(self, state: State, old: Scaling) -> Scaling:
        """After a hold. Units that add to the error go back until they do not, and others go all the way."""
        for shift in range(0 if self._is_fine(state, old) else min(old.tap_shift - 1, 16), 0, -1):
            if self._is_fine(state, new := self.fresh(state, shift)):
                return new._replace(origin=old.origin, patience=old.patience, hold=LONG_HOLD)
        return self.fresh(state)._replace(origin=old.origin, patience=old.patience)

    def stepped(self, state: State, old: Scaling, taps_alone: bool) -> Scaling:
        """For frozen rows that do not fit. The step is fixed, so that no such row affects another."""
        step = 3 if self.settings.linear_slots else 2
        new = old._replace(tap_shift=old.tap_shift + step, version_1=False)
        least = old.exponent + step * (self.robust or not taps_alone)
        return new._replace(exponent=max(least, self._weights_exponent(state, new)))

    def recentred(self, state: State, old: Scaling, row: Rows) -> Scaling:
        near, centres, codes = np.array(old.origin), state.centres, self.codes
        reach = 2 ** (self.core.difference_integer + self.core.feature_fraction)
        middle, clear = self._centred(centres, near) if len(centres) else (old.origin, reach)
        frozen = row.y is None and not codes.levels
        if self.movable and not (frozen and clear >= reach):
            origin, spare = self._centred(np.vstack([centres, self._features(row.x)]), near)
            if spare >= 0 and origin != old.origin:
                return old._replace(origin=origin)
        if clear >= reach and (frozen or not codes.admit or len(centres) >= codes.max_size):
            return old._replace(origin=middle, pinned=True)
        raise RowFault(0, f"with the dictionary it spans {self._span}")

    def tap_sizes(self, x: np.ndarray, scaling: Scaling) -> np.ndarray:
        """For each sample that can be a linear tap, the share of the range that it takes. 0 for a gap."""
        bits = self.core.tap_bits - 1 - self.codes.tap_cut + self.tap_exponent + scaling.tap_shift
        with np.errstate(all="ignore"):
            x = np.where(np.isfinite(x), x.astype(np.float64), np.nan)
            taps = np.diff(x, axis=0) if self.settings.linear_differences else x - self.offsets
            return np.nan_to_num(np.fmax.reduce(np.abs(taps) * self.ratios * power(-bits), axis=1))

    def _exponent_for(self, peak: float) -> int:
        """The unit at which `peak` is an eighth to a quarter of the targets' range, or the levels fit."""
        exponent, levels = (math.frexp(peak)[1] if peak else -1000) + 3, self.settings.levels
        top = self.level_exponent + levels.bit_length() + 1 if levels else exponent
        return max(exponent, top) - self.core.target_bits

    def _weights_exponent(self, state: State, scaling: Scaling) -> int:
        """The finest unit at which the weights can still double, or with no linear part quadruple."""
        core, weights = self.core, self.core_weights(state.weights, scaling._replace(exponent=0))
        room = core.weight_bits - core.weight_fraction - core.target_bits + bool(self.settings.linear_slots)
        return self._exponent_for(np.abs(weights).max(initial=0) / 2**room)

    def _is_fine(self, state: State, scaling: Scaling) -> bool:
        """Whether rounding adds less than 1/64 to the error's power."""
        taps = self.core_weights(state.weights, scaling)[:, : self.settings.linear_taps]
        codes = np.sqrt(0.5 + ((taps / 2**self.core.tap_fraction) ** 2).sum(axis=1) / 12)
        return bool((8 * codes * self.units(scaling) < (self.settings.noises or 0)).all())

    def _features(self, window: np.ndarray) -> np.ndarray:
        """One row's levels as the dictionary holds them."""
        return ((window[::-1] - self.offsets) * self.scales).reshape(1, -1)[:, list(self.settings.positions)]

    @property
    def _span(self) -> str:
        span = 2 * self.feature_limit / self.gain
        return f"more than the {span:.3g} that the core's inputs cover at gamma={self.settings.gamma:g}"

    def _centred(self, points: np.ndarray, near: np.ndarray) -> tuple[tuple[float, ...], float]:
        """The origin that centres `points`, and the codes to spare at each end of the range.

        It is a whole number of codes from `near`, so that stored centres move exactly. One channel's taps
        share an origin, and others do so where it costs little, since the core then takes them as they are.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            codes = (points - near) * self.gain
            codes = codes if self.movable else np.vstack([codes, -codes])
            low, high = codes.min(axis=0), codes.max(axis=0)
            extra = high.max() - low.min() - (high - low).max()
            if self.settings.channels == 1 or (not np.ptp(near) and extra < self.feature_limit / 2):
                low, high = low.min(), high.max()
            origin = near + np.round((low + high) / 2) / self.gain
            return tuple(origin.tolist()), float(self.feature_limit - np.max(high - low) / 2 - 2)
