"""A head start for a filter with preprocessing: least-squares weights on the rows of its warm-up.

Gradient steps would take hundreds of passes over those rows to get as far.
"""

from dataclasses import replace

import numpy as np

from .design import Design
from .engine import Rows, State
from .native import FloatEngine
from .options import FLOAT64, Options
from .runner import with_delay

MOST_ROWS = 2000
RIDGE_ROUNDS = 3
WELL_DETERMINED = 0.75  # the share of the weights that the evidence rule takes the rows to fix
BLOCK_ROWS = 64
LEAST_RIDGE = 2e-5  # for each row. It keeps the weights within a core's range, and its rounding harmless


def has_warm_start(options: Options) -> bool:
    """KRLS solves its rows anyway, and the textbook algorithm starts from nothing."""
    return options.preprocess is not None and options.method != "krls"


def warm_start(design: Design, options: Options, rows: Rows) -> State | None:
    """None if the arithmetic overflowed."""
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
        return with_delay(state, 1)
    bounded = options.method == "knlms" and options.kernel in ("rbf", "laplacian")
    weights = _ridge_regression(
        kernels, targets, 1.0 if bounded else float(np.mean(kernels * kernels)) or 1.0
    )
    nothing = np.empty(0)
    return replace(
        state, weights=weights, kernels=kernels[:0], errors=nothing, gains=nothing, steps=nothing, phase=0
    )


def _ridge_regression(kernels: np.ndarray, targets: np.ndarray, power: float) -> np.ndarray:
    """The ridge grows from its least value with the noise that the fit leaves (MacKay's evidence rule)."""
    # BLAS would start threads for the whole product, which is ten times slower on a busy machine.
    blocks = (kernels[row : row + BLOCK_ROWS] for row in range(0, len(kernels), BLOCK_ROWS))
    gram = sum(block.T.copy() @ block for block in blocks)
    moments, size = np.einsum("ij,i", kernels, targets), kernels.shape[1]
    least = ridge = LEAST_RIDGE * power * len(targets)
    for _ in range(RIDGE_ROUNDS):
        weights = np.linalg.solve(gram + ridge * np.eye(size), moments)
        noise = np.mean((targets - np.einsum("ij,j", kernels, weights)) ** 2)
        ridge = max(least, WELL_DETERMINED * size * noise / (weights @ weights or 1.0))
    return weights
