"""Checks on arguments and data, with messages that give the value found and the values allowed.

Where scikit-learn's users know a message by some words, it has those words.
"""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, get_type_hints

import numpy as np

from .errors import DataConversionWarning, warn
from .files import as_numbers

MAX_DENSE_BYTES = 2 << 30  # of a sparse matrix, once it is dense


def whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or not low <= int(value) <= high:
        allowed = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} is {value!r}; it must be a whole number {allowed}")
    return int(value)


def number(name: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    """A finite number strictly between the two bounds."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)) or not above < float(value) < below:
        bounds = [f"{word} {at:g}" for word, at in [("above", above), ("below", below)] if math.isfinite(at)]
        raise ValueError(f"{name} is {value!r}; it must be a finite number {' and '.join(bounds)}".rstrip())
    return float(value)


def one_of(name: str, value: Any, allowed: Collection[Any]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(map(repr, allowed))}")
    return value


def known_options(given: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            close = get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(sorted(known))}"
            raise TypeError(f"{owner} has no option {name!r}; {hint}")


def typed(cls: Any, fields: dict[str, Any]) -> Any:
    """`cls(**fields)` from a saved file, if each field that holds numbers has its declared type."""
    for name, declared in get_type_hints(cls).items():
        value = fields[name]
        if declared == tuple[float, ...]:
            fields = {**fields, name: tuple(number(name, item) for item in value)}
        elif declared is float:
            fields = {**fields, name: value if value == math.inf else number(name, value)}
        elif declared is int:
            whole(name, value, -(2**62), 2**62)
    return cls(**fields)


def check_not_empty(shape: tuple[int, ...], name: str = "X") -> None:
    for size, what in zip(shape, ("sample", "feature")):
        if not size:
            raise ValueError(f"{name} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")


def as_table(X: Any) -> Any:
    """`X` with two dimensions: an array of numbers, or a CSR matrix."""
    table = X if hasattr(X, "tocsr") else as_numbers(X, "X")
    if table.ndim != 2:
        raise ValueError(
            f"X has shape {table.shape}, not (rows, features). Reshape your data with X.reshape(-1, 1) if it "
            "is one feature, or X.reshape(1, -1) if it is one row"
        )
    check_not_empty(table.shape)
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


def check_finite(values: Any, name: str, allow_nan: bool = False) -> np.ndarray:
    """`values`, an array or a sparse matrix, unless one of them is infinite or an unwanted NaN."""
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()):
            return values
    refused = np.isinf if allow_nan else lambda numbers: ~np.isfinite(numbers)
    if isinstance(values, np.ndarray):
        places = np.argwhere(refused(values))
    else:
        entries = values.tocoo()
        places = np.column_stack([entries.row, entries.col])[refused(entries.data)]
    for place in places[:1]:
        found = "NaN" if np.isnan(values[tuple(place)]) else "infinity"
        raise ValueError(f"{name}[{', '.join(map(str, place))}] is {found}; fill in or leave out such values")
    return values


def require_targets(y: Any) -> None:
    if y is None:
        raise ValueError("this model requires y to be passed, but the target y is None")


def one_for_each(y: np.ndarray, rows: int) -> np.ndarray:
    """`y` with one dimension, if it has a value for each of `rows`."""
    if y.shape == (rows, 1):
        warn(
            DataConversionWarning, "A column-vector y was passed when a 1d array was expected: use y.ravel()"
        )
        y = y[:, 0]
    if y.shape != (rows,):
        raise ValueError(f"y has shape {y.shape}, and X has {rows} rows; give one target for each row")
    return y


def as_targets(y: Any, rows: int) -> np.ndarray:
    """A float64 for each of `rows`, with NaN for a missing one."""
    require_targets(y)
    return one_for_each(as_numbers(y, "y").astype(np.float64, copy=False), rows)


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
