"""The filter core's arithmetic, a row at a time in Python's unbounded integers, and signals to feed it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from pynq_kaf.cores.filter_phase import COSINES
from pynq_kaf.cores.filter_stream import SKIPPED, Halt, Outcome
from pynq_kaf.filters.engines.protocol import PHASE_DELAY, State


def embed(series, taps):
    return np.lib.stride_tricks.sliding_window_view(series[:-1], taps)[:, ::-1].copy(), series[taps:]


def wandering(length, seed=0):
    """A noisy tone whose level and amplitude change, so that entries go stale."""
    time, rng = np.arange(length), np.random.default_rng(seed)
    return (1 + time / length) * np.sin(0.37 * time) + 3 * time // length + 0.1 * rng.standard_normal(length)


def rounded(value, shift):
    return (value + (1 << shift >> 1)) >> shift if shift > 0 else value << -shift


def saturated(value, bits):
    return min(max(value, -(1 << bits - 1)), (1 << bits - 1) - 1)


def narrowed(value, bits, flag):
    return saturated(value, bits), flag or saturated(value, bits) != value


def fitting(value, bits):
    if saturated(value, bits) != value:
        raise OverflowError
    return value


def dot(first, second):
    return sum(a * b for a, b in zip(first, second))


@dataclass
class Entry:
    centre: list
    wait: int = 0
    used: bool = False


@dataclass
class Update:
    values: list
    gain: int
    errors: list
    steps: list


class IntegerFilter:
    def __init__(self, settings, core):
        self.s, self.core, self.linear = settings, core, settings.linear_slots
        self.coarse = cache(lambda kernel: int(core.levels(np.int64(kernel))))
        self.entries, self.weights = [], [[0] * self.linear for _ in range(settings.outputs)]
        self.updates = [
            self.idle([0] * self.linear) for _ in range(settings.weight_delay - 1)
        ]  # newest first
        self.phases = [0] * (settings.taps - 1 + PHASE_DELAY) * bool(settings.phase_gain)
        self.pointer = self.sweep = self.guard_left = self.replacements = self.frequency = 0

    def idle(self, values):
        return Update(values, 0, [0] * self.s.outputs, [0] * self.s.outputs)

    def run(self, rows):
        """The bits of the outputs, and the outcome."""
        s, words, clipped, halt = self.s, [], 0, Halt.NONE
        frozen = rows.y is None and not s.levels
        for i in range(rows.length):
            window, y = rows.x[i : i + s.taps].tolist(), None if rows.y is None else rows.y[i].tolist()
            features, taps, bases, targets, faults = self.convert(window, y)
            tolerated = {1: s.saturate_inputs, 2: s.saturate_targets, 3: s.saturate_taps}
            reason = next((fault for fault in faults if not tolerated[fault]), Halt.NONE)
            try:
                if not np.isfinite([*np.ravel(window), *(y or ())]).all():
                    if not frozen and (s.linear_taps or s.phase_gain):
                        self.pass_gap(taps)
                    words.append([SKIPPED] * s.outputs)
                    continue
                if reason and not frozen:
                    halt = reason
                    break
                predictions = self.predict(features, taps) if frozen else self.learn(features, taps, targets)
            except OverflowError:
                halt = Halt.OVERFLOW
                break
            clipped += bool(faults and not reason)
            words.append(
                [
                    SKIPPED | (reason or Halt.OVERFLOW)
                    if reason or value is None
                    else np.float32((base + value) * 2.0**s.target_exponent).view(np.uint32)
                    for base, value in zip(bases, predictions)
                ]
            )
        words = np.array(words, np.uint32).reshape(-1, s.outputs)
        return words, Outcome(len(words), halt, np.isnan(words.view(np.float32)).sum(), clipped)

    def raw(self, value, exponent):
        """A code, and whether it is out of range."""
        if not math.isfinite(value):
            return 0, False
        size, top = (
            math.floor(abs(Fraction(value)) / Fraction(2) ** exponent + Fraction(1, 2)),
            2 ** (self.core.raw_bits - 1) - 1,
        )
        return min(size, top) * (1 if value > 0 else -1), size > top

    def turned(self, sample, phase):
        cosine, sine = int(COSINES[phase >> 16]), int(COSINES[(phase >> 16) - 256])
        parts = [narrowed(value >> 6, 18, large) for value, large in sample]
        for (i, i_large), (q, q_large) in zip(parts[::2], parts[1::2]):
            yield from [((i * cosine + q * sine) >> 10, i_large), ((q * cosine - i * sine) >> 10, q_large)]

    def convert(self, window, y):
        s, core = self.s, self.core
        raws = [[self.raw(value, s.input_exponent) for value in sample] for sample in window]
        if s.phase_gain:
            raws = [list(self.turned(sample, phase)) for sample, phase in zip(raws, self.phases)]
        row = [value for sample in raws[::-1] for value in sample]

        def centred(position, differences, shift):
            other = (
                row[position + s.channels]
                if differences
                else (s.input_offsets[position % s.channels % 2], False)
            )
            return (row[position][0] - other[0]) >> shift, row[position][1] or other[1]

        features, taps = [], []
        for position in s.positions:
            value, large = centred(position, s.kernel_differences, s.kernel_shift)
            value = rounded(saturated(value, core.feature_bits + 10) * s.gamma, core.GAMMA_SHIFT)
            features.append(narrowed(value, core.feature_bits, large))
        for position in range(s.linear_taps):
            value, large = centred(position, s.linear_differences, s.linear_shift)
            taps.append(narrowed(value, core.tap_bits - s.tap_cut, large))
        bases = [(offset, False) for offset in s.target_offsets[: s.outputs]]
        if s.difference_target:
            bases = [self.raw(value, s.target_exponent) for value in window[-1][: s.outputs]]
        bits = core.error_bits + 1 if s.saturate_targets else core.target_bits
        targets = [
            narrowed(value - base, bits, large)
            for (value, large), (base, _) in zip([self.raw(v, s.target_exponent) for v in y or ()], bases)
        ]
        parts = {Halt.INPUT_RANGE: features, Halt.TARGET_RANGE: bases + targets, Halt.TAP_RANGE: taps}
        faults = [halt for halt, values in parts.items() if any(flag for _, flag in values)]
        features, taps, bases, targets = (
            [value for value, _ in part] for part in (features, taps, bases, targets)
        )
        return features, taps + [1 << core.tap_fraction - 1] * s.bias, bases, targets, faults

    def kernel(self, x, centre):
        """Its value, its square, and whether it is a hit."""
        core = self.core
        differences = [saturated(a - b, core.difference_bits) for a, b in zip(x, centre)]
        squares = [rounded(d * d, 2 * core.feature_fraction - core.distance_fraction) for d in differences]
        distance = min(sum(squares), 2**core.distance_bits - 1)
        index = min(
            rounded(distance, core.distance_bits - core.exponential_bits), 2**core.exponential_bits - 1
        )
        return int(core.kernel_table[index]), int(core.norm_table[index]), distance <= self.s.mu0

    def plain(self, weights, values):
        core, total = self.core, 0
        for slot, (weight, value) in enumerate(zip(weights, values)):
            extra = core.tap_extra * (slot < self.linear)
            total += (
                fitting(weight >> core.weight_shift + extra, core.weight_bits) * value
                << core.tap_extra - extra
            )
        return fitting(rounded(total, core.tap_fraction + core.weight_fraction), core.error_bits)

    def predict(self, x, taps):
        values = taps + [self.kernel(x, entry.centre)[0] for entry in self.entries]
        for o, weights in enumerate(self.weights):
            settled = [w + sum(u.steps[o] * u.values[j] for u in self.updates) for j, w in enumerate(weights)]
            try:
                yield self.plain(settled, values)
            except OverflowError:
                yield None

    def learn(self, x, taps, targets):
        s, core = self.s, self.core
        kernels, norm = self.consult_dictionary(x)
        values, reach = taps + kernels, s.usable_terms(core)
        gain = self.gain(norm + (self.linear_product(values, values) << core.norm_fraction >> 14))
        terms = [reach >> i & 1 and self.term(values, update) for i, update in enumerate(self.updates)]
        update, predictions = Update(values, gain, [], []), []
        for o, weights in enumerate(self.weights):
            plain = self.plain(weights, values)
            correction = rounded(dot(terms, [u.errors[o] for u in self.updates]), core.term_fraction)
            target = targets[o] if targets else self.level(plain, s.level_shift) << s.level_shift
            error = fitting(min(max(target - plain, -s.clip), s.clip) - correction, core.error_bits)
            update.errors.append(error)
            update.steps.append(
                saturated(rounded(gain * error, core.gain_fraction - core.step_fraction), core.step_bits)
            )
            predictions.append(plain + correction)
        self.push(update, predictions)
        return predictions

    def pass_gap(self, taps):
        for weights in self.weights:
            self.plain(weights, [0] * len(weights))
        self.push(self.idle(taps + [0] * len(self.entries)), [0, 0])

    def push(self, update, predictions):
        self.updates.insert(0, update)
        due = self.updates.pop()
        self.weights = [
            [w + step * v for w, v in zip(ws, due.values)] for ws, step in zip(self.weights, due.steps)
        ]
        if self.s.phase_gain:
            i, q = (saturated(value << 6 >> self.s.level_shift, 11) for value in predictions)
            kick = (q * self.level(i, 6) - i * self.level(q, 6)) * self.s.phase_gain
            self.frequency = (self.frequency + kick + 2**31) % 2**32 - 2**31
            self.phases = [*self.phases[1:], (self.phases[-1] + (self.frequency >> 10) + kick) % 2**26]

    def level(self, value, shift):
        return min(max(2 * (value >> shift + 1) + 1, 1 - self.s.levels), self.s.levels - 1)

    def linear_product(self, *rows):
        return dot(*([value >> self.core.tap_fraction - 7 for value in row[: self.linear]] for row in rows))

    def gain(self, norm):
        s, core, divisor = self.s, self.core, self.s.eps + norm
        lead = divisor.bit_length() - 1
        reciprocal = int(
            core.reciprocal_table[(divisor << core.reciprocal_bits >> lead) - 2**core.reciprocal_bits]
        )
        shift = lead + core.ETA_FRACTION + core.reciprocal_fraction - core.norm_fraction - core.gain_fraction
        return min(s.eta if s.constant_gain else rounded(s.eta * reciprocal, shift), 2**core.gain_bits - 1)

    def term(self, values, update):
        core, fraction = self.core, 2 * self.core.level_fraction
        overlap = dot(*(map(self.coarse, row[self.linear :]) for row in (values, update.values)))
        overlap += saturated(self.linear_product(values, update.values) << fraction >> 14, core.overlap_bits)
        return saturated(
            rounded(update.gain * overlap, core.gain_fraction + fraction - core.term_fraction),
            core.term_bits + 1,
        )

    def consult_dictionary(self, x):
        """Admit the row if it is novel. Returns its kernel values, and the sum of their squares."""
        s, entries = self.s, self.entries
        seen = [(0, 0, False) if entry.wait else self.kernel(x, entry.centre) for entry in entries]
        new = (
            self.admit(x)
            if s.admit and s.positions and not (any(hit for *_, hit in seen) or self.guard_left)
            else None
        )
        if new is not None:
            seen[new : new + 1] = [(*self.kernel(x, x)[:2], True)]
        for j, entry in enumerate(entries):
            entry.wait = s.dictionary_delay - 1 if j == new else max(entry.wait - 1, 0)
        self.guard_left = max(self.guard_left - 1, 0) if new is None else s.guard - 1
        if s.replace:
            if len(entries) == s.max_size and self.sweep == 3 and entries[self.pointer].used:
                entries[self.pointer].used = False
                self.pointer = (self.pointer + 1) % len(entries)
            for entry, (*_, hit) in zip(entries, seen):
                entry.used |= hit
        self.sweep = (self.sweep + 1) % 4
        return [kernel for kernel, *_ in seen], sum(square for _, square, _ in seen)

    def admit(self, x):
        entry = len(self.entries)
        if entry == self.s.max_size:
            if not self.s.replace or self.entries[self.pointer].used:
                return None
            entry, self.replacements = self.pointer, self.replacements + 1
        self.entries[entry : entry + 1] = [Entry(x)]
        for slots in [*self.weights, *(update.values for update in self.updates)]:
            slots[self.linear + entry : self.linear + entry + 1] = [0]
        return entry

    def state(self):
        def table(items, name, *shape):
            return np.array([getattr(item, name) for item in items]).reshape(len(items), *shape)

        entries, updates, outputs = self.entries, self.updates, self.s.outputs
        return State(
            table(entries, "centre", len(self.s.positions)),
            np.array(self.weights),
            table(entries, "wait"),
            table(entries, "used"),
            table(updates, "values", len(self.weights[0])),
            table(updates, "errors", outputs),
            table(updates, "gain"),
            table(updates, "steps", outputs),
            *(self.pointer, self.sweep, self.guard_left, self.replacements),
            phases=np.array(self.phases),
            frequency=self.frequency,
        )
