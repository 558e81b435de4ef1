"""`run()` with "svc" or "svr": hold out some rows, fit on the rest, and score."""

import os
import time
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .. import files
from ..checks import as_dense, as_table, as_targets, as_weights, known_options, number, whole
from ..estimator import column_names
from . import inputs
from .estimators import SVC, SVR
from .results import ClassifierResult, RegressorResult, SvmResult

DATA_OPTIONS = ("label", "ignore", "decimal", "sample_weight")


@dataclass
class Examples:
    """A user's rows, all of them, and which are fit to learn from."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    usable: np.ndarray  # the rows without a gap
    groups: np.ndarray  # for each of those, its class's index, or 0 in a regression
    feature_names: np.ndarray | None
    target_name: str
    notes: list[str]

    def fit(self, model: SVC | SVR, train: np.ndarray) -> None:
        model.fit(self.features(model, train, train), self.y[train], self.weights[train])
        if self.feature_names is not None and model.kernel != "precomputed":
            model.feature_names_in_ = self.feature_names

    def features(self, model: SVC | SVR, rows: np.ndarray, train: np.ndarray) -> np.ndarray:
        if model.kernel != "precomputed":
            return self.X[rows]
        inputs.check_symmetric(self.X, "the precomputed kernel")
        return self.X[np.ix_(rows, train)]


def set_up(
    data: Any, targets: Any, algorithm: str, options: dict[str, Any], also_known: tuple[str, ...] = ()
) -> tuple[SVC | SVR, Examples]:
    """The unfitted model and the rows that `run()`'s arguments describe."""
    classifies = algorithm == "svc"
    model = (SVC if classifies else SVR)(preprocess="auto")
    known_options(options, [*model.get_params(), *DATA_OPTIONS, *also_known], algorithm)
    model.set_params(**{name: value for name, value in options.items() if name not in DATA_OPTIONS})
    label, ignore, decimal, sample_weight = map(options.get, DATA_OPTIONS)

    is_file = isinstance(data, str | os.PathLike)
    if targets is None and (is_file or hasattr(data, "columns")):
        table = files.read_labelled(data, label, ignore, decimal=decimal, classes=classifies)
        data, targets, target_name, notes = table.X, table.y, table.label_name, list(table.notes)
        names = np.array(table.feature_names, object) if table.feature_names else None
    elif targets is None or is_file or not (label is ignore is decimal is None):
        raise ValueError(
            "give features and targets, as run(X, y, ...), or one file or DataFrame that holds both, as "
            "run(table, label=..., ignore=...)"
        )
    else:
        names, notes = column_names(data), []
        target_name = str(getattr(targets, "name", None) or "target")

    X = as_dense(as_table(data))
    y = (inputs.as_labels if classifies else as_targets)(targets, len(X))
    weights, usable = as_weights(sample_weight, len(X)), _rows_without_gaps(X, y)
    groups = inputs.encode_labels(y[usable])[1] if classifies else np.zeros(len(usable), np.intp)
    return model, Examples(X, y, weights, usable, groups, names, target_name, notes)


def run_svm(
    data: Any, targets: Any, algorithm: str, *, test_size: float = 0.3, seed: int = 0, **options: Any
) -> SvmResult:
    model, examples = set_up(data, targets, algorithm, options, ("test_size", "seed"))
    started = time.perf_counter()
    train, test = (
        examples.usable[part] for part in split(examples.groups, test_size, whole("seed", seed, 0))
    )
    examples.fit(model, train)
    found = model._predict(examples.features(model, test, train))
    return (ClassifierResult if isinstance(model, SVC) else RegressorResult)(
        model=model,
        backend=str(model.backend_),
        seconds=time.perf_counter() - started,
        predictions=found.values,
        targets=examples.y[test],
        cycles=None if model.cycles_ is None else model.cycles_ + (found.cycles or 0),
        features=examples.X,
        train_rows=train,
        test_rows=test,
        train_targets=examples.y[train],
        target_name=examples.target_name,
        skipped=len(examples.X) - len(examples.usable),
        host_rows=0 if model.backend_ == "cpu" else found.host_rows,
        notes=examples.notes,
    )


def _rows_without_gaps(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    known = np.isfinite(X)
    unlabelled = inputs.missing_labels(y)
    if y.dtype.kind in "OU":
        unlabelled[~unlabelled] = y[~unlabelled] == ""
    rows = np.flatnonzero(known.all(axis=1) & ~unlabelled)
    if not len(rows):
        gaps = len(X) - known.sum(axis=0)
        worst = f"feature {gaps.argmax() + 1}" if gaps.max() > unlabelled.sum() else "the target"
        raise ValueError(f"every row has a gap, and {worst} has the most; fill it in, or leave it out")
    return rows


def shuffle_within(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows of the first group in random order, then those of the next."""
    shuffled = rng.permutation(len(groups))
    return shuffled[np.argsort(groups[shuffled], kind="stable")]


def split(groups: np.ndarray, test_size: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows, each in rising order. Every group gives its share of the test rows, and keeps
    at least one row for training. A `test_size` of 0 makes every row both."""
    count = len(groups)
    if test_size == 0:
        return np.arange(count), np.arange(count)
    if isinstance(test_size, Integral):
        wanted = whole("test_size", test_size, 0, count - 1)
    else:
        wanted = max(round(number("test_size", test_size, 0, 1) * count), 1)
    sizes = np.bincount(groups)
    shuffled = shuffle_within(groups, np.random.default_rng(seed))
    # Rows are taken in the order of their relative places in their own groups, but never a group's last.
    rank, size = np.arange(count) - np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    spare = rank < size - 1
    if not spare.any():
        raise ValueError(
            "no row can be spared for a test; give more rows, or test_size=0 to train on them all"
        )
    held = np.zeros(count, bool)
    held[shuffled[spare][np.argsort(((rank + 0.5) / size)[spare], kind="stable")[:wanted]]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)
