"""The filters as a careful Numba user writes them, for filter_speed.py to race against."""

from typing import Any

import numba
import numpy as np

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.filters.engines.protocol import FilterSettings

compiled: Any = numba.njit(fastmath={"nsz", "arcp", "contract", "afn", "reassoc"}, error_model="numpy")
LEVELS = np.array(FilterCore.coarse_levels) / 2**FilterCore.coarse_fraction


def learn(X: np.ndarray, y: np.ndarray, s: FilterSettings) -> np.ndarray:
    """A textbook filter's a-priori predictions for rows whose offsets and differences are already taken."""
    out = np.empty_like(y)
    gamma, eta, eps, mu0, clip = map(X.dtype.type, (s.gamma, s.eta, s.eps, s.mu0, *(s.clips or [np.inf])))
    if s.method == "krls":
        _krls(X, y, out, s.max_size, gamma, s.nu)
    elif not s.positions:
        _lms(X, y, out, eta, eps, s.method != "lms")
    else:
        delays = (s.dictionary_delay, s.weight_delay, s.guard)
        _knlms(
            X,
            y,
            out,
            gamma,
            eta,
            eps,
            mu0,
            clip,
            *delays,
            s.max_size,
            s.replace,
            s.terms != 0,
            s.coarse_terms,
        )
    return out


@compiled
def _kernels(x: Any, centres: Any, size: int, gamma: Any, k: Any) -> None:
    k[:size] = 0
    for i in range(len(x)):
        for j in range(size):
            difference = x[i] - centres[i, j]
            k[j] += difference * difference
    for j in range(size):
        k[j] = np.exp(-gamma * k[j])


@numba.njit(fastmath=True, inline="always")
def _dot(a: Any, b: Any, size: int) -> Any:
    total = a.dtype.type(0)
    for j in range(size):
        total += a[j] * b[j]
    return total


@numba.njit(fastmath=True, inline="always")
def _add(to: Any, factor: Any, values: Any, size: int) -> None:
    for j in range(size):
        to[j] += factor * values[j]


@compiled
def predict(X: Any, centres: Any, weights: Any, gamma: Any) -> Any:
    out, k = np.empty(len(X), X.dtype), np.empty_like(weights)
    for n in range(len(X)):
        _kernels(X[n], centres, len(k), gamma, k)
        out[n] = _dot(k, weights, len(k))
    return out


@compiled
def _lms(X: Any, y: Any, out: Any, eta: Any, eps: Any, normalised: bool) -> None:
    weights = np.zeros(X.shape[1], X.dtype)
    for n in range(len(X)):
        x = X[n]
        out[n] = prediction = _dot(weights, x, len(x))
        gain = eta / (eps + _dot(x, x, len(x))) if normalised else eta
        _add(weights, gain * (y[n] - prediction), x, len(x))


@compiled
def _knlms(
    X: Any, y: Any, out: Any, gamma: Any, eta: Any, eps: Any, mu0: Any, clip: Any,
    dictionary_delay: int, delay: int, guard: int, capacity: int, replace: bool, terms: bool, coarse: bool,
) -> None:  # fmt: skip
    centres, weights = np.zeros((X.shape[1], capacity), X.dtype), np.zeros(capacity, X.dtype)
    ring, steps = np.zeros((delay, capacity), X.dtype), np.zeros(delay, X.dtype)
    levels = np.zeros_like(ring) if coarse else ring
    shown_at, used = np.zeros(capacity, np.int64), np.zeros(capacity, np.bool_)
    size = pointer = guard_until = all_shown_at = slot = 0
    for n in range(len(X)):
        k, new, hits = ring[slot], -1, 0
        _kernels(X[n], centres, size, gamma, k)
        for j in range(size if n < all_shown_at else 0):
            k[j] *= n >= shown_at[j]
        for j in range(size if replace or size < capacity else 0):
            hits += k[j] >= mu0
        if not hits and n >= guard_until and (size < capacity or (replace and not used[pointer])):
            new = size if size < capacity else pointer
            size = max(size, new + 1)
            centres[:, new], weights[new], ring[:, new], levels[:, new] = X[n], 0, 0, 0
            k[new], guard_until, all_shown_at = 1, n + guard, n + dictionary_delay
            shown_at[new] = all_shown_at
        if replace:
            if size == capacity and n % 4 == 3 and used[pointer]:
                used[pointer], pointer = False, (pointer + 1) % size
            for j in range(size):
                used[j] |= k[j] >= mu0
        for j in range(size if coarse else 0):
            level = LEVELS[0]
            for i in range(1, len(LEVELS)):
                level = LEVELS[i] if k[j] >= (LEVELS[i - 1] + LEVELS[i]) / 2 else level
            levels[slot, j] = level
        plain, correction = _dot(k, weights, size), X.dtype.type(0)
        for other in range(delay if terms else 0):
            if other != slot:
                correction += steps[other] * _dot(levels[slot], levels[other], size)
        out[n] = plain + correction
        steps[slot] = eta / (eps + _dot(k, k, size)) * (min(max(y[n] - plain, -clip), clip) - correction)
        slot = slot + 1 if slot + 1 < delay else 0
        _add(weights, steps[slot], ring[slot], size)


@compiled
def _krls(X: Any, y: Any, out: Any, capacity: int, gamma: float, nu: float) -> None:
    centres, inverse = np.zeros((X.shape[1], capacity)), np.zeros((capacity, capacity))
    projection, size = np.eye(capacity), 0
    weights, k, a, q = np.zeros(capacity), np.zeros(capacity), np.zeros(capacity), np.zeros(capacity)
    for n in range(len(X)):
        _kernels(X[n], centres, size, gamma, k)
        out[n] = _dot(k, weights, size)
        for i in range(size):
            a[i] = _dot(inverse[i], k, size)
        error, residual = y[n] - out[n], 1 - _dot(k, a, size)
        if residual > nu and size < capacity:
            centres[:, size], a[size] = X[n], -1
            size += 1
            for i in range(size):
                _add(inverse[i], a[i] / residual, a, size)
            _add(weights, -error / residual, a, size)
        else:
            for i in range(size):
                q[i] = _dot(projection[i], a, size)
            scale = 1 / (1 + _dot(a, q, size))
            for i in range(size):
                _add(projection[i], -scale * q[i], q, size)
                weights[i] += error * scale * _dot(inverse[i], q, size)
