"""Slow, direct transcriptions that the C filters are tested against."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.filters.engine import Halt, Rows, State


def embed(series, taps):
    return np.lib.stride_tricks.sliding_window_view(series[:-1], taps)[:, ::-1].copy(), series[taps:]


def series_rows(series, history, first=0, end=None):
    """Rows `first` to `end` of a one-step forecast."""
    end = len(series) - history - 1 if end is None else end
    return Rows(
        series[first : history + end], series[history + first + 1 : history + end + 1], end - first, 1
    )


def wandering(length, seed=0):
    """A noisy tone whose level and amplitude change, so that entries go stale."""
    time, rng = np.arange(length), np.random.default_rng(seed)
    return (1 + time / length) * np.sin(0.37 * time) + 3 * time // length + 0.1 * rng.standard_normal(length)


def kernel_of(settings):
    gamma = settings.gamma
    return {
        "rbf": lambda x, c: np.exp(-gamma * ((x - c) ** 2).sum(-1)),
        "laplacian": lambda x, c: np.exp(-gamma * abs(x - c).sum(-1)),
        "poly": lambda x, c: (gamma * (x * c).sum(-1) + settings.coef0) ** settings.degree,
        "linear": lambda x, c: (x * c).sum(-1),
    }[settings.kernel]


def paper_filter(X, y, settings):
    """Fraser and Leong's Eq. 3 and 10 to 12, with two delays, the guard, and the terms of Eq. 18."""
    schedule, kernel = settings.schedule, kernel_of(settings)
    entered, alphas, ks, deltas, predictions = [], [np.zeros(len(X))], [], [], []
    for n, x in enumerate(X):
        old = [i for i in entered if i <= n - schedule.dictionary_delay]
        k = np.zeros(len(X))
        k[old] = kernel(x, X[old])
        coherence = abs(k[old]) / np.sqrt(kernel(x, x) * kernel(X[old], X[old]))
        guarded = entered and n - entered[-1] < schedule.guard
        if (coherence < settings.mu0).all() and not guarded and len(entered) != schedule.max_size:
            entered.append(n)
            k[n] = kernel(x, x)
        lags = [i for i in range(1, min(schedule.weight_delay, n + 1)) if schedule.terms >> (i - 1) & 1]
        prediction = k @ alphas[max(n + 1 - schedule.weight_delay, 0)] + sum(
            deltas[-i] * k @ ks[-i] for i in lags
        )
        deltas.append(settings.eta * (y[n] - prediction) / (settings.eps + k @ k))
        ks.append(k)
        alphas.append(alphas[-1] + deltas[-1] * k)
        predictions.append(prediction)
    return np.array(predictions), X[entered], alphas[-1][entered]


class Halted(Exception):
    pass


@dataclass
class Entry:
    centre: list
    weight: float = 0
    wait: int = 0
    used: bool = False
    pending: list = field(default_factory=list)  # its kernel value in each pending update, newest first


