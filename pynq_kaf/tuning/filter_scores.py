"""The three scores of a filter's trial: a-priori, frozen, and the paper's cross-validation."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import DivergenceError, RangeError
from ..filters.estimator import KNLMS
from ..signals.data import Data
from ..signals.scores import mse

FOLDS = 10
MOST_EVALUATIONS = 40  # of each fold's validation rows, in a search


class Scorer:
    """With `train`, it sees no later sample."""

    def __init__(self, common: dict[str, Any], data: Data, train: int | None, paper: bool) -> None:
        self.data, self._common = Data(*data.part(slice(train))), common
        self._score, self.measure = (
            (_validation_error, f"{FOLDS}-fold validation MSE")
            if paper
            else (_frozen_error, "frozen MSE over the last quarter of the training rows")
            if train
            else (_a_priori_error, "a-priori MSE over the second half")
        )

    def __call__(self, candidates: Sequence[dict[str, Any]]) -> list[float | str]:
        scores: list[float | str] = []
        for candidate in candidates:
            try:
                score = self._score(KNLMS(**self._common | candidate), self.data)
                scores.append(score if math.isfinite(score) else "every scored row had a gap")
            except DivergenceError:
                scores.append("it diverged")
            except RangeError:
                scores.append("the data did not fit the number formats")
        return scores


def _a_priori_error(model: KNLMS, data: Data) -> float:
    predictions = model.learn(data.x, data.y, inputs=data.inputs, skip_gaps=True)
    return _error_from(len(data.x) // 2, model, data, predictions)


def _frozen_error(model: KNLMS, data: Data) -> float:
    cut = 3 * len(data.x) // 4
    (x, y, inputs), (later, _, later_inputs) = data.part(slice(cut)), data.part(slice(cut, None))
    model.fit(x, y, inputs=inputs, skip_gaps=True)
    return _error_from(cut, model, data, model.extend(later, inputs=later_inputs, skip_gaps=True))


def _error_from(start: int, model: KNLMS, data: Data, predictions: np.ndarray) -> float:
    """`predictions` reach the last target that has a row."""
    stop = len(data.x) - (0 if data.y is None else max(0, model.history_.lag))
    count = max(1, min(stop - start, len(predictions)))
    return mse(np.asarray(data.target[stop - count : stop]), predictions[-count:])


def _validation_error(model: KNLMS, data: Data) -> float:
    return cross_validate(model, data, MOST_EVALUATIONS)[0]


def cross_validate(model: KNLMS, data: Data, evaluations: int) -> tuple[float, float]:
    """The mean validation MSE and dictionary size by section 6.1.1 of Fraser and Leong.

    A filter learns nine tenths of the rows in order. Once it is half-way through the data, it is tested
    on the other tenth after every row, or at `evaluations` even steps if that is fewer.
    """
    model.learn(data.x, data.y, inputs=data.inputs, skip_gaps=True)
    options, chosen = model.get_params(), model.params_
    options |= {name: chosen[name] for name in chosen.keys() & options.keys()}
    taps, shift = chosen["taps"], chosen.get("lag", -chosen.get("horizon", 1))
    if shift > 0:  # so that no target waits for its row
        data, options["lag"], shift = Data(data.x[shift:], data.y[:-shift], None), 0, 0
    start, stop = taps - 1 - shift, len(data.x)
    if stop - start < 4 * FOLDS:
        raise ValueError(f"scoring='paper' needs at least {4 * FOLDS} rows, and there are {stop - start}")
    errors, sizes = [], []
    for low, high in pairwise(np.linspace(start, stop, FOLDS + 1).astype(np.int64).tolist()):
        x, _, inputs = data.part(slice(low - start, high + shift))
        gaps = sum(~np.isfinite(it).reshape(len(x), -1).all(1) for it in (x, inputs) if it is not None)
        targets = np.array(data.target[low:high], np.result_type(data.target.dtype, np.float32))
        targets[np.convolve(gaps, np.ones(taps), "valid") > 0] = np.nan
        x, inputs = np.nan_to_num(x), inputs if inputs is None else np.nan_to_num(inputs)
        model, done = KNLMS(**options), high - start if low == start else 0
        counts = np.linspace((stop - start) // 2 + 1, stop - start - (high - low), evaluations)
        for count in np.unique(counts.astype(np.int64)).tolist():
            end = start + count + (high - low) * (start + count > low)
            if done <= low < end and low > start:
                _learn(model, data, done, low)
                held_out, _, its_inputs = data.part(slice(low, high))
                model.extend(held_out, inputs=its_inputs, skip_gaps=True)
                done = high
            _learn(model, data, done, end)
            errors.append(mse(targets, model.predict(x, inputs=inputs)))
            done = end
        sizes.append(model.history_.size)
    return float(np.mean(errors)), float(np.mean(sizes))


def _learn(model: KNLMS, data: Data, start: int, stop: int) -> None:
    if start < stop:
        x, y, inputs = data.part(slice(start, stop))
        model.learn(x, y, inputs=inputs, skip_gaps=True)
