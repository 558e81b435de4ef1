"""The plots of an SVM's result."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..result import plot_text
from .inputs import standard_scale
from .results import ClassifierResult, RegressorResult, SvmResult, shorten

MOST_POINTS = 3000
MOST_NAMED_CLASSES = 10  # as many as Matplotlib has default colours
SIZE = (10, 5)


def draw_classifier(figure: Figure, result: ClassifierResult) -> None:
    figure.set_size_inches(SIZE)
    left, right = figure.add_subplot(121), figure.add_subplot(122)
    names = [_short(name, 14) for name in result.class_names]
    _draw_confusion(left, result, names)
    shown, points = _project(right, result)
    codes = np.searchsorted(result.classes, result.train_targets[shown])
    if len(names) <= MOST_NAMED_CLASSES:
        dots = [_dots(right, points[codes == code]) for code in range(len(names))]
    else:
        _dots(right, points, c=codes, cmap="turbo")
        dots, names = [], []
    _ring_support(right, result, shown, points, dots, names)


def draw_regressor(figure: Figure, result: RegressorResult) -> None:
    figure.set_size_inches(SIZE)
    left, right = figure.add_subplot(121), figure.add_subplot(122)
    name, tested = _short(result.target_name, 30), _some(len(result.targets))
    left.scatter(result.targets[tested], result.predictions[tested], s=12, linewidths=0, label="test row")
    ends = [result.targets.min(), result.targets.max()]
    left.plot(ends, ends, color="black", linewidth=0.8, label="exact")
    title = f"MSE {result.mse:.4g} (training mean {result.baselines['mean']:.4g})"
    left.set(xlabel=f"true {name}", ylabel=f"predicted {name}", title=title)
    left.locator_params(nbins=5)
    _legend_below(left, *left.get_legend_handles_labels())
    shown, points = _project(right, result)
    dots = _dots(right, points, c=result.train_targets[shown])
    figure.colorbar(dots, ax=right, label=name)
    _ring_support(right, result, shown, points, [], [])


def _draw_confusion(axes: Axes, result: ClassifierResult, names: list[str]) -> None:
    counts = result.confusion
    image = axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto")
    title = f"Accuracy {result.accuracy:.1%} (majority class {result.baselines['majority class']:.1%})"
    axes.set(xlabel="predicted class", ylabel="true class", title=title)
    ticks = range(0, len(names), -(-len(names) // MOST_NAMED_CLASSES))
    labels = [names[tick] for tick in ticks]
    crowded = len(labels) * max(map(len, labels)) > 30
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
    axes.set_xticks(ticks, labels, **slant)
    axes.set_yticks(ticks, labels)
    if len(names) > MOST_NAMED_CLASSES:
        axes.figure.colorbar(image, ax=axes, label="test rows", ticks=MaxNLocator(integer=True))
        return
    for (true, predicted), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(
            predicted, true, str(count), ha="center", va="center", color=colour, size=min(12, 80 / len(names))
        )


def _project(axes: Axes, result: SvmResult) -> tuple[np.ndarray, np.ndarray]:
    """Some of the training rows, and their places in a plane. Labels the axes to match."""
    shown = _some(len(result.train_rows))
    rows = result.features[result.train_rows[shown]]
    names = getattr(result.model, "feature_names_in_", ["feature 1", "feature 2"])
    if rows.shape[1] == 1:
        heights = (
            result.train_targets[shown] if isinstance(result, RegressorResult) else result.train_rows[shown]
        )
        rows = np.column_stack([rows, heights])
        names = [names[0], result.target_name if isinstance(result, RegressorResult) else "row"]
    elif rows.shape[1] > 2:
        rows, names = _principal_components(rows), ["first principal component", "second principal component"]
    axes.set(xlabel=_short(names[0], 30), ylabel=_short(names[1], 30))
    axes.locator_params(nbins=5)
    return shown, rows


def _principal_components(rows: np.ndarray) -> np.ndarray:
    """Of the standardised rows, by subspace iteration, which is quick for any number of features."""
    mean, scale = standard_scale(rows)
    rows = (rows - mean) / scale
    basis = np.random.default_rng(0).normal(size=(rows.shape[1], min(rows.shape[1], 10)))
    for _ in range(8):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    points = rows @ basis
    return points @ np.linalg.eigh(points.T @ points)[1][:, :-3:-1]


def _ring_support(
    axes: Axes, result: SvmResult, shown: np.ndarray, points: np.ndarray, dots: list[Any], names: list[str]
) -> None:
    support = result.model.support_
    ringed = points[np.isin(shown, support)]
    rings = _dots(
        axes,
        ringed,
        s=36,
        facecolors="none",
        edgecolors="black",
        linewidths=0.5 if len(ringed) < 400 else 0.2,
    )
    part = f"\n({len(shown):,} rows drawn)" if len(shown) < len(result.train_rows) else ""
    axes.set_title(f"{len(support):,} support vectors in {len(result.train_rows):,} training rows{part}")
    _legend_below(axes, [*dots, rings], [*names, "support vector"])


def _dots(axes: Axes, points: np.ndarray, **style: Any) -> Any:
    return axes.scatter(points[:, 0], points[:, 1], **{"s": 12, "linewidths": 0, **style})


def _legend_below(axes: Axes, handles: list[Any], labels: list[str]) -> None:
    axes.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.16),
        ncol=3,
        frameon=False,
        fontsize="small",
    )


def _some(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_POINTS])


def _short(text: str, most: int) -> str:
    return plot_text(shorten(text, most))
