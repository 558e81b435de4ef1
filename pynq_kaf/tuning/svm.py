"""The search space of SVC and SVR, and their cross-validated score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..backends import choose
from ..cores.svm import SvmCore
from ..errors import RangeError
from ..svm.estimators import SVC, SVR
from ..svm.examples import Examples
from ..svm.task import groups_of, run_keywords, set_up, shuffle_within
from .search import Rounds, log_uniform

ITERATIONS_PER_ROW = 200  # a trial that needs more, and more than LEAST_ITERATIONS, is discarded
LEAST_ITERATIONS = 50_000


class SvmTask:
    usual_trials = 40

    def __init__(
        self,
        data: Any,
        targets: Any,
        algorithm: str,
        scoring: str,
        rng: np.random.Generator,
        given: dict[str, Any],
    ) -> None:
        if algorithm == "one-class":
            raise ValueError(
                "one class has no errors to tune by; set nu= to the share of false alarms to allow"
            )
        if scoring == "balanced_accuracy" and algorithm != "svc":
            raise ValueError("balanced accuracy scores classes; use algorithm='svc', or another scoring")
        self._model, self._examples, self._rows = model, examples, rows = set_up(
            data, targets, algorithm, given
        )
        assert examples.y is not None
        # The ranges follow the data: gamma's its default, and C's and epsilon's the spread of the targets.
        kernel = model._survey(examples.features(model, rows, rows))[1]
        spread = 1.0 if isinstance(model, SVC) or model.preprocess else examples.y[rows].std() or 1.0
        self._ranges = {"C": (0.03 * spread, 1000 * spread)}
        if kernel.kind not in ("linear", "precomputed"):
            self._ranges["gamma"] = (kernel.gamma / 100, kernel.gamma * (30 if kernel.kind == "rbf" else 3))
        if isinstance(model, SVR):
            self._ranges["epsilon"] = (0.003 * spread, 0.5 * spread)
        self._ranges = {name: ends for name, ends in self._ranges.items() if name not in given}

        count, groups = 10 if scoring == "paper" else 5, groups_of(model, examples, rows)
        folds, weights = _assign_folds(groups, count, rng), examples.weights[rows]
        measure, self._weighs_classes = "error rate" if isinstance(model, SVC) else "MSE", False
        if scoring == "balanced_accuracy":
            measure, self._weighs_classes = "balanced error rate", "class_weight" not in given
            totals = np.bincount(groups, weights)
            weights = weights / np.where(totals > 0, totals, 1)[groups]
        self.measure = f"{count}-fold validation {measure}"
        self.scorer = Scorer(model, examples, rows, folds, weights)

    def rounds(self, count: int, rng: np.random.Generator) -> Rounds:
        draws = [log_uniform(rng, low, high, count - 1) for low, high in self._ranges.values()]
        drawn: list[dict[str, Any]] = [
            {name: float(f"{x:.3g}") for name, x in zip(self._ranges, values)} for values in zip(*draws)
        ]
        default = {name: getattr(self._model, name) for name in self._ranges}
        if self._weighs_classes:  # the fit then minimises what the search scores
            drawn = [candidate | {"class_weight": "balanced"} for candidate in [default, *drawn]][: count - 1]
        yield [default, *drawn]

    def train(self, candidate: dict[str, Any], score: float) -> tuple[SVC | SVR, dict[str, Any], float]:
        examples = replace(
            self._examples, table=replace(self._examples.table, notes=None)
        )  # so that it warns
        examples.fit(self._model.set_params(**candidate), self._rows)
        return self._model, run_keywords(self._model, tuple(candidate)), score


def _assign_folds(groups: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, dealt out class by class. A class's only row gets -1, and is always trained on."""
    folds = np.empty(len(groups), np.int64)
    folds[shuffle_within(groups, rng)] = np.arange(len(groups)) % count
    folds[np.bincount(groups)[groups] == 1] = -1
    if folds.max() < 0:
        raise ValueError("there are too few rows to cross-validate; give at least two of some class")
    return folds


class Scorer:
    """`folds` and `weights`, which are those of the errors, go with `rows`."""

    def __init__(
        self, model: SVC | SVR, examples: Examples, rows: np.ndarray, folds: np.ndarray, weights: np.ndarray
    ) -> None:
        self._kind, self._examples = type(model), examples
        self._rows, self._folds, self._weights = rows, folds, weights
        # The emulator has the board's bits, and every local core can run one.
        backend = "cpu" if choose(model.backend, SvmCore, model.core) == "cpu" else "emulator"
        self._params = {**model.get_params(), "backend": backend, "threads": 1, "verbose": False}
        if model.max_iter == -1:
            self._params["max_iter"] = max(LEAST_ITERATIONS, ITERATIONS_PER_ROW * len(folds))

    def __call__(self, candidates: Sequence[dict[str, Any]]) -> list[float | str]:
        return [self._score(candidate) for candidate in candidates]

    def _score(self, candidate: dict[str, Any]) -> float | str:
        model, examples = self._kind(**{**self._params, **candidate}), self._examples
        assert examples.y is not None
        model._quiet = True
        total = 0.0
        for fold in np.unique(self._folds[self._folds >= 0]):
            held = self._folds == fold
            train, test = self._rows[~held], self._rows[held]
            try:
                examples.fit(model, train)
                if model.fit_status_:
                    return f"the solver did not converge within max_iter={model.max_iter}"
                if model.solved_by_ == "host":
                    return "the core did not reach the tolerance, and the CPU had to finish"
                predicted = model.predict(examples.features(model, test, train))
            except RangeError as error:
                return str(error)
            wrong = (
                predicted != examples.y[test] if self._kind is SVC else (predicted - examples.y[test]) ** 2
            )
            total += self._weights[held] @ wrong
        return float(total / self._weights[self._folds >= 0].sum())
