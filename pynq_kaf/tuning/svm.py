"""The search space of SVC and SVR, and their cross-validated score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends import choose
from ..cores.svm import SvmCore
from ..errors import RangeError
from ..svm.estimators import SVC, SVR
from ..svm.task import Examples, set_up, shuffle_within
from .search import log_uniform

ITERATIONS_PER_ROW = 200  # a trial that needs more, and more than LEAST_ITERATIONS, is discarded
LEAST_ITERATIONS = 50_000


class SvmTask:
    usual_trials = 40

    def __init__(
        self,
        data: Any,
        targets: Any,
        algorithm: str,
        paper: bool,
        rng: np.random.Generator,
        given: dict[str, Any],
    ) -> None:
        self._model, self._examples = model, examples = set_up(data, targets, algorithm, given)
        # The ranges follow the data: gamma's its default, and C's and epsilon's the spread of the targets.
        kernel = model._survey(examples.features(model, examples.usable, examples.usable))[1]
        spread = (
            1.0 if isinstance(model, SVC) or model.preprocess else examples.y[examples.usable].std() or 1.0
        )
        self._ranges = {"C": (0.03 * spread, 1000 * spread)}
        if kernel.kind not in ("linear", "precomputed"):
            self._ranges["gamma"] = (kernel.gamma / 100, kernel.gamma * (30 if kernel.kind == "rbf" else 3))
        if isinstance(model, SVR):
            self._ranges["epsilon"] = (0.003 * spread, 0.5 * spread)
        self._ranges = {name: ends for name, ends in self._ranges.items() if name not in given}

        folds = 10 if paper else 5
        self.measure = f"{folds}-fold validation {'error rate' if isinstance(model, SVC) else 'MSE'}"
        self.scorer = Scorer(model, examples, _assign_folds(examples.groups, folds, rng))

    def candidates(self, count: int, rng: np.random.Generator) -> list[dict[str, Any]]:
        draws = [log_uniform(rng, low, high, count - 1) for low, high in self._ranges.values()]
        drawn = ({name: float(f"{x:.3g}") for name, x in zip(self._ranges, values)} for values in zip(*draws))
        return [{name: getattr(self._model, name) for name in self._ranges}, *drawn]

    def refine(self, scores: Sequence[float], rng: np.random.Generator) -> Sequence[dict[str, Any]]:
        return ()

    def train(self, candidate: dict[str, Any], score: float) -> tuple[SVC | SVR, dict[str, Any], float]:
        self._examples.fit(self._model.set_params(**candidate), self._examples.usable)
        return self._model, candidate, score


def _assign_folds(groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, dealt out class by class. A class's only row gets -1, and is always trained on."""
    folds = np.empty(len(groups), np.int64)
    folds[shuffle_within(groups, rng)] = np.arange(len(groups)) % count
    folds[np.bincount(groups)[groups] == 1] = -1
    if folds.max() < 0:
        raise ValueError("there are too few rows to cross-validate; give at least two of some class")
    return folds


class Scorer:
    def __init__(self, model: SVC | SVR, examples: Examples, folds: np.ndarray) -> None:
        self._kind, self._examples, self._folds = type(model), examples, folds
        # The emulator has the board's bits, and every local core can run one.
        backend = "cpu" if choose(model.backend, SvmCore, model.core) == "cpu" else "emulator"
        self._params = {**model.get_params(), "backend": backend, "threads": 1, "verbose": False}
        if model.max_iter == -1:
            self._params["max_iter"] = max(LEAST_ITERATIONS, ITERATIONS_PER_ROW * len(folds))

    def __call__(self, candidates: Sequence[dict[str, Any]]) -> list[float]:
        return [self._score(candidate) for candidate in candidates]

    def _score(self, candidate: dict[str, Any]) -> float:
        model, examples = self._kind(**{**self._params, **candidate}), self._examples
        model._quiet = True
        total = 0.0
        for fold in np.unique(self._folds[self._folds >= 0]):
            train, test = examples.usable[self._folds != fold], examples.usable[self._folds == fold]
            try:
                examples.fit(model, train)
                if model.fit_status_ or model.solved_by_ == "host":
                    return math.inf
                predicted = model.predict(examples.features(model, test, train))
            except RangeError:
                return math.inf
            wrong = (
                predicted != examples.y[test] if self._kind is SVC else (predicted - examples.y[test]) ** 2
            )
            total += examples.weights[test] @ wrong
        return float(total / examples.weights[examples.usable[self._folds >= 0]].sum())
