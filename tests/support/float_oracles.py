"""Slow, direct NumPy forms of the floating-point filters, and the helpers that their tests share."""

from dataclasses import fields, replace

import numpy as np

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.filters.engines.cpu import CpuEngine
from pynq_kaf.filters.engines.protocol import FREQUENCY_GAIN, PHASE_DELAY, PHASE_GAIN, FilterSettings, Rows


def drifting(length, channels=1, seed=0):
    """Noisy tones whose level and amplitude change, so that entries go stale."""
    time, noise = np.arange(length)[:, None], np.random.default_rng(seed).normal(size=(length, channels))
    return (1 + time / length) * np.sin(0.37 * time + np.arange(channels)) + 3 * time // length + 0.1 * noise


def textbook(taps=1, channels=1, **options):
    positions = tuple(range(taps * channels))
    return FilterSettings(
        **{"taps": taps, "channels": channels, "positions": positions, "mu0": 0.9, **options}
    )


def forecast_rows(signal, taps, outputs=1):
    signal = signal.reshape(len(signal), -1)
    return Rows(signal[:-1], np.ascontiguousarray(signal[taps:, :outputs]), len(signal) - taps)


def matrix_rows(X, y):
    return Rows(np.ascontiguousarray(X), np.ascontiguousarray(y).reshape(len(X), -1), len(X))


def predictions_of(engine, rows, outputs=None):
    out = np.empty((rows.length, outputs or engine.state().weights.shape[0]))
    assert engine.run(rows, out) == np.isnan(out[:, 0]).sum()
    return out


def learned(settings, rows, dtype=np.float64):
    engine = CpuEngine(settings, dtype)
    return engine, predictions_of(engine, rows)


def assert_equal_states(first, second):
    np.testing.assert_equal(*({f.name: getattr(s, f.name) for f in fields(s)} for s in (first, second)))


def kernel_function(s):
    return {
        "rbf": lambda x, c: np.exp(-s.gamma * ((x - c) ** 2).sum(-1)),
        "laplacian": lambda x, c: np.exp(-s.gamma * abs(x - c).sum(-1)),
        "poly": lambda x, c: (s.gamma * (x * c).sum(-1) + s.coef0) ** s.degree,
        "linear": lambda x, c: (x * c).sum(-1),
    }[s.kernel]


def read_row(s, window):
    """The linear slots, the features and the targets' bases, for `taps` samples that come newest first."""
    views = {False: window - (s.offsets or 0), True: window[:-1] - window[1:]}
    taps = (views[s.linear_differences] * s.linear_scales).ravel() if s.linear_scales else []
    features = (views[s.kernel_differences] * (s.kernel_scales or 1)).ravel()[list(s.positions)]
    bases = window[0, : s.outputs] if s.difference_target else np.zeros(s.outputs) + (s.target_offsets or 0)
    return np.r_[taps, [s.bias] if s.bias else []], features, bases


