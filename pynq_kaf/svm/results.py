"""What `run()` returns for "svc" and "svr"."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..result import Result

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
    """`predictions` and `targets` are those of the test rows. Rows are counted from 0 in the input."""

    features: np.ndarray  # every row of the input
    train_rows: np.ndarray
    test_rows: np.ndarray
    train_targets: np.ndarray
    target_name: str
    skipped: int  # rows with a gap
    host_rows: int  # test rows that a core passed to the CPU
    notes: list[str]

    @property
    def solved_by(self) -> str:
        return self.model.solved_by_

    @property
    def support_rows(self) -> np.ndarray:
        return self.train_rows[self.model.support_]

    @property
    def held_out(self) -> bool:
        return not np.array_equal(self.train_rows, self.test_rows)

    @property
    def title(self) -> str:
        tested = f"{len(self.test_rows):,} others" if self.held_out else "the same rows"
        return (
            f"{type(self.model).__name__} for {self.target_name!r}: {self.features.shape[1]:,} features, "
            f"trained on {len(self.train_rows):,} rows and tested on {tested}"
        )

    @property
    def params(self) -> dict[str, Any]:
        kernel = self.model._machines.kernel
        used = {"poly": ("gamma", "coef0", "degree"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
        return {
            "kernel": kernel.kind,
            **{name: getattr(kernel, name) for name in used.get(kernel.kind, ())},
            **{name: getattr(self.model, name) for name in ("C", "epsilon") if hasattr(self.model, name)},
            "preprocess": self.model.preprocess,
        }

    def _report(self) -> list[tuple[str, str]]:
        model = self.model
        settings = (f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in self.params.items())
        outcome = "NOT CONVERGED" if model.fit_status_ else "converged"
        effort = f"{np.sum(model.n_iter_):,} iterations, KKT gap {model.gap_:.2g}"
        lines = [
            ("parameters", ", ".join(settings)),
            ("support vectors", f"{len(model.support_):,} of {len(self.train_rows):,} training rows"),
            (
                "solved by",
                f"{SOLVERS[self.solved_by]}: {outcome} after {effort}",
            ),
            ("time", f"{self.seconds:.3g} s to train and test"),
        ]
        if self.cycles is not None:
            shared = (
                "; the CPU did the rest, so this is no hardware figure"
                if self.solved_by == "host" or self.host_rows
                else ""
            )
            lines.append(("core cycles", f"{self.cycles:,} {self._cycles_label}, to train and test{shared}"))
        if self.host_rows:
            lines.append(
                ("on the CPU", f"{self.host_rows:,} test rows, which the core's numbers cannot hold")
            )
        if self.skipped:
            lines.append(("skipped", f"{self.skipped:,} rows with a gap"))
        return lines + [("note", note) for note in self.notes]

    def _figures(self) -> dict[str, Any]:
        return {
            "algorithm": type(self.model).__name__.lower(),
            "params": self.params,
            "train_rows": len(self.train_rows),
            "test_rows": len(self.test_rows),
            "held_out": self.held_out,
            "support_vectors": len(self.model.support_),
            "solved_by": self.solved_by,
            "converged": not self.model.fit_status_,
            "iterations": np.sum(self.model.n_iter_),
            "gap": self.model.gap_,
            "host_rows": self.host_rows,
            "skipped": self.skipped,
            "notes": self.notes,
        }

    def _columns(self) -> dict[str, Any]:
        return {"row": self.test_rows, "target": self.targets, "prediction": self.predictions}


class ClassifierResult(SvmResult):
    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predictions == self.targets))

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.train_targets)

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts of test rows, with a row for each true class and a column for each predicted one."""
        size = len(self.classes)
        true, predicted = (
            np.searchsorted(self.classes, labels) for labels in (self.targets, self.predictions)
        )
        return np.bincount(true * size + predicted, minlength=size * size).reshape(size, size)

    @property
    def class_names(self) -> list[str]:
        return [f"{c:.15g}" if isinstance(c, float) else str(c) for c in self.classes.tolist()]

    @property
    def baselines(self) -> dict[str, float]:
        counts = np.bincount(np.searchsorted(self.classes, self.train_targets))
        return {"majority class": float(np.mean(self.targets == self.classes[counts.argmax()]))}

    def _report(self) -> list[tuple[str, str]]:
        majority = self.baselines["majority class"]
        verdict = "; the SVM did no better" if self.accuracy <= majority else ""
        score = f"{self.accuracy:.1%}, against {majority:.1%} for the majority class{verdict}"
        return [("accuracy", score), ("confusion", self._confusion_text()), *super()._report()]

    def _confusion_text(self) -> str:
        names = heads = [shorten(name, 24) for name in self.class_names]
        if len(names) > MOST_PRINTED_CLASSES:
            return f"{len(names):,} classes; see .confusion or .plot()"
        if sum(map(len, names)) > WIDEST_HEADING:
            heads = [f"({number})" for number in range(1, len(names) + 1)]
            names = [f"{head} {name}" for head, name in zip(heads, names)]
        table = [
            ["true \\ predicted", *heads],
            *([name, *map(str, row)] for name, row in zip(names, self.confusion)),
        ]
        widths = [max(map(len, column)) for column in zip(*table)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
        )

    def _figures(self) -> dict[str, Any]:
        classes = self.classes if self.classes.dtype.kind in "biuf" else self.class_names
        return {
            "accuracy": self.accuracy,
            "classes": classes,
            "confusion": self.confusion,
            **super()._figures(),
        }

    def _draw(self, figure: "Figure") -> None:
        from .plots import draw_classifier

        draw_classifier(figure, self)


class RegressorResult(SvmResult):
    @property
    def mse(self) -> float:
        return float(np.mean((self.predictions - self.targets) ** 2))

    @property
    def baselines(self) -> dict[str, float]:
        return {"mean": float(np.mean((self.targets - self.train_targets.mean()) ** 2))}

    def _report(self) -> list[tuple[str, str]]:
        mean = self.baselines["mean"]
        verdict = "; the SVM did no better" if self.mse >= mean else ""
        return [
            ("MSE", f"{self.mse:.4g}, against {mean:.4g} for the training mean{verdict}"),
            *super()._report(),
        ]

    def _figures(self) -> dict[str, Any]:
        return {"mse": self.mse, **super()._figures()}

    def _draw(self, figure: "Figure") -> None:
        from .plots import draw_regressor

        draw_regressor(figure, self)
