"""`SVC`, `SVR` and `OneClassSVM`. See docs/svm.md."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..checks import as_targets, as_weights, check_finite, number, one_of
from ..estimator import r_squared
from . import inputs
from .cpu import vote
from .fitting import Fit
from .model import SupportVectorMachine
from .solver import Decisions, Need, Problem

BATCH_VARIABLES = 1 << 17  # of the pairs of classes that go to the solver in one call
UNREACHABLE_BOUND = 1e100  # stands for C=inf


class _Supervised(SupportVectorMachine):
    """An SVM that pays `C` for each error."""

    C: float

    @property
    def _remedy(self) -> str:
        if math.inf == self.C:
            return "C=inf allows no error, so if no function fits every row, give a finite C"
        return f"{super()._remedy} or lower C"

    def _bounds(self, weights: np.ndarray) -> np.ndarray:
        if math.inf == self.C:
            return np.where(weights > 0, UNREACHABLE_BOUND, 0.0)
        return check_finite(number("C", self.C, above=0) * weights, "(C * weight)")


class SVC(_Supervised):
    """A support vector classifier, with scikit-learn's parameters and fitted attributes, and these:

    preprocess    "auto" codes text, fills gaps and standardises, and keeps all that in the model
    second_order  choose SMO's second variable by its gain, which usually takes fewer iterations
    threads       on the CPU; None uses every core, and the result is the same for any number
    backend       "auto", "cpu", "emulator", "sim" or "fpga"
    core          for the last three: "pynq-z1", "ultra96" or an `SvmCore`

    After `fit`, `solved_by_` is "cpu", "core", or "host" if the CPU had to finish the core's work. `gap_` is
    the KKT gap in float64, and `cycles_` the core's own counter. After a prediction on a core, `host_rows_`
    counts the rows that it passed to the CPU.
    """

    class_weight: Any
    probability: Any
    decision_function_shape: str
    break_ties: bool
    classes_: np.ndarray
    _algorithm, _estimator_type = "svc", "classifier"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        preprocess: str | None = None,
        second_order: bool = True,
        threads: int | None = None,
        backend: str = "auto",
        core: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "SVC":
        one_of("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        if self.probability:
            raise ValueError("SVC gives no probabilities; wrap it in scikit-learn's CalibratedClassifierCV")
        fit = self._begin()
        given, kernel, samples, fitted = self._survey(X)
        classes, codes = inputs.encode_labels(inputs.as_labels(y, len(given)))
        class_weights = self._class_weights(classes, codes)
        bounds = self._bounds(class_weights[codes] * as_weights(sample_weight, len(given)))

        order = np.argsort(codes, kind="stable")
        order = order[bounds[order] > 0]
        counts = np.bincount(codes[order], minlength=len(classes))
        present = counts > 0
        classes, counts = classes[present], counts[present]
        if len(classes) < 2:
            found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
            weighted = "" if present.all() else ", with a weight above 0"
            raise ValueError(f"y has {found}{weighted}; a classifier needs rows from at least two")
        inputs.check_kernel(kernel, samples)
        coef = np.zeros((len(classes) - 1, len(order)))
        with fit:
            for places, others, signs, edges in _pairs(counts):
                rows = order[places].astype(np.int64, copy=False)
                box = signs * bounds[rows]
                problem = Problem(
                    kernel, samples, rows, -signs, np.minimum(box, 0), np.maximum(box, 0), np.zeros(len(rows))
                )
                coef[others, places] = fit.solve(problem, edges)

        used = coef.any(axis=0)
        fitted.update(
            classes_=classes,
            class_weight_=class_weights[present],
            support_=order[used].astype(np.int32),
            n_support_=np.add.reduceat(used, np.cumsum(counts) - counts, dtype=np.int32),
            dual_coef_=coef.compress(used, axis=1),
            n_iter_=np.array([solution.iterations for solution in fit.solutions]),
        )
        self._finish(fit, kernel, np.array([solution.bias for solution in fit.solutions]), given, fitted)
        return self

    def _class_weights(self, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        given = self.class_weight
        if not isinstance(given, Mapping):
            if given is None:
                return np.ones(len(classes))
            if not isinstance(given, str) or given != "balanced":
                raise ValueError(
                    f"class_weight is {given!r}; use None, 'balanced' or a dict of label: weight"
                )
            return len(codes) / (len(classes) * np.bincount(codes))
        labels = classes.tolist()
        unknown = [label for label in given if label not in labels]
        if unknown and len(given) - len(unknown) < len(labels):  # a fold may lack a class, but this is a slip
            raise ValueError(f"class_weight names {unknown[0]!r}, and the classes are {labels!s:.200}")
        weights = [given.get(label, 1) for label in labels]
        return np.array([0.0 if w == 0 else number("a class weight", w, above=0) for w in weights])

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, one value for each row, positive for `classes_[1]`. With more, a score for each
        class, or with decision_function_shape="ovo" a value for each pair, positive for its first class."""
        if len(self._require_fit().bias) == 1:
            return self._decide(X, np.ravel).values
        return self._decide(X, np.asarray if self.decision_function_shape == "ovo" else self._scores).values

    def _scores(self, values: np.ndarray) -> np.ndarray:
        return vote(values, len(self.classes_))

    def _labels(self, values: np.ndarray) -> np.ndarray:
        binary = len(self.classes_) == 2
        return self.classes_.take(values[:, 0] >= 0 if binary else self._scores(values).argmax(axis=1))

    def _predict(self, X: Any) -> Decisions:
        return self._decide(X, self._labels, Need.SIGN)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly."""
        predicted = self.predict(X)
        labels = inputs.as_labels(y, len(predicted))
        if isinstance(predicted[0], str) != any(isinstance(label, str) for label in labels[:100]):
            raise ValueError(
                f"y starts with {labels[0]!r} and the classes with {self.classes_[0]!r}, so one is text and "
                "the other is not; give the labels as they were in fit"
            )
        weights = as_weights(sample_weight, len(predicted))
        return float(np.average(predicted == labels, weights=weights))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags  # only scikit-learn calls this

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = self._estimator_type, ClassifierTags()
        return tags


def _pairs(counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """The one-against-one problems, in batches. For each variable: its place among the rows sorted by class,
    its row of `dual_coef_`, and its sign; then the edges between the problems."""
    if len(counts) == 2:
        places = np.arange(counts.sum())
        signs = np.repeat([-1.0, 1.0], counts)
        yield places, np.zeros_like(places), signs, np.array([0, len(places)], np.int64)
        return
    starts = np.cumsum(counts) - counts
    pairs = np.argwhere(np.arange(len(counts))[:, None] < np.arange(len(counts)))
    batches = np.cumsum(counts[pairs].sum(axis=1)) // BATCH_VARIABLES
    for batch in np.split(pairs, np.flatnonzero(np.diff(batches)) + 1):
        sizes = counts[batch.ravel()]
        ends = np.cumsum(sizes)
        places = np.arange(ends[-1]) + np.repeat(starts[batch.ravel()] - (ends - sizes), sizes)
        others = np.repeat((batch[:, ::-1] - [1, 0]).ravel(), sizes)
        signs = np.repeat(np.tile([1.0, -1.0], len(batch)), sizes)
        yield places, others, signs, np.append(0, ends[1::2]).astype(np.int64)


class SVR(_Supervised):
    """Epsilon-support vector regression, with scikit-learn's parameters and fitted attributes, and the
    additions that `SVC` has. preprocess="auto" standardises the targets too."""

    epsilon: float
    _algorithm, _estimator_type = "svr", "regressor"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        preprocess: str | None = None,
        second_order: bool = True,
        threads: int | None = None,
        backend: str = "auto",
        core: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "SVR":
        epsilon = 0.0 if self.epsilon == 0 else number("epsilon", self.epsilon, above=0)
        fit = self._begin()
        given, kernel, samples, fitted = self._survey(X)
        targets = check_finite(as_targets(y, len(given)), "y")
        bounds = self._bounds(as_weights(sample_weight, len(given)))
        inputs.check_kernel(kernel, samples)
        kept = np.flatnonzero(bounds).astype(np.int64, copy=False)
        # Moving the targets changes only the bias, and keeps a large offset out of the solver's numbers.
        centre, unit = inputs.standard_scale(targets[kept, None])
        if not self.preprocess:
            unit = np.ones(1)
            # Targets that all lie within tol of each other would pass for fitted by their mean.
            span = float(np.ptp(targets[kept]))
            if 0 < span < 1:
                fit.settings = fit.settings._replace(tol=fit.settings.tol * span)

        # Each row has two variables: one for lying above the tube, and one for below.
        rows, signs = np.repeat(kept, 2), np.tile([1.0, -1.0], len(kept))
        box, linear = signs * bounds[rows], epsilon * signs - (targets[rows] - centre) / unit
        with fit:
            both = fit.solve(
                Problem(
                    kernel, samples, rows, linear, np.minimum(box, 0), np.maximum(box, 0), np.zeros(len(rows))
                )
            )
        coef = (both[::2] + both[1::2]) * unit
        self._finish(
            fit, kernel, fit.solutions[0].bias * unit + centre, given, fitted | _single(fit, kept, coef)
        )
        return self

    def _predict(self, X: Any) -> Decisions:
        return self._decide(X, np.ravel, Need.SIZE)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared: 1 is perfect, and 0 is as good as the targets' mean."""
        predicted = self.predict(X)
        return r_squared(as_targets(y, len(predicted)), predicted, sample_weight)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags  # only scikit-learn calls this

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = self._estimator_type, RegressorTags()
        return tags


