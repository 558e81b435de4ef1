"""The search space of the filters, and their two scores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..errors import DivergenceError
from ..filters.choose import Choice, choose, finalists
from ..filters.design import Design
from ..filters.estimator import KNLMS
from ..filters.filter import Filter, describe, trained
from ..filters.inputs import target_signal
from ..filters.options import FLOAT32, FLOAT64, Options
from ..filters.runner import RowFault
from ..filters.task import learned, set_up
from ..filters.warm_start import has_warm_start
from ..filters.window import Window
from .search import log_uniform

FOLDS = 10
MOST_EVALUATIONS = 40  # of each fold's validation rows, in a search


class Candidate(NamedTuple):
    choice: Choice
    eps: float
    nu: float


class FilterTask:
    usual_trials = 500

    def __init__(
        self, data: Any, targets: Any, algorithm: str | None, paper: bool, given: dict[str, Any]
    ) -> None:
        self._default, self._samples, _ = set_up(data, targets, algorithm, **given)
        self._given, self._paper = given, paper
        self._default_score = self._learned(self._default)
        stream = self._default._stream
        assert stream is not None
        # The emulator has the board's bits, and every local core can run one.
        self._options = replace(stream.options, backend="emulator" if stream.options.on_core else "cpu")
        x, y, _ = self._samples
        dtype = np.result_type(x, x if y is None else y)
        x = np.ascontiguousarray(x, dtype)
        signal = target_signal(x, y if y is None else np.ascontiguousarray(y, dtype))
        # Trials start where the default last chose before the scored half, and so past any flat start.
        course, rows = stream.course, stream.options.warmup
        end = max([course.first + rows, *(at for at in course.chosen_at if at <= len(x) // 2)])
        end = min(end, len(x) - course.lag)
        self._window: Window = course.window(x, signal, 0, end, rows)
        self._lag = stream.options.lag
        self._first = course.filter and Choice(course.filter.design, math.nan, course.cautious)
        self.measure = f"{FOLDS}-fold validation MSE" if paper else "a-priori MSE over the second half"
        self.scorer = Scorer(x, signal, self._options, paper, range(max(0, end - rows), end))

    def _learned(self, model: KNLMS) -> float:
        """Train a model on all the data, as `run()` would. Returns its error over the second half."""
        try:
            result = learned(model, self._samples)
        except DivergenceError:
            return math.inf
        start = max(0, min(len(self._samples.x) // 2 - result.first, len(result.predictions) - 1))
        return _mse(result.targets[start:], result.predictions[start:])

    def candidates(self, count: int, rng: np.random.Generator) -> list[Candidate]:
        options = self._options
        found = [Candidate(self._first or choose(self._window, options, self._lag), options.eps, options.nu)]
        outlines = [trial.outline for trial in finalists(self._window, options, self._lag)]
        picks = rng.integers(len(outlines), size=count - 1)
        widths, steps = log_uniform(rng, 0.1, 16, count - 1), log_uniform(rng, 0.01, 1, count - 1)
        coherences = rng.uniform(0.2, 0.98, count - 1).tolist()
        regularisers, thresholds = (
            log_uniform(rng, 0.01, 4, count - 1),
            log_uniform(rng, 1e-4, 0.1, count - 1),
        )
        open_eps = "eps" not in self._given and options.method in ("knlms", "nlms")
        open_nu = "nu" not in self._given and options.method == "krls"
        for pick, width, step, mu0, eps, nu in zip(
            picks, widths, steps, coherences, regularisers, thresholds
        ):
            design = outlines[pick].filled(options, width, step, mu0)
            eps, nu = (
                float(f"{eps:.2g}") if open_eps else options.eps,
                float(f"{nu:.2g}") if open_nu else options.nu,
            )
            found.append(Candidate(Choice(design, math.nan), eps, nu))
        return found

    def train(self, candidate: Candidate, score: float) -> tuple[KNLMS, dict[str, Any], float]:
        """Trials leave out the reviews, so the winner must also beat the default in a real run."""
        options = replace(self._options, eps=candidate.eps, nu=candidate.nu)
        chosen = describe(candidate.choice.design, options)
        names = (*options.tunable, "taps", "lag", "max_size", "eps", "nu", "preprocess")
        model = KNLMS(**self._default.get_params() | {name: chosen[name] for name in names if name in chosen})
        real_score = self._learned(model)
        if self._paper and real_score < math.inf:
            return model, model.params_, score
        best = model if real_score <= self._default_score else self._default
        return best, best.params_, min(real_score, self._default_score)


class Scorer:
    def __init__(self, x: np.ndarray, y: np.ndarray, options: Options, paper: bool, warmup: range) -> None:
        self._x, self._y, self._options, self._paper, self._warmup = x, y, options, paper, warmup

    def __call__(self, candidates: Sequence[Candidate]) -> list[float]:
        x, y = self._x, self._y
        dtype = FLOAT64 if x.dtype == FLOAT64 or self._options.method == "krls" else FLOAT32
        out = np.empty(len(x), dtype)
        scores = []
        for choice, eps, nu in candidates:
            design = choice.design
            options = replace(self._options, eps=eps, nu=nu)
            start, stop = design.layout.first, len(x) - max(0, design.layout.shift)
            try:
                if self._paper:
                    score = cross_validate(design, options, x, y, MOST_EVALUATIONS)[0]
                else:
                    half = slice(max(start, min(len(x) // 2, stop - 1)), stop)
                    start = warm = min(max(start, self._warmup.start), half.start)
                    if has_warm_start(options):
                        warm = max(start, min(self._warmup.stop, half.start))
                    running = trained(choice, options, dtype, x, y, start, warm)
                    running.learn(x, y, warm, stop, out[warm:stop])
                    score = _mse(y[half], out[half])
            except RowFault:
                score = math.inf
            scores.append(score)
        return scores


def cross_validate(
    design: Design, options: Options, x: np.ndarray, y: np.ndarray, evaluations: int
) -> tuple[float, float]:
    """The mean validation MSE and dictionary size by section 6.1.1 of Fraser and Leong.

    A filter learns nine tenths of the rows in order. Once it is half-way through the data, it is tested
    on the other tenth after every row, or at `evaluations` even steps if that is fewer.
    """
    layout = design.layout
    start, stop = layout.first, len(x) - max(0, layout.shift)
    if stop - start < 4 * FOLDS:
        raise ValueError(f"scoring='paper' needs at least {4 * FOLDS} rows, and there are {stop - start}")
    edges = np.linspace(start, stop, FOLDS + 1).astype(np.int64).tolist()
    errors, sizes = [], []
    for low, high in pairwise(edges):
        running = Filter(design, options, FLOAT64)
        held_out, out = np.ascontiguousarray(layout.inputs(x, low, high)), np.empty(high - low)
        total, done = stop - start - (high - low), 0
        for count in np.unique(np.linspace((stop - start) // 2 + 1, total, evaluations).astype(np.int64)):
            before = (start + done, min(start + count, low))
            after = (max(start + done, low) + high - low, start + count + high - low)
            for first, last in (before, after):
                if first < last:
                    running.learn(x, y, first, last, np.empty(last - first))
            done = count
            running.predict(held_out, out)
            errors.append(_mse(y[low:high], out))
        sizes.append(len(running.runner.state().centres))
    return float(np.mean(errors)), float(np.mean(sizes))


def _mse(targets: np.ndarray, predictions: np.ndarray) -> float:
    """Over the rows that have no gap."""
    errors = np.subtract(targets, predictions, dtype=np.float64)
    if not np.isfinite(total := float(np.einsum("i,i", errors, errors))):
        errors = errors[np.isfinite(errors)]
        total = float(np.einsum("i,i", errors, errors))
    return total / len(errors) if len(errors) else math.inf
