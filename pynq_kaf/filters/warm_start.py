"""A head start for a filter with preprocessing: least-squares weights on the rows of its warm-up.

Gradient steps would take hundreds of passes over those rows to get as far.
"""

from dataclasses import replace

import numpy as np

from .._native import ffi, lib
from .design import Design
from .engine import Rows, State
from .native import FloatEngine
from .options import FLOAT64, Options

MOST_ROWS = 2000
MOST_WEIGHTS = 256  # the fit's cost grows with the cube
LEAST_RIDGE = 2e-5  # for each row. It keeps the weights within a core's range, and its rounding harmless


def has_warm_start(options: Options) -> bool:
    """KRLS solves its rows anyway, and the textbook algorithm starts from nothing."""
    return options.preprocess is not None and options.method != "krls"


def warm_start(design: Design, options: Options, rows: Rows) -> State | None:
    """None where there is nothing to fit or too much, and the filter must learn the rows itself."""
    if (design.max_size or design.layout.features) > MOST_WEIGHTS:
        return None
    rows = rows.part(max(0, rows.length - MOST_ROWS), rows.length)
    settings = design.settings(options)
    # With no steps and every update pending, the engine's state lists each row's kernel values and target.
    schedule = replace(
        settings.schedule, dictionary_delay=1, guard=1, weight_delay=rows.length + 1, terms=0, replace=False
    )
    engine = FloatEngine(replace(settings, schedule=schedule, eta=0.0), FLOAT64)
    out = np.empty(rows.length)
    for _ in ("fill the dictionary", "list the rows against all of it"):
        _, halt, skipped = engine.run(rows, out)
        if halt:
            return None
    state = engine.save()
    kernels, targets = state.kernels[: rows.length - skipped], state.errors[: rows.length - skipped]
    if not kernels.size:
        return None
    bounded = options.method == "knlms" and options.kernel in ("rbf", "laplacian")
    power = 1.0 if bounded else float(np.mean(kernels * kernels)) or 1.0
    weights = ridge_regression(kernels, targets, LEAST_RIDGE * power * len(targets))
    nothing = np.empty(0)
    return replace(
        state, weights=weights, kernels=kernels[:0], errors=nothing, gains=nothing, steps=nothing, phase=0
    )


def ridge_regression(x: np.ndarray, y: np.ndarray, least: float) -> np.ndarray:
    weights = np.empty(x.shape[1])
    matrix, targets, out = (ffi.from_buffer("double[]", array) for array in (x, y, weights))
    if not lib.kaf_ridge_regression(matrix, targets, *x.shape, least, out):
        raise MemoryError("the warm start does not fit in memory; lower max_size or taps")
    return weights
