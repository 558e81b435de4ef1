"""What `run()` returns for an SVM, and what a fitted one gives for a new file."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..result import Result
from .inputs import class_codes, unlabelled
from .tables import spell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PRINTED_CLASSES = 12
WIDEST_HEADING = 48  # characters of class names, beyond which the columns are numbered
SOLVERS = {"cpu": "the CPU", "core": "the core", "host": "the CPU, after the core fell short"}


def shorten(text: str, most: int) -> str:
    """`text` without its middle: similar names tend to differ at one end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


@dataclass(kw_only=True, repr=False, eq=False)
class SvmResult(Result):
    """`predictions` and `targets` are those of the test rows. Rows are counted from 0 in their input."""

    targets: Any  # None if the test rows have none
    params: dict[str, Any]  # keywords with which `run()` repeats it
    test_rows: np.ndarray
    target_name: str
    skipped: int  # rows that the model could not take
    filled: int  # gaps
    host_rows: int  # test rows that a core passed to the CPU
    notes: list[str]
    held_out: bool = True
    # A model that was trained earlier has none of these.
    train_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    train_targets: Any = None
    drawn: Any = None  # the places in `train_rows` of those that the plot shows
    drawn_features: Any = None

    @property
    def solved_by(self) -> str:
        return self.model.solved_by_

    @property
    def support_rows(self) -> np.ndarray:
        return self.train_rows[self.model.support_]

    @cached_property
    def _scored(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets and predictions of the test rows that have both."""
        if self.targets is None:
            raise ValueError("the test rows have no targets, so there is no score; see .predictions")
        known = ~unlabelled(self.targets)
        return self.targets[known], self.predictions[known]

    @property
    def title(self) -> str:
        subject = type(self.model).__name__ + f" for {self.target_name!r}" * (self.targets is not None)
        tested = f"{len(self.test_rows):,} others" if self.held_out else "the same rows"
        work = f"trained on {len(self.train_rows):,} rows and tested on {tested}"
        if not len(self.train_rows):
            work = f"{len(self.test_rows):,} rows predicted"
        return f"{subject}: {self.model.n_features_in_:,} features, {work}"

    @abstractmethod
    def _summary(self) -> tuple[str, str]:
        """A line on the predictions alone."""

    @abstractmethod
    def _score_lines(self) -> list[tuple[str, str]]: ...

    @abstractmethod
    def _scores(self) -> dict[str, Any]: ...

    def _report(self) -> list[tuple[str, str]]:
        model, trained = self.model, len(self.train_rows)
        shown = {name: value for name, value in self.params.items() if name != "algorithm"}
        settings = (f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in shown.items())
        lines = [self._summary()] if self.targets is None else self._score_lines()
        lines.append(("parameters", ", ".join(settings)))
        if trained:
            outcome = "NOT CONVERGED" if model.fit_status_ else "converged"
            effort = f"{np.sum(model.n_iter_):,} iterations, KKT gap {model.gap_:.2g}"
            lines.append(("support vectors", f"{len(model.support_):,} of {trained:,} training rows"))
            lines.append(("solved by", f"{SOLVERS[self.solved_by]}: {outcome} after {effort}"))
        work = "to train and test" if trained else "to predict"
        lines.append(("time", f"{self.seconds:.3g} s {work}"))
        if self.cycles is not None:
            shared = self.host_rows or (trained and self.solved_by == "host")
            caveat = "; the CPU did the rest, so this is no hardware figure" if shared else ""
            lines.append(("core cycles", f"{self.cycles:,} {self._cycles_label}, {work}{caveat}"))
        unscored = 0 if self.targets is None else len(self.targets) - len(self._scored[0])
        for label, count, what in [
            ("on the CPU", self.host_rows, "test rows, which the core's numbers could not settle"),
            ("filled", self.filled, "gaps, from the training rows"),
            ("skipped", self.skipped, "rows with a gap"),
            ("not scored", unscored, "test rows without a target"),
        ]:
            lines += [(label, f"{count:,} {what}")] * bool(count)
        return lines + [("note", note) for note in self.notes]

    def _figures(self) -> dict[str, Any]:
        return {
            **({} if self.targets is None else self._scores()),
            "algorithm": self.params["algorithm"],
            "params": self.params | {"kernel": self.model._machines.kernel.kind},
            "train_rows": len(self.train_rows),
            "test_rows": len(self.test_rows),
            "held_out": self.held_out,
            "support_vectors": len(self.model.support_),
            "solved_by": self.solved_by,
            "converged": not self.model.fit_status_,
            "iterations": np.sum(self.model.n_iter_),
            "gap": self.model.gap_,
            "host_rows": self.host_rows,
            "filled": self.filled,
            "skipped": self.skipped,
            "notes": self.notes,
        }

    def _columns(self) -> dict[str, Any]:
        targets = {} if self.targets is None else {"target": self.targets}
        return {"row": self.test_rows, **targets, "prediction": self.predictions}


class ClassifierResult(SvmResult):
    @property
    def _model_classes(self) -> np.ndarray:
        return self.model.classes_

    @cached_property
    def _coded(self) -> tuple[list[Any], np.ndarray]:
        """The classes, and each scored row's true one among them."""
        labels = np.empty(0) if self.targets is None else self._scored[0]
        return class_codes(labels, self._model_classes.tolist())

    @property
    def classes(self) -> np.ndarray:
        """The model's, followed by any that only the test rows have."""
        classes = self._coded[0]
        return np.array(classes, object) if len(classes) > len(self._model_classes) else self._model_classes

    @property
    def class_names(self) -> list[str]:
        return [spell(label) for label in self._coded[0]]

    def _counts(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(class_codes(labels, self._coded[0])[1], minlength=len(self._coded[0]))

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts of test rows, with a row for each true class and a column for each predicted one."""
        predicted, (classes, true) = np.searchsorted(self._model_classes, self._scored[1]), self._coded
        size = len(classes)
        return np.bincount(true * size + predicted, minlength=size * size).reshape(size, size)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def recall(self) -> np.ndarray:
        """For each class, the share of its test rows that were found, or NaN if it has none."""
        with np.errstate(invalid="ignore"):
            return self.confusion.diagonal() / self.confusion.sum(axis=1)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall, in which a rare class counts as much as a common one."""
        return float(np.nanmean(self.recall))

    @property
    def _majority(self) -> int:
        return int(
            self._counts(self._scored[0] if self.train_targets is None else self.train_targets).argmax()
        )

    @property
    def baselines(self) -> dict[str, float]:
        if self.targets is None:
            return {}
        return {"majority class": float(self.confusion[self._majority].sum() / self.confusion.sum())}

    def _summary(self) -> tuple[str, str]:
        counts = self._counts(self.predictions)
        commonest = np.argsort(-counts, kind="stable")[:MOST_PRINTED_CLASSES]
        return "predicted", ", ".join(f"{shorten(self.class_names[c], 24)}: {counts[c]:,}" for c in commonest)

    def _score_lines(self) -> list[tuple[str, str]]:
        majority, chance = self.baselines["majority class"], 1 / np.isfinite(self.recall).sum()
        verdict = (
            "; the SVM did no better"
            if self.accuracy <= majority and self.balanced_accuracy <= chance
            else ""
        )
        lines = [
            ("accuracy", f"{self.accuracy:.1%}, against {majority:.1%} for the majority class{verdict}"),
            ("balanced accuracy", f"{self.balanced_accuracy:.1%}, against {chance:.1%} for any one class"),
            ("confusion", self._confusion_text()),
        ]
        if unseen := self.class_names[len(self._model_classes) :]:
            lines.append(("new classes", f"{', '.join(unseen):.200}, which the model never learned"))
        return lines

    def _confusion_text(self) -> str:
        names = heads = [shorten(name, 24) for name in self.class_names]
        recalls = ["" if np.isnan(share) else f"{share:.1%}" for share in self.recall]
        if len(names) > MOST_PRINTED_CLASSES:
            worst = ", ".join(f"{names[c]} {recalls[c]}" for c in np.argsort(self.recall)[:3] if recalls[c])
            return f"{len(names):,} classes, with the least recall for {worst}; see .confusion and .recall"
        if sum(map(len, names)) > WIDEST_HEADING:
            heads = [f"({number})" for number in range(1, len(names) + 1)]
            names = [f"{head} {name}" for head, name in zip(heads, names)]
        table = [
            ["true \\ predicted", *heads, "recall"],
            *([name, *map(str, row), recall] for name, row, recall in zip(names, self.confusion, recalls)),
        ]
        widths = [max(map(len, column)) for column in zip(*table)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
        )

    def _scores(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "classes": self.classes if self.classes.dtype.kind in "biuf" else self.class_names,
            "recall": self.recall,
            "confusion": self.confusion,
        }

    def _draw(self, figure: "Figure") -> None:
        from .plots import draw_classifier

        draw_classifier(figure, self)


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassResult(ClassifierResult):
    """Predictions and targets are 1 for a normal row and -1 for an outlier."""

    decisions: np.ndarray  # `decision_function` of the test rows

    @property
    def _model_classes(self) -> np.ndarray:
        return np.array([-1, 1])

    @property
    def class_names(self) -> list[str]:
        return ["outlier", "normal"]

    @property
    def _majority(self) -> int:
        return int(self.confusion.sum(axis=1).argmax())

    @property
    def outlier_share(self) -> float:
        return float(np.mean(self.predictions < 0))

    def _summary(self) -> tuple[str, str]:
        found = (
            f"{np.sum(self.predictions < 0):,} of {len(self.predictions):,} rows ({self.outlier_share:.1%})"
        )
        return "outliers", f"{found}; the fit leaves out about {self.params['nu']:.1%} of the training rows"

    def _score_lines(self) -> list[tuple[str, str]]:
        return [self._summary(), *super()._score_lines()]

    def _figures(self) -> dict[str, Any]:
        return {"outlier_share": self.outlier_share, **super()._figures()}

    def _columns(self) -> dict[str, Any]:
        return {"row": self.test_rows, "decision": self.decisions} | super()._columns()

    def _draw(self, figure: "Figure") -> None:
        from .plots import draw_one_class

        draw_one_class(figure, self)


class RegressorResult(SvmResult):
    @property
    def mse(self) -> float:
        return float(np.mean(np.subtract(*self._scored) ** 2))

    @property
    def baselines(self) -> dict[str, float]:
        if self.targets is None:
            return {}
        targets = self._scored[0]
        mean = (targets if self.train_targets is None else self.train_targets).mean()
        return {"mean": float(np.mean((targets - mean) ** 2))}

    @property
    def baseline_name(self) -> str:
        return "targets' mean" if self.train_targets is None else "training mean"

    def _summary(self) -> tuple[str, str]:
        values = self.predictions
        return (
            "predicted",
            f"from {values.min():.6g} to {values.max():.6g}, with a mean of {values.mean():.6g}",
        )

    def _score_lines(self) -> list[tuple[str, str]]:
        mean = self.baselines["mean"]
        verdict = "; the SVM did no better" if self.mse >= mean else ""
        return [("MSE", f"{self.mse:.4g}, against {mean:.4g} for the {self.baseline_name}{verdict}")]

    def _scores(self) -> dict[str, Any]:
        return {"mse": self.mse}

    def _draw(self, figure: "Figure") -> None:
        from .plots import draw_regressor

        draw_regressor(figure, self)
