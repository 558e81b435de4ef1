"""The layouts worth trying on a window, and the scales that the data give each of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import RangeError
from .design import Design, Layout
from .options import PREPROCESSING, Options
from .window import Window

FEATURES_PER_CHANNEL = (1, 2, 3, 4, 6, 8, 12, 16)
LONGEST_LAG = 32
OPEN_SIZE = 256  # the limit with preprocessing, where no core sets one: a drifting signal would fill any
KRLS_SIZE = 1000  # without preprocessing, as in KAFBOX
SPREAD_LIMITS = (1e-140, 1e140)


class Outline(NamedTuple):
    """A design without gamma, eta and mu0, and the units in which to look for the first two."""

    design: Design
    gamma_unit: float  # one over the mean distance between two rows
    eta_unit: float

    def filled(self, options: Options, width: float, step: float, mu0: float = 1.0) -> Design:
        """The values are rounded, so that they print in full. Those that the user gave win."""
        chosen = {"gamma": width * self.gamma_unit, "eta": step * self.eta_unit, "mu0": mu0}
        values: dict[str, Any] = {
            name: getattr(options, name) or float(f"{value:.3g}") for name, value in chosen.items()
        }
        return replace(self.design, **values)


def given_design(options: Options, layout: Layout, offsets: tuple[float, ...]) -> Design:
    """The textbook filter, when nothing is left to choose."""
    return Design(layout=layout, offsets=offsets, max_size=_size(options)).overridden(options)


def layouts(window: Window, options: Options, lag: int | None) -> Iterator[Layout]:
    modes: tuple[str | None, ...] = (options.preprocess,)
    if options.preprocess == "auto":
        modes = PREPROCESSING if window.forecast else ("centred",)
        # On unfamiliar input a centred filter falls back on the mean, so that must be a fair forecast.
        if window.forecast and window.target[1] > window.change:
            modes = ("differences", "levels")
    shifts = [-options.horizon] if window.forecast else [lag] if lag is not None else _likely_lags(window)
    found = []
    for mode in modes:
        extra = mode == "differences"
        for taps in [options.taps] if options.taps else [width + extra for width in FEATURES_PER_CHANNEL]:
            found += [Layout(window.channels, taps, shift, mode) for shift in shifts if taps > extra]
    fewest = min(layout.features for layout in found)
    options.check_features(fewest)
    room = options.core.features if options.on_core else np.inf if options.taps else FEATURES_PER_CHANNEL[-1]
    for layout in found:
        long_enough = options.taps or layout.taps <= window.rows // 4
        if layout.features == fewest or (long_enough and layout.features <= room):
            yield layout


def _likely_lags(window: Window) -> list[int]:
    """No lag, and those round the one at which the first channel follows the target most closely."""
    longest, count = min(LONGEST_LAG, window.rows // 8), len(window.y)
    pairs = [
        (window.x.reshape(len(window.x), -1)[:count, 0], tuple(window.levels[:, 0])),
        (window.y, window.target),
    ]
    heard, sent = (
        np.clip(np.nan_to_num((values - centre) / (spread or 1)), -4, 4) for values, (centre, spread) in pairs
    )
    peak = int(np.argmax([abs(heard[lag:] @ sent[: count - lag]) for lag in range(longest + 1)]))
    return sorted({lag for lag in (0, 1, peak, peak + 1, peak + 2) if lag <= longest})


def outline(window: Window, options: Options, layout: Layout) -> Outline:
    centres, spreads = window.levels
    if layout.differences:
        spreads = window.differences
    unit = float(spreads[spreads > 0][0]) if spreads.any() else abs(float(centres[0])) / 1024 or 1.0
    if not SPREAD_LIMITS[0] < unit < SPREAD_LIMITS[1]:
        raise RangeError(
            f"the data vary by about {unit:.1g}, too far from 1 to square in float64; scale them"
        )
    spreads = np.where(spreads > 0, spreads, unit)
    design = Design(layout=layout, max_size=_size(options))
    if options.preprocess is not None:
        if spreads.max() > 2 * spreads.min() and (options.gamma is None or options.preprocess != "auto"):
            design = replace(design, scales=tuple((unit / spreads).tolist()))
            spreads = np.full_like(spreads, unit)
        offset, spread = (0.0, window.change) if layout.predicts_change else window.target
        offsets = () if layout.differences else tuple(centres.tolist())
        design = replace(design, offsets=offsets, target_offset=offset, target_spread=spread or unit)
    power = layout.width * float(spreads @ spreads)
    if options.preprocess is None and (options.method in ("lms", "nlms") or options.kernel == "poly"):
        power += layout.width * float(centres @ centres)
    if options.method == "nlms":
        design = replace(design, eps_unit=power)
    # Two Gaussian samples differ by 1.13 standard deviations on average.
    distance = 1.13 * layout.width * float(spreads.sum()) if options.kernel == "laplacian" else 2 * power
    return Outline(design, 1 / distance, 0.5 / power if options.method == "lms" else 1.0)


def _size(options: Options) -> int | None:
    if options.method in ("lms", "nlms"):
        return None
    if options.max_size is not None:
        return options.max_size
    if options.method == "krls":
        return KRLS_SIZE if options.preprocess is None else OPEN_SIZE
    if options.mu0 is None or options.on_core:
        return options.core.entries
    return None if options.preprocess is None else OPEN_SIZE