class MixedFilter:
    """The protocol, one row at a time. A pending update is a row of `values` and of `steps`, newest first."""

    def __init__(self, s):
        self.s, self.kernel, self.row, self.last_admission = s, kernel_function(s), 0, -s.guard
        self.centres, self.shown_at, self.used = (
            np.zeros((0, len(s.positions))),
            np.zeros(0),
            np.zeros(0, bool),
        )
        self.weights, self.pointer, self.replacements = np.zeros((s.outputs, s.linear_slots)), 0, 0
        self.values = np.zeros((s.weight_delay - 1, s.linear_slots))
        self.steps = np.zeros((s.weight_delay - 1, s.outputs))
        self.phases, self.frequency = [0.0] * (s.taps - 1 + PHASE_DELAY), 0.0

    def run(self, rows):
        s, out = self.s, np.full((rows.length, self.s.outputs), np.nan)
        for n in range(rows.length):
            window, target, lead = (
                rows.x[n : n + s.taps].astype(float),
                None if rows.y is None else rows.y[n],
                0,
            )
            looping = s.levels and s.outputs == 2
            if np.isfinite(window).all() and (target is None or np.isfinite(target).all()):
                if looping:
                    window = (window.view(complex) * np.exp(-1j * np.c_[self.phases[: s.taps]])).view(float)
                linear, x, bases = read_row(s, window[::-1])
                if target is None and not s.levels:
                    values = np.r_[linear, self.kernel(x, self.centres)]
                    out[n] = bases + (self.weights + self.steps.T @ self.values) @ values
                    continue
                out[n] = self.learn(linear, x, bases, target)
                if looping:
                    lead = (
                        complex(*out[n]) * complex(*self.decide(out[n])).conjugate()
                    ).imag / s.level_unit**2
                    lead /= s.levels**2 / 2
            if looping:
                self.frequency += FREQUENCY_GAIN * lead
                self.phases = [*self.phases[1:], self.phases[-1] + self.frequency + PHASE_GAIN * lead]
        return out

    def learn(self, linear, x, bases, target):
        s, kernels = self.s, self.update_dictionary(x)
        values = np.r_[linear, kernels]
        plain = bases + self.weights @ values
        target = self.decide(plain) if target is None else target
        terms = [s.terms >> i & 1 for i in range(s.weight_delay - 1)]
        correction = (terms * (self.coarse(self.values) @ self.coarse(values))) @ self.steps
        clips = np.array(s.clips or np.inf)
        gain = s.eta if s.method == "lms" else s.eta / (s.eps + values @ values)
        steps = np.vstack([gain * (np.clip(target - plain, -clips, clips) - correction), self.steps])
        rows = np.vstack([values, self.values])
        self.weights += np.outer(steps[-1], rows[-1])
        self.steps, self.values, self.row = steps[:-1], rows[:-1], self.row + 1
        return plain + correction

    def decide(self, outputs):
        symbols = np.arange(1 - self.s.levels, self.s.levels, 2) * self.s.level_unit
        return symbols[abs(outputs[:, None] + 1e-14 - symbols).argmin(1)]  # a tie goes up

    def coarse(self, values):
        levels, first = (
            np.array(FilterCore.coarse_levels) / 2**FilterCore.coarse_fraction,
            self.s.linear_slots,
        )
        rounded = levels[abs(values[..., first:, None] - levels).argmin(-1)]
        return np.concatenate([values[..., :first], rounded], -1) if self.s.coarse_terms else values

    def update_dictionary(self, x):
        s, kernel, visible = self.s, self.kernel, self.shown_at <= self.row
        kernels = kernel(x, self.centres) * visible
        hits = visible & (abs(kernels) >= s.mu0 * np.sqrt(kernel(x, x) * kernel(self.centres, self.centres)))
        if not s.positions or not s.mu0:
            return kernels
        full = len(kernels) == s.max_size
        room = not full or (s.replace and not self.used[self.pointer])
        if room and not hits.any() and self.row >= self.last_admission + s.guard:
            if not full:
                self.centres = np.vstack([self.centres, x])
                self.shown_at, self.used, kernels, hits = (
                    np.pad(a, (0, 1)) for a in (self.shown_at, self.used, kernels, hits)
                )
                self.weights, self.values = (np.pad(a, [(0, 0), (0, 1)]) for a in (self.weights, self.values))
            new = self.pointer if full else len(kernels) - 1
            self.centres[new], self.shown_at[new] = x, self.row + s.dictionary_delay
            kernels[new], hits[new], self.last_admission = kernel(x, x), True, self.row
            self.weights[:, s.linear_slots + new] = self.values[:, s.linear_slots + new] = 0
            self.replacements += full
        if s.replace:
            if len(kernels) == s.max_size and self.row % 4 == 3 and self.used[self.pointer]:
                self.used[self.pointer], self.pointer = False, (self.pointer + 1) % s.max_size
            self.used |= hits
        return kernels


