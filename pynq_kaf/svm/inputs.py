"""The checks and statistics of its data that only an SVM needs."""

from typing import Any

import numpy as np

from ..checks import one_for_each, require_targets
from .solver import Kernel
from .tables import match

MAX_CLASSES = 2000
CHUNK_VALUES = 1 << 17  # in the temporary arrays of a pass over the data


def check_symmetric(matrix: np.ndarray, name: str) -> None:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} has shape {matrix.shape}; it must be a square matrix")
    probe = np.sin(np.arange(1.0, len(matrix) + 1) ** 2)  # two products cost far less than a transpose
    left, right = probe @ matrix, matrix @ probe
    if np.abs(left - right).max() > 1e-5 * max(np.abs(right).max(), np.abs(matrix.diagonal()).max()):
        raise ValueError(f"{name} is not symmetric; pass the mean of it and its transpose if that is meant")


def check_kernel(kernel: Kernel, samples: np.ndarray) -> None:
    if kernel.kind == "precomputed":
        check_symmetric(samples, "the precomputed kernel")


def as_labels(y: Any, rows: int) -> np.ndarray:
    """A label for each row, of any type. A masked one becomes None."""
    require_targets(y)
    labels = np.asarray(y)
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        labels = np.where(y.mask, np.array(None), labels.astype(object))
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        items = np.array(y, object)
        if not all(isinstance(item, str) for item in items.flat):  # NumPy would turn a NaN into "nan"
            labels = items
    return one_for_each(labels, rows)


def missing_labels(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "O":
        gaps = (x is None or type(x).__name__ == "NAType" or x != x for x in y.tolist())
        return np.fromiter(gaps, bool, len(y))
    return ~np.isfinite(y) if y.dtype.kind in "fmM" else np.zeros(len(y), bool)


def unlabelled(y: np.ndarray) -> np.ndarray:
    """As `missing_labels`, and also the empty text that stands for a gap in a file."""
    missing = missing_labels(y)
    if y.dtype.kind in "OU":
        missing[~missing] = y[~missing] == ""
    return missing


def class_codes(labels: np.ndarray, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
    """`classes` with any new labels added, and each label's index there."""
    classes, codes = match(labels.tolist(), classes)
    if len(classes) > 2 * MAX_CLASSES:
        raise ValueError(f"the labels have {len(classes):,} different values; check that they are classes")
    return classes, codes


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's index among them."""
    for row in np.flatnonzero(missing_labels(y))[:1]:
        raise ValueError(f"y[{row}] is {y[row]}: Input y contains NaN, infinity or None; leave out such rows")
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"the labels cannot be sorted ({error}); make them all numbers or all text") from None
    if y.dtype.kind in "fc" and len(classes) > max(2, len(y) / 4) and (classes != classes.round()).any():
        raise ValueError(
            f"Unknown label type: continuous. y has {len(classes):,} different values in {len(y):,} rows; "
            "use SVR (algorithm 'svr') to predict a quantity, or name the column that holds the classes"
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}; check that it holds labels "
            "and not IDs, or use SVR (algorithm 'svr') to predict a quantity"
        )
    return classes, codes


def variance(X: np.ndarray) -> float:
    """X.var(), without a copy of X."""
    values, mean, total = X.ravel(), X.mean(), 0.0
    for first in range(0, X.size, CHUNK_VALUES):
        offsets = values[first : first + CHUNK_VALUES] - mean
        total += np.einsum("i,i", offsets, offsets)
    return float(total / X.size)


def standard_scale(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. A constant column gets a scale of 1."""
    offsets = X - X[0]  # exactly 0 in a constant column
    reach = np.maximum(offsets.max(axis=0), -offsets.min(axis=0))
    constant = reach == 0
    reach = np.where(constant, 1.0, reach)
    offsets /= reach  # so that no square overflows
    mean = offsets.mean(axis=0)
    offsets -= mean
    spread = np.sqrt(np.einsum("i...,i...->...", offsets, offsets) / len(X))
    return X[0] + mean * reach, np.where(constant, 1.0, spread * reach)
