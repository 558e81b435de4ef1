"""Seeded radio signals: two links to equalise, and an amplifier to model."""

from typing import Any

import numpy as np

from ..checks import number, whole

LEVELS = (-3.0, -1.0, 1.0, 3.0)


def pam4_link(n: int, snr_db: float = 28, *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`(heard, sent)`: `n` symbols of -3, -1, 1 or 3, through an echo and then a cubic, with white noise."""
    n, rng = whole("n", n, 1), np.random.default_rng(seed)
    sent = rng.choice(LEVELS, n)
    echoed = _filtered(sent / 3, [0.15, 1, 0.45, -0.15, 0.08])
    return _noisy(echoed + 0.1 * echoed**2 - 0.04 * echoed**3, rng.normal(size=n), snr_db), sent


def qam16_link(
    n: int, snr_db: float = 28, *, turn: float = 0, echo_growth: float = 0, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """`(heard, sent)`: `n` 16-QAM symbols through a saturating amplifier and an echo, with white noise.

    With each symbol, the carrier turns by `turn` radians and the echo grows by `echo_growth` of itself.
    """
    n, rng = whole("n", n, 1), np.random.default_rng(seed)
    sent = rng.choice(LEVELS, n) + 1j * rng.choice(LEVELS, n)
    amplified, time = _saturated(_filtered(sent / 18**0.5, [0.1, 1, 0.15j])), np.arange(n)
    echo = _filtered(amplified, [0, 0.35 + 0.2j, -0.1j]) * (1 + number("echo_growth", echo_growth) * time)
    heard = _noisy(amplified + echo, _complex_noise(rng, n), snr_db)
    return heard * np.exp(1j * number("turn", turn) * time), sent


def wideband(n: int, bandwidth: float = 0.2, *, seed: int = 0) -> np.ndarray:
    """`n` complex samples that resemble OFDM: Gaussian, with an RMS of 0.3, in that share of the band."""
    n, bandwidth = whole("n", n, 1), number("bandwidth", bandwidth, 0, 1)
    spectrum = _complex_noise(np.random.default_rng(seed), n) * (abs(np.fft.fftfreq(n)) <= bandwidth / 2)
    signal = np.fft.ifft(spectrum)
    return 0.3 * signal / np.sqrt(np.mean(abs(signal) ** 2))


def amplifier(x: Any, snr_db: float = 60, *, seed: int = 0) -> np.ndarray:
    """What a power amplifier with memory makes of complex `x`. Its gain is 1, less 2 dB at |x| = 1."""
    x = np.asarray(x, complex)
    if x.ndim != 1 or not len(x):
        raise ValueError(f"x has shape {x.shape}; it must be (samples,)")
    output = _filtered(_saturated(_filtered(x, [0.92, 0.1 + 0.04j])), [1, -0.06j, 0.02])
    return _noisy(output, _complex_noise(np.random.default_rng([seed, 1]), len(x)), snr_db)


def _filtered(signal: np.ndarray, response: list[Any]) -> np.ndarray:
    return np.convolve(signal, response)[: len(signal)]


def _saturated(signal: np.ndarray) -> np.ndarray:
    """Saleh's model of a travelling-wave tube: the gain falls and the phase turns as the power rises."""
    power = abs(signal) ** 2
    gain = 1 / (1 + 0.25 * power)
    return signal * gain * np.exp(0.35j * power * gain)


def _complex_noise(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.normal(size=(n, 2)).view(complex)[:, 0] / 2**0.5


def _noisy(signal: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return signal + noise * signal.std() * 10 ** (-number("snr_db", snr_db, -100) / 20)