def paper_filter(X, y, s):
    """Fraser and Leong's Eq. 3 and 10 to 12, with two delays, the guard, and the terms of Eq. 18."""
    kernel, entered, alphas, ks, deltas, predictions = kernel_function(s), [], [np.zeros(len(X))], [], [], []
    for n, x in enumerate(X):
        old, k = [i for i in entered if i <= n - s.dictionary_delay], np.zeros(len(X))
        k[old] = kernel(x, X[old])
        coherence = abs(k[old]) / np.sqrt(kernel(x, x) * kernel(X[old], X[old]))
        guarded = entered and n - entered[-1] < s.guard
        if (coherence < s.mu0).all() and not guarded and len(entered) != s.max_size:
            entered.append(n)
            k[n] = kernel(x, x)
        lags = [i for i in range(1, min(s.weight_delay, n + 1)) if s.terms >> (i - 1) & 1]
        terms = sum(deltas[-i] * k @ ks[-i] for i in lags)
        predictions.append(k @ alphas[max(n + 1 - s.weight_delay, 0)] + terms)
        deltas.append(s.eta * (y[n] - predictions[-1]) / (s.eps + k @ k))
        ks.append(k)
        alphas.append(alphas[-1] + deltas[-1] * k)
    return np.array(predictions), X[entered], alphas[-1][entered]


def krls_filter(s, X, y):
    """Solves for the weights from scratch after every row, where the C code updates two matrices."""
    kernel, centres, mixtures, weights = kernel_function(s), X[:0], np.zeros((len(X), 0)), y[:0]
    for n in range(len(X)):
        yield kernel(X[n], centres) @ weights
        if (i := n - s.weight_delay + 1) < 0:
            continue
        k = kernel(X[i], centres)
        mixture = np.linalg.solve(kernel(centres[:, None], centres), k)
        if kernel(X[i], X[i]) - k @ mixture > s.nu and len(centres) != s.max_size:
            centres, mixtures = np.vstack([centres, X[i]]), np.pad(mixtures, [(0, 0), (0, 1)])
            mixtures[i, -1] = 1
        else:
            mixtures[i] = mixture
        fitted = np.linalg.lstsq(mixtures[: i + 1], y[: i + 1], rcond=None)[0]
        weights = np.linalg.solve(kernel(centres[:, None], centres), fitted)


def tracker_filter(s, X, y):
    """A Gaussian process over the centres, which inverts its prior afresh for every row."""
    kernel, centres, mean, covariance = kernel_function(s), X[:0], y[:0], np.zeros((0, 0))

    def prior(points):
        return kernel(points[:, None], points) + 1e-6 * np.eye(len(points))

    for n in range(len(X)):
        yield kernel(X[n], centres) @ np.linalg.solve(prior(centres), mean)
        if (i := n - s.weight_delay + 1) < 0:
            continue
        centres = np.vstack([centres, X[i]])
        gram = prior(centres)
        extend = np.linalg.solve(gram[:-1, :-1], gram[:-1]).T
        mean = extend @ mean * np.sqrt(s.forgetting)
        covariance = gram + s.forgetting * extend @ (covariance - gram[:-1, :-1]) @ extend.T
        gain = covariance[-1] / (covariance[-1, -1] + s.nu)
        mean, covariance = mean + np.outer(gain, y[i] - mean[-1]), covariance - np.outer(gain, covariance[-1])
        if len(centres) > (s.max_size or np.inf):
            inverse = np.linalg.inv(gram)
            keep = (
                np.arange(len(centres))
                != (np.linalg.norm(inverse @ mean, axis=1) / inverse.diagonal()).argmin()
            )
            centres, mean, covariance = centres[keep], mean[keep], covariance[keep][:, keep]


def with_entries(engine, centres, weights):
    """An empty engine's state, with those entries and no pending update."""
    masks = {"waits": np.zeros(len(centres), int), "used": np.zeros(len(centres), bool)}
    return replace(engine.state(), centres=centres, weights=weights, slot_values=np.empty(0), **masks)
