"""Seeded test signals. The chaotic ones use only + - * /, which round alike on every machine."""

import numpy as np

from ..checks import number, whole

MACKEY_GLASS_STEP = 0.5
MACKEY_GLASS_STEPS_PER_SAMPLE = 12
LORENZ_STEP = 0.025
LORENZ_STEPS_PER_SAMPLE = 2
SETTLING_SAMPLES = 200  # dropped, so that a chaotic series starts on its attractor


def mackey_glass(n: int, tau: float = 30, *, seed: int = 0) -> np.ndarray:
    """`n` samples of dx/dt = 0.2 x(t - tau) / (1 + x(t - tau)^10) - 0.1 x, one every 6 time units.

    `tau` is rounded to half a time unit. The series is chaotic from about 17 up.
    """
    n = whole("n", n, 1)
    tau = number("tau", tau, 0.5, 1000)
    span, stride = round(tau / MACKEY_GLASS_STEP), MACKEY_GLASS_STEPS_PER_SAMPLE
    # The delayed term is known for one whole delay ahead. Over that stretch the trapezoidal rule is a
    # linear recurrence, which one cumulative sum solves.
    half = MACKEY_GLASS_STEP / 2
    decay = np.cumprod(np.full(span, (1 - 0.1 * half) / (1 + 0.1 * half)))
    gain = 0.2 * half / (1 + 0.1 * half) / decay
    x = np.full(span + 1, np.random.default_rng(seed).uniform(0.5, 0.95))
    series = np.empty(SETTLING_SAMPLES + n + span)
    done = phase = 0
    while done < SETTLING_SAMPLES + n:
        square = x * x
        fourth = square * square
        drive = x / (1 + fourth * fourth * square)
        x[0] = x[-1]
        x[1:] = decay * (x[0] + (gain * (drive[:-1] + drive[1:])).cumsum())
        samples = x[phase:span:stride]
        series[done : done + len(samples)] = samples
        done += len(samples)
        phase = (phase - span) % stride if len(samples) else phase - span
    return series[SETTLING_SAMPLES : SETTLING_SAMPLES + n]


def lorenz(n: int, *, seed: int = 0) -> np.ndarray:
    """`n` samples of x in the Lorenz system (sigma 10, rho 28, beta 8/3), one every 0.05 time units."""
    n = whole("n", n, 1)
    x, y, z = np.random.default_rng(seed).uniform(1, 10, 3).tolist()
    h, half, beta = LORENZ_STEP, LORENZ_STEP / 2, 8 / 3

    def slope(x: float, y: float, z: float) -> tuple[float, float, float]:
        return 10 * (y - x), x * (28 - z) - y, x * y - beta * z

    series = np.empty(SETTLING_SAMPLES + n)
    for sample in range(len(series)):
        for _ in range(LORENZ_STEPS_PER_SAMPLE):  # fourth-order Runge-Kutta
            x1, y1, z1 = slope(x, y, z)
            x2, y2, z2 = slope(x + half * x1, y + half * y1, z + half * z1)
            x3, y3, z3 = slope(x + half * x2, y + half * y2, z + half * z2)
            x4, y4, z4 = slope(x + h * x3, y + h * y3, z + h * z3)
            x += h / 6 * (x1 + 2 * (x2 + x3) + x4)
            y += h / 6 * (y1 + 2 * (y2 + y3) + y4)
            z += h / 6 * (z1 + 2 * (z2 + z3) + z4)
        series[sample] = x
    return series[SETTLING_SAMPLES:]


def channel(n: int, snr_db: float = 25, *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """`(heard, sent)`: `n` random symbols of -1 or 1, and what a nonlinear channel makes of them.

    With z[i] = sent[i] + 0.5 sent[i - 1], heard[i] is z[i] - 0.9 z[i]^2 plus white Gaussian noise
    `snr_db` below that signal's variance. Three taps and a lag of 1 suit an equaliser.
    """
    n = whole("n", n, 1)
    snr_db = number("snr_db", snr_db, -100)
    symbol_rng, noise_rng = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
    symbols = np.where(symbol_rng.random(n + 1) < 0.5, -1.0, 1.0)
    echoed = symbols[1:] + 0.5 * symbols[:-1]
    variance = 1.25 + 0.9**2  # of z, which is +-0.5 or +-1.5, and of 0.9 z^2
    noise = noise_rng.normal(0, variance**0.5 * 10 ** (-snr_db / 20), n)
    return echoed - 0.9 * echoed * echoed + noise, symbols[1:]