class StepByStep:
    """One row at a time, as the core does it. A subclass supplies the arithmetic."""

    def __init__(self, settings):
        self.settings, self.schedule = settings, settings.schedule
        self.entries, self.updates = [], [(0, 0, 0)] * (self.schedule.weight_delay - 1)
        self.pointer = self.phase = self.guard_left = self.replacements = 0

    def run(self, rows):
        """The outputs, and the halt."""
        outputs, count = [], self.schedule.features + self.schedule.difference_inputs
        for i in range(rows.length):
            samples = (
                rows.x[i] if rows.x.ndim == 2 else rows.x[: len(rows.x) - rows.length + i + 1][::-1][:count]
            )
            target = None if rows.y is None else float(rows.y[i])
            if np.isfinite([*samples, target or 0]).all():
                try:
                    outputs.append(self.step(*self.convert([float(v) for v in samples], target)))
                except Halted as halted:
                    return outputs, halted.args[0]
            elif self.schedule.skip_gaps:
                outputs.append(np.nan)
            else:
                return outputs, Halt.NOT_FINITE
        return outputs, Halt.NONE

    def step(self, x, y, base):
        schedule, entries = self.schedule, self.entries
        seen = [(0, 0, False) if entry.wait else self.kernel(x, entry.centre) for entry in entries]
        if y is None:
            return self.output(base + self.plain([k for k, _, _ in seen]))
        new = self.admit(x) if not any(hit for _, _, hit in seen) and not self.guard_left else None
        if new is not None:
            seen[new : new + 1] = [(*self.kernel(x, x)[:2], True)]
        kernels, squares, hits = zip(*seen)
        for j, entry in enumerate(entries):
            entry.wait = schedule.dictionary_delay - 1 if j == new else max(entry.wait - 1, 0)
        self.guard_left = max(self.guard_left - 1, 0) if new is None else schedule.guard - 1
        if schedule.replace:
            self.give_second_chances(hits)
        self.phase = (self.phase + 1) % 4

        plain = self.plain(kernels)
        correction = self.correction(
            (gain, error, kernels, [entry.pending[i] for entry in entries])
            for i, (error, gain, _) in enumerate(self.updates[: self.most_terms])
            if schedule.terms >> i & 1
        )
        error = min(max(y - plain, -self.settings.clip), self.settings.clip) - correction
        self.updates.insert(0, (error, *self.gain_and_step(sum(squares), error)))
        step = self.updates.pop()[2]
        for entry, k in zip(entries, kernels):
            entry.pending.insert(0, k)
            entry.weight += step * entry.pending.pop()
        return self.output(base + plain + correction)

    def admit(self, x):
        entry = Entry(x, pending=[0] * len(self.updates))
        if len(self.entries) != self.schedule.max_size:
            self.entries.append(entry)
            return len(self.entries) - 1
        if self.schedule.replace and not self.entries[self.pointer].used:
            self.entries[self.pointer] = entry
            self.replacements += 1
            return self.pointer
        return None

    def give_second_chances(self, hits):
        if (
            len(self.entries) == self.schedule.max_size
            and self.phase == 3
            and self.entries[self.pointer].used
        ):
            self.entries[self.pointer].used = False
            self.pointer = (self.pointer + 1) % len(self.entries)
        for entry, hit in zip(self.entries, hits):
            entry.used |= hit

    def state(self):
        def column(name):
            return np.array([getattr(entry, name) for entry in self.entries])

        centres = column("centre").reshape(-1, self.schedule.features)
        kernels = column("pending").reshape(len(self.entries), len(self.updates)).T
        numbers = (self.pointer, self.phase, self.guard_left, self.replacements)
        updates = np.reshape(self.updates, (-1, 3)).T
        return State(centres, column("weight"), column("wait"), column("used"), kernels, *updates, *numbers)


class FloatSteps(StepByStep):
    most_terms = None

    def convert(self, samples, target):
        settings, samples = self.settings, np.array(samples)
        base = samples[0] if self.schedule.difference_target else settings.target_offset
        x = -np.diff(samples) if self.schedule.difference_inputs else samples - (settings.input_offset or 0)
        return x * (settings.input_scale or 1), None if target is None else target - base, base

    def kernel(self, x, centre):
        kernel = kernel_of(self.settings)
        k = kernel(x, centre)
        return k, k * k, bool(abs(k) >= self.settings.mu0 * math.sqrt(kernel(x, x) * kernel(centre, centre)))

    def plain(self, kernels):
        return sum(k * entry.weight for k, entry in zip(kernels, self.entries))

    def correction(self, terms):
        levels = np.array(FilterCore.coarse_levels) / 2**FilterCore.coarse_fraction

        def coarse(k):
            return levels[abs(np.subtract.outer(k, levels)).argmin(1)] if self.settings.coarse_terms else k

        return sum(gain * error * np.dot(coarse(new), coarse(old)) for gain, error, new, old in terms)

    def gain_and_step(self, norm, error):
        gain = self.settings.eta / (self.settings.eps + norm)
        return gain, gain * error

    def output(self, value):
        return value


