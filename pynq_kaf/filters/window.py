"""A stretch of recent samples, and the robust figures that automatic choices take from it."""

from functools import cached_property

import numpy as np

from .design import Layout

FEWEST_ROWS = 24  # on which a score means anything
OUTLIER_SPREADS = 6  # in a score, a larger error counts as one of this size


class Window:
    """The last `rows` targets of `y`, with the samples before them that their taps need."""

    def __init__(self, x: np.ndarray, y: np.ndarray, rows: int, horizon: int, forecast: bool) -> None:
        self.x, self.y = np.ascontiguousarray(x, np.float64), np.ascontiguousarray(y, np.float64)
        self.rows, self.horizon, self.forecast = min(rows, len(y)), horizon, forecast
        self.channels = 1 if x.ndim == 1 else x.shape[1]
        self.start = len(y) - self.rows
        self.scored = slice(len(y) - self.rows // 2, len(y))

    def span(self, layout: Layout) -> tuple[int, int]:
        """The targets that have a whole row under this layout."""
        return max(self.start, layout.first), min(len(self.y), len(self.x) - layout.shift)

    @property
    def starts_flat(self) -> bool:
        """Whether the targets stay the same through the first half, or through all of a short window."""
        early = self.y[self.start :][: max(self.rows // 2, FEWEST_ROWS)]
        early = early[np.isfinite(early)]
        return not len(early) or early.min() == early.max()

    @cached_property
    def naive_errors(self) -> np.ndarray:
        """For each target, the error of repeating the last value, or for a second signal that of its mean."""
        if not self.forecast:
            return self.y - self.target[0]
        errors = np.full(len(self.y), np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            errors[self.horizon :] = self.y[self.horizon :] - self.y[: -self.horizon]
        return errors

    @cached_property
    def target(self) -> tuple[float, float]:
        return _centre_and_spread(self.y[self.start :])

    @cached_property
    def change(self) -> float:
        """The typical size of a naive error."""
        return float(np.hypot(*_centre_and_spread(self.naive_errors[self.start :])))

    @cached_property
    def levels(self) -> np.ndarray:
        """The centre and the spread of each channel, with shape (2, channels)."""
        return np.array([_centre_and_spread(column) for column in self._columns]).T

    @cached_property
    def differences(self) -> np.ndarray:
        """The spread of each channel's differences. A steep trend widens it, so that they stay in range."""
        with np.errstate(invalid="ignore", over="ignore"):
            slope, spread = np.array([_centre_and_spread(np.diff(column)) for column in self._columns]).T
        return np.maximum(spread, np.abs(slope) / 8)

    @property
    def _columns(self) -> np.ndarray:
        return self.x.reshape(len(self.x), -1)[max(0, self.start - self.horizon) :].T

    def score(self, predictions: np.ndarray) -> float:
        """The error of predictions for the last targets, over the second half, relative to the naive one."""
        count = min(len(predictions), self.scored.stop - self.scored.start)
        if not count or not self.change:
            return 1.0
        with np.errstate(invalid="ignore", over="ignore"):
            pair = (
                np.array([self.y[-count:] - predictions[-count:], self.naive_errors[-count:]]) / self.change
            )
            pair = np.minimum(pair * pair, OUTLIER_SPREADS**2)
        own, naive = pair[:, ~np.isnan(pair).any(axis=0)].sum(axis=1)
        return float(own / naive) if naive else 1.0


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation, after clipping to the 1st and 99th percentiles."""
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return 0.0, 0.0
    trim = max(len(ordered) // 100, 2) if len(ordered) >= 12 else 0
    low, high = ordered[trim], ordered[-1 - trim]
    if low == high:  # the rare values are all the signal that there is
        low, high = ordered[0], ordered[-1]
    if low == high:
        return float(low), 0.0
    middle, half = low / 2 + high / 2, high / 2 - low / 2
    unit = (np.clip(ordered, low, high) - middle) / half  # squares of the values themselves could overflow
    return float(middle + half * unit.mean()), float(half * unit.std())
