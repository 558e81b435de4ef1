"""`pynq_kaf.tune()`: a seeded random search for a filter's or an SVM's parameters."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from ..api import SVM_ALGORITHMS
from ..checks import one_of, whole
from .search import Task, search

MAX_TRIALS = 1_000_000


def tune(
    data: Any,
    targets: Any = None,
    *,
    algorithm: str | None = None,
    trials: int | None = None,
    seed: int = 0,
    scoring: str = "auto",
    executor: Executor | None = None,
    **options: Any,
) -> Any:
    """Search for the parameters that are left out, and return the best model, trained on all the data.

    The data, `algorithm` and `options` are as for `run()`. The model's `search_` has the best parameters
    and their score. The result depends on `seed`, and not on where the trials run.

    trials    How many to try: 500 for a filter and 40 for an SVM, unless given. A trial of a filter whose
              weights the host solves counts as 30.
    scoring   "auto" scores a filter on its a-priori error over the second half, in time order, or with
              `train` on its frozen error over the last quarter of the training rows, and an SVM by 5-fold
              cross-validation. "paper" is the 10-fold procedure of Fraser and Leong.
              "balanced_accuracy" makes each class of an SVC count alike, however rare.
    executor  Any `concurrent.futures.Executor`. Left out, threads use all the local cores.
    """
    one_of("scoring", scoring, ("auto", "paper", "balanced_accuracy"))
    rng = np.random.default_rng(whole("seed", seed, 0))
    if trials is not None:
        whole("trials", trials, 1, MAX_TRIALS)
    algorithm = algorithm.lower() if isinstance(algorithm, str) else algorithm
    task: Task
    if algorithm in SVM_ALGORITHMS:
        from .svm import SvmTask

        task = SvmTask(data, targets, algorithm, scoring, rng, options)
    else:
        from .filter import FilterTask

        paper = one_of("a filter's scoring", scoring, ("auto", "paper")) == "paper"
        task = FilterTask(data, targets, algorithm, paper, options)
    return search(task, trials or task.usual_trials, rng, executor)
