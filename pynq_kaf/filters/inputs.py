"""Checks the shapes of a filter's inputs, and brings them to the form that a stream takes."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ..files import as_numbers

Form = Literal["forecast", "signals", "matrix"]


class Samples(NamedTuple):
    x: np.ndarray  # one-dimensional for one channel, or with a column for each of several
    y: np.ndarray | None  # None for a forecast
    form: Form

    def part(self, span: slice) -> "Samples":
        return Samples(self.x[span], None if self.y is None else self.y[span], self.form)


def signal(values: Any, name: str) -> np.ndarray:
    """A 1-D array for one channel, or a 2-D one with a column for each of several."""
    return _squeezed(_array(values, name))


def _squeezed(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1:] == (1,) else values


def _array(values: Any, name: str) -> np.ndarray:
    values = as_numbers(values, name)
    if values.ndim == 1 and len(values):
        return values
    if values.ndim == 0:
        return values.reshape(1)
    if values.ndim > 2:
        raise ValueError(f"{name} has shape {values.shape}; it must be (samples,) or (samples, features)")
    if not values.size:
        raise ValueError(f"{name} is empty: it has shape {values.shape}")
    return values


def with_inputs(series: np.ndarray, inputs: Any) -> np.ndarray:
    """A series to forecast, followed by the other channels that help."""
    if series.ndim != 1:
        raise ValueError(
            f"X has shape {series.shape} and no targets; pass y, or for a forecast pass one series, "
            "with any other channels as inputs="
        )
    if inputs is None:
        return series
    others = signal(inputs, "inputs")
    if len(others) != len(series):
        raise ValueError(f"inputs has {len(others):,} samples but the series has {len(series):,}")
    return np.column_stack((series, others))


def prepare(x: Any, y: Any, inputs: Any) -> Samples:
    x = _array(x, "X")
    if y is None:
        return Samples(
            x if x.ndim == 1 and inputs is None else with_inputs(_squeezed(x), inputs), None, "forecast"
        )
    if inputs is not None:
        raise ValueError("inputs= is for a forecast; with targets, give every channel as a column of X")
    y = signal(y, "y")
    if y.ndim != 1:
        raise ValueError(f"y has shape {y.shape}, but a filter has one target: it must be ({len(x)},)")
    if len(x) != len(y):
        raise ValueError(
            f"X has shape {x.shape} and y has {y.shape}; X must be ({len(y)}, features), or a signal "
            f"of shape ({len(y)},) to be tapped"
        )
    return Samples(_squeezed(x), y, "matrix" if x.ndim == 2 else "signals")


def target_signal(x: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    """A forecast has no `y`, and its targets are the first channel."""
    return y if y is not None else x if x.ndim == 1 else x[:, 0]