def rounded(value, shift):
    return (value + (1 << shift >> 1)) >> shift if shift > 0 else value << -shift


def saturated(value, bits):
    return min(max(value, -(1 << bits - 1)), (1 << bits - 1) - 1)


def fitting(value, bits):
    if saturated(value, bits) != value:
        raise Halted(Halt.OVERFLOW)
    return value


class IntegerSteps(StepByStep):
    """The core's arithmetic in Python's unbounded integers."""

    def __init__(self, settings, core):
        super().__init__(settings)
        self.core, self.most_terms = core, core.correction_terms

    def convert(self, samples, target):
        settings, core = self.settings, self.core

        def limited(value, low, high):
            if not low <= value <= high and not saturate:
                raise Halted(halt)
            return min(max(value, low), high)

        def word(value, bits):
            return limited(value, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

        def raw(value, exponent):
            size = math.floor(abs(Fraction(value)) / Fraction(2) ** exponent + Fraction(1, 2))
            return limited(size, 0, 2 ** (core.raw_bits - 1) - 1) * (1 if value > 0 else -1)

        saturate, halt = settings.saturate_inputs, Halt.INPUT_RANGE
        raws = [raw(value, settings.input_exponent) for value in samples]
        others = raws[1:] if self.schedule.difference_inputs else [settings.input_offset] * len(raws)
        bits = core.feature_bits + core.GAMMA_SHIFT - core.GAMMA_BITS + 2
        scaled = [saturated(a - b, bits) * settings.gamma for a, b in zip(raws, others)]
        x = [word(rounded(value, core.GAMMA_SHIFT), core.feature_bits) for value in scaled]

        saturate, halt = settings.saturate_targets, Halt.TARGET_RANGE
        base = (
            raw(samples[0], settings.target_exponent)
            if self.schedule.difference_target
            else settings.target_offset
        )
        return (
            x,
            None if target is None else word(raw(target, settings.target_exponent) - base, core.target_bits),
            base,
        )

    def kernel(self, x, centre):
        core = self.core
        differences = [
            saturated(a - b, 1 + core.difference_integer + core.feature_fraction) for a, b in zip(x, centre)
        ]
        squares = [rounded(d * d, 2 * core.feature_fraction - core.distance_fraction) for d in differences]
        distance = min(sum(squares), 2**core.distance_bits - 1)
        index = min(
            rounded(distance, core.distance_bits - core.exponential_bits), 2**core.exponential_bits - 1
        )
        return int(core.kernel_table[index]), int(core.norm_table[index]), distance <= self.settings.mu0

    def plain(self, kernels):
        core = self.core
        shift = core.kernel_fraction + core.step_fraction - core.weight_fraction
        total = sum(
            k * fitting(entry.weight >> shift, core.weight_bits) for k, entry in zip(kernels, self.entries)
        )
        return fitting(rounded(total, core.kernel_fraction + core.weight_fraction), core.error_bits)

    def correction(self, terms):
        core, total = self.core, 0
        for gain, error, new, old in terms:
            product = int(core.levels(np.int64(new)) @ core.levels(np.int64(old)))
            term = rounded(gain * product, core.gain_fraction + 2 * core.level_fraction - core.term_fraction)
            total += min(term, 2**core.term_bits - 1) * error
        return rounded(total, core.term_fraction)

    def gain_and_step(self, norm, error):
        core, divisor = self.core, self.settings.eps + norm
        lead = divisor.bit_length() - 1
        reciprocal = int(
            core.reciprocal_table[((divisor << core.reciprocal_bits) >> lead) - 2**core.reciprocal_bits]
        )
        shift = lead + core.ETA_FRACTION + core.reciprocal_fraction - core.norm_fraction - core.gain_fraction
        gain = min(rounded(self.settings.eta * reciprocal, shift), 2**core.gain_bits - 1)
        step = rounded(gain * fitting(error, core.error_bits), core.gain_fraction - core.step_fraction)
        return gain, saturated(step, core.step_bits)

    def output(self, value):
        return np.float32(value * 2.0**self.settings.target_exponent)
