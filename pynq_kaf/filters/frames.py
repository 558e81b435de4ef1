"""pandas objects as a filter's samples: columns by name, and a series in the order of its dates."""

from typing import Any, NamedTuple

import numpy as np

from ..estimator import column_names, require_columns
from ..files import as_numbers


class Unlabelled(NamedTuple):
    X: Any
    inputs: Any
    names: np.ndarray | None  # of a matrix's columns, or of a series and then its inputs
    has_holes: bool = False  # a regular log lacked some rows, which are now gaps


def from_pandas(X: Any, inputs: Any, forecast: bool, known: Any = None) -> Unlabelled:
    """A series is read as `run()` reads it. `known` holds the names that a model has."""
    if not forecast:
        return Unlabelled(X, inputs, column_names(X))
    name, others = "series", column_names(inputs)
    if known is not None and others is not None:
        inputs, others = named_inputs(inputs, known[1:]), known[1:]
    if hasattr(X, "iloc"):
        from ..files import read_series

        listed = isinstance(inputs, list | tuple) and all(isinstance(it, str) for it in inputs)
        if inputs is None or isinstance(inputs, str) or listed:
            named, column = column_names(X) is not None, None
            if named and known is not None and inputs is None:
                column, inputs = known[0], list(known[1:]) or None
            series = read_series(X, column=column, inputs=inputs)
            names = np.array([series.name, *series.input_names], object) if named else None
            return Unlabelled(series.values, series.inputs, names, series.absent > 0)
        series = read_series(X)
        name, given, X = series.name, as_numbers(X, "X", True).ravel(), series.values
        if not np.array_equal(X, given, equal_nan=True):
            raise ValueError(
                "X's dates are out of order or have holes; put inputs in the same DataFrame, and name them"
            )
    return Unlabelled(X, inputs, None if others is None else np.array([name, *others], object))


def named_inputs(inputs: Any, names: Any) -> Any:
    """Of a DataFrame, these columns in this order."""
    if not len(names) or (found := column_names(inputs)) is None:
        return inputs
    require_columns(names, found, "inputs")
    return inputs[list(names)]