class OneClassSVM(SupportVectorMachine):
    """Learns the region that holds all but a share `nu` of the rows (Schölkopf and others, 2001).

    It has scikit-learn's parameters and fitted attributes, and the additions that `SVC` has.
    """

    nu: float
    normal_label_: Any  # the class that `run()` trained it on, if the rows had labels
    _algorithm, _estimator_type = "one-class", "outlier_detector"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        preprocess: str | None = None,
        second_order: bool = True,
        threads: int | None = None,
        backend: str = "auto",
        core: Any = None,
    ) -> None:
        self._store(locals())

    @property
    def _centres(self) -> bool:
        """The other kernels part the rows from the origin, which they cannot do if it lies among them."""
        return self.kernel == "rbf"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "OneClassSVM":
        if not 0 < number("nu", self.nu) <= 1:
            raise ValueError(f"nu is {self.nu!r}; it is a share of the rows, above 0 and at most 1")
        fit = self._begin()
        given, kernel, samples, fitted = self._survey(X)
        inputs.check_kernel(kernel, samples)
        weights = as_weights(sample_weight, len(given))
        rows = np.flatnonzero(weights).astype(np.int64, copy=False)
        upper, zeros = weights[rows], np.zeros(len(rows))
        # The coefficients sum to nu times the weights, as in LIBSVM. The first rows start with all of that.
        ends = np.cumsum(upper)
        total = self.nu * ends[-1]
        start = np.where(ends <= total, upper, np.clip(total - np.append(0, ends[:-1]), 0, upper))
        # The decision values shrink with that sum, and must stay well above the tolerance.
        fit.settings = fit.settings._replace(tol=fit.settings.tol * min(total / 10, 1))
        with fit:
            coef = fit.solve(Problem(kernel, samples, rows, zeros, zeros, upper, start))
        self._finish(fit, kernel, np.array([fit.solutions[0].bias]), given, fitted | _single(fit, rows, coef))
        return self

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive inside the learned region, and negative for an outlier."""
        return self._decide(X, np.ravel).values

    def score_samples(self, X: Any) -> np.ndarray:
        return self.decision_function(X) + self.offset_

    def _labels(self, values: np.ndarray) -> np.ndarray:
        return np.where(values.ravel() > 0, 1, -1)

    def _predict(self, X: Any) -> Decisions:
        return self._decide(X, self._labels, Need.SIGN)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = self._estimator_type, False
        return tags


def _single(fit: Fit, rows: np.ndarray, coef: np.ndarray) -> dict[str, Any]:
    """The fitted attributes of one machine, which has a coefficient for each of `rows`."""
    return {
        "support_": rows[coef != 0].astype(np.int32),
        "n_support_": np.array([np.count_nonzero(coef)], np.int32),
        "dual_coef_": coef[None, coef != 0],
        "n_iter_": fit.solutions[0].iterations,
    }
