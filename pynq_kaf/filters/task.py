"""`run()` for the filters."""

import os
import time
from typing import Any

from .. import files
from ..checks import known_options
from .estimator import KNLMS
from .inputs import Samples, prepare
from .result import FilterResult


def run_filter(data: Any, targets: Any, algorithm: str | None, **options: Any) -> FilterResult:
    return learned(*set_up(data, targets, algorithm, **options))


def learned(model: KNLMS, samples: Samples, series: "files.Series | None" = None) -> FilterResult:
    began = time.perf_counter()
    predictions = model._learn(samples, skip_gaps=True)
    return FilterResult.of(model, samples, predictions, series, time.perf_counter() - began)


def set_up(
    data: Any,
    targets: Any,
    algorithm: str | None,
    *,
    column: Any = None,
    inputs: Any = None,
    decimal: str | None = None,
    **options: Any,
) -> tuple[KNLMS, Samples, "files.Series | None"]:
    """Read the data, and make a model whose warm-up suits its length."""
    model = KNLMS(algorithm)
    known_options(
        options, model.get_params().keys() - {"variant"} | {"column", "inputs", "decimal"}, "a filter"
    )
    vars(model).update(options)
    series = None
    if isinstance(data, str | os.PathLike) or (hasattr(data, "iloc") and targets is None):
        if targets is not None:
            raise ValueError(
                "a file holds its own targets: name their column with column=, and others with inputs="
            )
        series = files.read_series(data, column=column, inputs=inputs, decimal=decimal)
        data, inputs = series.values, series.inputs
        if series.inputs is not None and options.get("lag") is not None:
            data, targets, inputs = series.inputs, series.values, None
    elif column is not None:
        raise ValueError("column= picks from a file or a DataFrame; for an array, pass that column itself")
    samples = prepare(data, targets, inputs)
    count = len(samples.x)
    model._stream = model._new_stream(samples)
    course = model._stream.course
    rows = count - course.first - course.lag
    needed = 1 if course.explicit else 2
    if rows < needed:
        raise ValueError(f"there are {count} samples, and this filter needs at least {count - rows + needed}")
    if not course.explicit and options.get("warmup") and course.warmup >= rows:
        raise ValueError(
            f"warmup is {course.warmup}, which leaves none of the {rows} rows to score; lower it"
        )
    if not options.get("warmup") and course.warmup > rows // 2:
        vars(model)["warmup"] = rows // 2
        model._stream = model._new_stream(samples)
    return model, samples, series
