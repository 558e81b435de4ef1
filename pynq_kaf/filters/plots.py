"""A filter's predictions and its learning curve."""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from ..result import plot_text
from .result import NAIVE, FilterResult

SHOWN = 200  # samples in the upper plot
BINS = 60
MOST_PER_BIN = 1 << 16


def draw(result: FilterResult, figure: Figure) -> None:
    upper, lower = figure.subplots(2)
    figure.suptitle(plot_text(f"{result.title} (back end: {result.backend})"), wrap=True)
    count = len(result.predictions)
    last = slice(max(result.warmup, count - SHOWN), count)
    samples = result.first + np.arange(last.start, last.stop)
    joined = result.forecasts
    upper.plot(
        samples, result.targets[last], "-" if joined else "o", color="0.55", lw=2.5, ms=5, label="actual"
    )
    upper.plot(
        samples, result.predictions[last], "-" if joined else ".", color="C0", lw=1.2, label="predicted"
    )
    upper.set(xlabel="sample", ylabel=plot_text(result.name))
    upper.set_title(f"The last {len(samples)} predictions", loc="left")

    edges = np.unique(
        np.linspace(result.warmup, count, min(BINS, (count - result.warmup) // 10 + 1) + 1).astype(np.int64)
    )
    bins = [slice(low, min(high, low + MOST_PER_BIN)) for low, high in pairwise(edges)]
    middles = result.first + (edges[1:] + edges[:-1]) / 2
    curves = np.array(
        [[_mse(result.targets[b], guess) for guess in (result.naive(b), result.predictions[b])] for b in bins]
    )
    lower.plot(middles, curves[:, 0], ".-", color="C1", label=NAIVE)
    lower.plot(middles, curves[:, 1], ".-", color="C0", label="this filter")
    if result.warmup:
        lower.axvspan(result.first, result.first + result.warmup, color="0.92", label="warm-up")
    scale = "log" if (curves > 0).any() else "linear"
    lower.set(xlabel="sample", ylabel="mean squared error", yscale=scale)
    lower.set_title("Learning curve", loc="left")
    for axes in (upper, lower):
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncol=3, frameon=False, borderaxespad=0)
        axes.grid(alpha=0.3)


def _mse(targets: np.ndarray, predictions: np.ndarray) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        squares = np.subtract(targets, predictions, dtype=np.float64) ** 2
    squares = squares[np.isfinite(squares)]
    return float(squares.mean()) if len(squares) else np.nan
