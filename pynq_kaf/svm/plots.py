"""The plots of an SVM's result."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..result import plot_text
from .inputs import class_codes, standard_scale
from .results import ClassifierResult, OneClassResult, RegressorResult, SvmResult, shorten

MOST_POINTS = 3000
MOST_RINGS = 150  # more would hide the rows
MOST_NAMED_CLASSES = 10  # as many as Matplotlib has default colours
SIZE = (10, 5)


def draw_classifier(figure: Figure, result: ClassifierResult) -> None:
    left, right = _panels(figure, result)
    names = [_short(name, 14) for name in result.class_names]
    if result.targets is None:
        left.bar(range(len(names)), result._counts(result.predictions))
        left.set(xlabel="predicted class", ylabel="rows", title="Predictions")
        _name_classes(left, names)
    else:
        _draw_confusion(left, result, names)
    if right is None:
        return
    points = _project(right, result)
    codes = class_codes(result.train_targets[result.drawn], result.classes.tolist())[1]
    if len(names) <= MOST_NAMED_CLASSES:
        groups = [points[codes == code] for code in range(len(names))]
        dots = [_dots(right, group, zorder=2 - len(group) / len(points)) for group in groups]  # rare on top
    else:
        _dots(right, points, c=codes, cmap="turbo")
        dots, names = [], []
    _ring_support(right, result, points, dots, names)


def draw_regressor(figure: Figure, result: RegressorResult) -> None:
    left, right = _panels(figure, result)
    name = _short(result.target_name, 30)
    if result.targets is None:
        left.hist(result.predictions, bins=40)
        left.set(xlabel=f"predicted {name}", ylabel="rows", title="Predictions")
    else:
        targets, predictions = result._scored
        some = _some(len(targets), MOST_POINTS)
        left.scatter(targets[some], predictions[some], s=12, linewidths=0, label="test row")
        ends = [targets.min(), targets.max()]
        left.plot(ends, ends, color="black", linewidth=0.8, label="exact")
        title = f"MSE {result.mse:.4g} ({result.baseline_name} {result.baselines['mean']:.4g})"
        left.set(xlabel=f"true {name}", ylabel=f"predicted {name}", title=title)
        _legend_below(left, *left.get_legend_handles_labels())
    left.locator_params(nbins=5)
    if right is not None:
        points = _project(right, result)
        figure.colorbar(_dots(right, points, c=result.train_targets[result.drawn]), ax=right, label=name)
        _ring_support(right, result, points, [], [])


def draw_one_class(figure: Figure, result: OneClassResult) -> None:
    left, right = _panels(figure, result)
    values = result.decisions
    groups = {"test row": values}
    if result.targets is not None:
        groups = {"normal row": values[result.targets > 0], "true outlier": values[result.targets < 0]}
    edges = np.histogram_bin_edges(values, 40)
    for label, group in groups.items():
        left.hist(group, edges.tolist(), alpha=0.7, label=label)
    left.axvline(0, color="black", linewidth=0.8, label="boundary")
    title = f"{result.outlier_share:.1%} of the test rows are flagged"
    left.set(xlabel="decision value (negative for an outlier)", ylabel="rows", title=title)
    _legend_below(left, *left.get_legend_handles_labels())
    if right is not None:
        points = _project(right, result)
        _ring_support(right, result, points, [_dots(right, points)], ["training row"])


def _panels(figure: Figure, result: SvmResult) -> tuple[Axes, Axes | None]:
    """One for the test rows, and one for any training rows."""
    if result.drawn is None:
        return figure.add_subplot(), None
    figure.set_size_inches(SIZE)
    return figure.add_subplot(121), figure.add_subplot(122)


def _draw_confusion(axes: Axes, result: ClassifierResult, names: list[str]) -> None:
    counts = result.confusion
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    title = (
        f"Accuracy {result.accuracy:.1%} (majority class {result.baselines['majority class']:.1%})\n"
        f"balanced accuracy {result.balanced_accuracy:.1%}"
    )
    axes.set(xlabel="predicted class", ylabel="true class", title=title)
    axes.set_yticks(*_name_classes(axes, names))
    if len(names) > MOST_NAMED_CLASSES:
        axes.figure.colorbar(image, ax=axes, label="share of the true class", format=PercentFormatter(1))
        return
    for (true, predicted), count in np.ndenumerate(counts):
        share = shares[true, predicted]
        text = f"{count}\n{share:.0%}" if len(names) <= 5 else str(count)
        colour = "white" if share > 0.5 else "black"
        axes.text(
            predicted, true, text, ha="center", va="center", color=colour, size=min(12, 80 / len(names))
        )


def _name_classes(axes: Axes, names: list[str]) -> tuple[range, list[str]]:
    ticks = range(0, len(names), -(-len(names) // MOST_NAMED_CLASSES))
    labels = [names[tick] for tick in ticks]
    crowded = len(labels) * max(map(len, labels)) > 30
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
    axes.set_xticks(ticks, labels, **slant)
    return ticks, labels


def _project(axes: Axes, result: SvmResult) -> np.ndarray:
    """The drawn training rows' places in a plane. Labels the axes to match."""
    rows, model = result.drawn_features, result.model
    names = list(getattr(model, "feature_names_in_", ["feature 1", "feature 2"]))
    if rows.shape[1] == 1:
        heights = result.train_targets if isinstance(result, RegressorResult) else result.train_rows
        rows = np.column_stack([rows, heights[result.drawn]])
        names = [names[0], result.target_name if isinstance(result, RegressorResult) else "row"]
    elif rows.shape[1] > 2 or model.categories_:
        rows, names = _principal_components(rows), ["first principal component", "second principal component"]
    axes.set(xlabel=_short(names[0], 30), ylabel=_short(names[1], 30))
    axes.locator_params(nbins=5)
    return rows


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
    axes: Axes, result: SvmResult, points: np.ndarray, dots: list[Any], names: list[str]
) -> None:
    support, trained = result.model.support_, len(result.train_rows)
    ringed = points[np.isin(result.drawn, support)]
    ringed = ringed[_some(len(ringed), MOST_RINGS)]
    rings = _dots(axes, ringed, s=36, facecolors="none", edgecolors="black", linewidths=0.5, zorder=3)
    part = f"\n({len(points):,} rows drawn)" if len(points) < trained else ""
    axes.set_title(f"{len(support):,} support vectors in {trained:,} training rows{part}")
    name = "support vector" + f" ({len(ringed)} ringed)" * (len(ringed) < len(support))
    _legend_below(axes, [*dots, rings], [*names, name])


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


def _some(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _short(text: str, most: int) -> str:
    return plot_text(shorten(text, most))
