"""Checks on an SVM's data. Where scikit-learn's users know a message by some words, it has those words."""

from typing import Any

import numpy as np

from ..files import as_numbers
from .exceptions import DataConversionWarning, warn
from .solver import Kernel

MAX_DENSE_BYTES = 2 << 30  # of a sparse matrix, once it is dense
MAX_CLASSES = 2000
CHUNK_VALUES = 1 << 17  # in the temporary arrays of a pass over the data


def as_table(X: Any) -> Any:
    """`X` with two dimensions: an array of numbers, or a CSR matrix."""
    table = X if hasattr(X, "tocsr") else as_numbers(X, "X")
    if table.ndim != 2:
        raise ValueError(
            f"X has shape {table.shape}, not (rows, features). Reshape your data with X.reshape(-1, 1) if it "
            "is one feature, or X.reshape(1, -1) if it is one row"
        )
    for size, what in zip(table.shape, ("sample", "feature")):
        if not size:
            raise ValueError(f"X has 0 {what}(s) (shape={table.shape}) while a minimum of 1 is required.")
    return table if isinstance(table, np.ndarray) else table.tocsr()


def as_dense(table: Any) -> np.ndarray:
    if not isinstance(table, np.ndarray):
        size = 8 * table.shape[0] * table.shape[1]
        if size > MAX_DENSE_BYTES:
            raise ValueError(
                f"X is sparse, and its dense form would take {size / 2**30:.1f} GiB; the limit is "
                f"{MAX_DENSE_BYTES >> 30} GiB. Use fewer features, or pass X.toarray() if it fits in memory"
            )
        table = as_numbers(table.toarray(), "X")
    return np.ascontiguousarray(table, np.float64)


def check_finite(values: Any, name: str) -> np.ndarray:
    """`values`, an array or a sparse matrix, unless one of them is NaN or infinite."""
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()):
            return values
    if isinstance(values, np.ndarray):
        places = np.argwhere(~np.isfinite(values))
    else:
        entries = values.tocoo()
        places = np.column_stack([entries.row, entries.col])[~np.isfinite(entries.data)]
    for place in places[:1]:
        found = "NaN" if np.isnan(values[tuple(place)]) else "infinity"
        raise ValueError(f"{name}[{', '.join(map(str, place))}] is {found}; fill in or leave out such values")
    return values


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


def feature_names(X: Any) -> np.ndarray | None:
    names = list(getattr(X, "columns", ()))
    return np.array(names, object) if names and all(isinstance(name, str) for name in names) else None


def as_column(y: Any, rows: int, numeric: bool) -> np.ndarray:
    if y is None:
        raise ValueError("an SVM requires y to be passed, but the target y is None")
    column = as_numbers(y, "y").astype(np.float64, copy=False) if numeric else np.asarray(y)
    if not numeric and isinstance(y, np.ma.MaskedArray) and y.mask.any():
        column = np.where(y.mask, np.array(None), column.astype(object))
    if column.dtype.kind == "U" and isinstance(y, list | tuple):
        items = np.array(y, object)
        if not all(isinstance(item, str) for item in items.flat):  # NumPy would turn a NaN into "nan"
            column = items
    if column.shape == (rows, 1):
        warn(
            DataConversionWarning, "A column-vector y was passed when a 1d array was expected: use y.ravel()"
        )
        column = column[:, 0]
    if column.shape != (rows,):
        raise ValueError(f"y has shape {column.shape}, and X has {rows} rows; give one target for each row")
    return column


def missing_labels(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "O":
        gaps = (x is None or type(x).__name__ == "NAType" or x != x for x in y.tolist())
        return np.fromiter(gaps, bool, len(y))
    return ~np.isfinite(y) if y.dtype.kind in "fmM" else np.zeros(len(y), bool)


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


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = as_numbers(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}; give one weight for each of {rows} rows")
    weights = check_finite(weights * np.ones(rows), "sample_weight")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample weights must be zero or more, and at least one weight must be above zero")
    return weights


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
