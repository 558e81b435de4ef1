"""`run()` with "svc" or "svr": hold out some rows, fit on the rest, and score."""

import os
import time
from numbers import Integral
from typing import Any

import numpy as np

from .. import files
from ..checks import known_options, number, whole
from . import inputs
from .estimators import SVC, SVR
from .results import ClassifierResult, RegressorResult, SvmResult

RUN_OPTIONS = ("label", "ignore", "decimal", "test_size", "seed", "sample_weight")


def run_svm(
    data: Any,
    targets: Any,
    algorithm: str,
    *,
    label: Any = None,
    ignore: Any = None,
    decimal: str | None = None,
    test_size: float = 0.3,
    seed: int = 0,
    sample_weight: Any = None,
    preprocess: str | None = "auto",
    **options: Any,
) -> SvmResult:
    classifies = algorithm == "svc"
    model = (SVC if classifies else SVR)(preprocess=preprocess)
    known_options(options, [*model.get_params(), *RUN_OPTIONS], algorithm)
    model.set_params(**options)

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
        names, target_name, notes = (
            inputs.feature_names(data),
            str(getattr(targets, "name", None) or "target"),
            [],
        )

    started = time.perf_counter()
    X = inputs.as_dense(inputs.as_table(data))
    y = inputs.as_column(targets, len(X), numeric=not classifies)
    weights = inputs.as_weights(sample_weight, len(X))
    whole_rows = _rows_without_gaps(X, y)
    groups = inputs.encode_labels(y[whole_rows])[1] if classifies else np.zeros(len(whole_rows), np.intp)
    train, test = (whole_rows[part] for part in split(groups, test_size, whole("seed", seed, 0)))

    precomputed = model.kernel == "precomputed"
    if precomputed:
        inputs.check_symmetric(X, "the precomputed kernel")
    columns = X[:, train] if precomputed else X
    model.fit(columns[train], y[train], weights[train])
    if names is not None and not precomputed:
        model.feature_names_in_ = names
    found = model._predict(columns[test])
    return (ClassifierResult if classifies else RegressorResult)(
        model=model,
        backend=str(model.backend_),
        seconds=time.perf_counter() - started,
        predictions=found.values,
        targets=y[test],
        cycles=None if model.cycles_ is None else model.cycles_ + (found.cycles or 0),
        features=X,
        train_rows=train,
        test_rows=test,
        train_targets=y[train],
        target_name=target_name,
        skipped=len(X) - len(whole_rows),
        host_rows=0 if model.backend_ == "cpu" else found.host_rows,
        notes=notes,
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
    shuffled = np.random.default_rng(seed).permutation(count)
    shuffled = shuffled[np.argsort(groups[shuffled], kind="stable")]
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
