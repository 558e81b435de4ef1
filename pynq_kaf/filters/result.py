"""What `run()` returns for a filter."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DivergenceError, RangeError
from ..result import Result
from .course import earlier
from .estimator import KNLMS
from .inputs import Samples, target_signal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..files import Series

COPIED_VALUES = 1 << 16
CHUNK = 1 << 18
NAIVE, LINEAR = "repeat-last-value", "linear filter"


@dataclass(kw_only=True, repr=False, eq=False)
class FilterResult(Result):
    """`predictions[i]` is for sample `first + i`, and is NaN where the row had a gap."""

    first: int
    warmup: int  # rows at the start that had a naive prediction, and stay out of the scores
    skipped: int
    params: dict[str, Any]  # keywords for run(), the chosen ones included
    size: int  # of the dictionary
    replacements: int
    notes: list[str]
    samples: Samples
    probe: bytes  # of samples that are still the caller's own
    series: "Series | None"
    accuracy: None = None

    @classmethod
    def of(
        cls,
        model: KNLMS,
        samples: Samples,
        predictions: np.ndarray,
        series: "Series | None",
        seconds: float,
    ) -> "FilterResult":
        stream, running = model._running()
        course, state, params = stream.course, running.runner.state(), model.params_
        x, y, form = samples
        if x.size <= COPIED_VALUES:  # the figures are worked out later, when the caller may have reused them
            samples = Samples(x := x.copy(), y := None if y is None else y.copy(), form)
        skipped = 0
        if course.gaps:
            skipped = sum(int(np.isnan(predictions[part]).sum()) for part in _chunks(0, len(predictions)))
            if skipped == len(predictions):
                raise ValueError("every row has a gap (NaN or infinity); fill the gaps, or use fewer taps")
        notes = [*(series.notes if series else ()), *running.notes()]
        if course.filter is None:
            notes.append(
                "the signal was flat until too late for a warm-up, so each prediction is the last value"
            )
        elif course.chosen_at and course.chosen_at[0] > course.first + course.warmup:
            notes.append(
                f"the signal started flat, so the filter took over at sample {course.chosen_at[0]:,}"
            )
        if course.cautious:
            notes.append("in the warm-up, nothing was clearly better than repeating the last value")
        if course.choices > 1:
            notes.append(
                f"the signal changed: the parameters shown were chosen at sample {course.chosen_at[-1]:,}"
            )
        elif course.warmup:
            params["warmup"] = max(1, course.first + course.warmup - running.layout.first)
        return cls(
            model=model,
            backend=stream.options.backend,
            seconds=seconds,
            predictions=predictions,
            targets=target_signal(x, y)[course.first :][: len(predictions)],
            cycles=course.cycles,
            first=course.first,
            warmup=course.warmup,
            skipped=skipped,
            params=params,
            size=len(state.centres),
            replacements=state.replacements,
            notes=notes,
            samples=samples,
            probe=_probe(samples),
            series=series,
        )

    @property
    def forecasts(self) -> bool:
        return self.samples.y is None

    @property
    def signal(self) -> np.ndarray:
        """Every sample of the target."""
        if _probe(self.samples) != self.probe:
            raise ValueError(
                "the input has changed since run(), and a result does not copy a long one; run again"
            )
        return target_signal(self.samples.x, self.samples.y)

    @property
    def horizon(self) -> int:
        return self.params.get("horizon", 1)

    @property
    def name(self) -> str:
        return self.series.name if self.series else "series" if self.forecasts else "target"

    @property
    def title(self) -> str:
        algorithm, subject = (
            self.params["algorithm"].upper(),
            repr(self.name) if self.series else f"the {self.name}",
        )
        if not self.forecasts:
            return f"{algorithm} estimate of {subject}"
        return f"{algorithm} forecast of {subject}, {self.horizon} step{'s' * (self.horizon > 1)} ahead"

    @cached_property
    def mse(self) -> float:
        """The mean squared a-priori error, over the rows after the warm-up that had no gap."""
        return self._mse_of((part, self.predictions[part]) for part in self._scored())

    @cached_property
    def baselines(self) -> dict[str, float]:
        naive = self._mse_of((part, self.naive(part)) for part in self._scored())
        try:
            return {NAIVE: naive, LINEAR: self._mse_of(self._linear())}
        except (DivergenceError, RangeError):
            return {NAIVE: naive, LINEAR: math.nan}

    def naive(self, rows: slice) -> np.ndarray:
        """The repeat-last-value predictions for these rows."""
        return earlier(self.signal, self.first + rows.start, self.first + rows.stop, self.horizon)

    def _scored(self) -> Iterator[slice]:
        return _chunks(self.warmup, min(len(self.predictions), len(self.signal)))

    def _linear(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Predictions from NLMS with the same taps, and its own automatic preprocessing and step size."""
        shape = {name: self.params[name] for name in ("taps", "lag", "horizon") if name in self.params}
        linear = KNLMS("nlms", **shape, backend="cpu", dtype="float64")
        first = linear._new_stream(self.samples).course.first
        warmup = self.first + self.warmup - first if self.warmup else min(500, len(self.predictions) // 20)
        linear.set_params(warmup=max(1, warmup))
        row = first - self.first
        for part in _chunks(0, len(self.signal)):
            predictions = linear._learn(self.samples.part(part), skip_gaps=True)
            start, stop = max(row, self.warmup), min(row + len(predictions), len(self.predictions))
            if start < stop:
                yield slice(start, stop), predictions[start - row : stop - row]
            row += len(predictions)

    def _mse_of(self, pieces: Iterator[tuple[slice, np.ndarray]]) -> float:
        total, count = 0.0, 0
        for rows, predictions in pieces:
            with np.errstate(invalid="ignore", over="ignore"):
                errors = np.subtract(self.targets[rows], predictions, dtype=np.float64)
                if self.skipped:
                    errors = errors[np.isfinite(errors) & ~np.isnan(self.predictions[rows])]
                total, count = total + float(np.einsum("i,i", errors, errors)), count + len(errors)
        return total / count if count else math.nan

    def _report(self) -> list[tuple[str, str]]:
        rows = f"{len(self.predictions):,}"
        rows += f", of which {self.warmup:,} warm up and are not scored" * (self.warmup > 0)
        rows += f"; {self.skipped:,} skipped for gaps" * (self.skipped > 0)
        errors = [f"{self.mse:<10.4g}this filter"]
        for name, mse in self.baselines.items():
            verdict = "which did better" if mse < self.mse else "the same"
            if self.mse < mse:
                verdict = f"so this filter has {self.mse / mse:.2g} of its error"
            errors.append(f"{mse:<10.4g}{name}" + f", {verdict}" * math.isfinite(mse + self.mse))
        lines = [("rows", rows), ("MSE", "\n".join(errors))]
        if self.params["algorithm"] not in ("lms", "nlms"):
            limit = self.params.get("max_size")
            use = f"{self.size} of {limit} entries" if limit else f"{self.size} entries"
            lines.append(("dictionary", use + f", {self.replacements:,} replaced" * (self.replacements > 0)))
        lines.append(("parameters", ", ".join(f"{name}={value!r}" for name, value in self.params.items())))
        lines.append(("speed", self._speed()))
        return lines + [("note", note) for note in self.notes]

    def _speed(self) -> str:
        rows = len(self.predictions)
        clock = "of simulation" if self.backend == "sim" else "measured"
        text = f"{rows / self.seconds:,.0f} samples/s {clock}, {self.seconds:.3g} s in all"
        if self.cycles is not None:
            text += f"\n{self.cycles:,} cycles {self._cycles_label}, "
            text += f"{self.cycles / rows:.3g} a sample with the state moves"
        return text

    def _figures(self) -> dict[str, Any]:
        names = ("mse", "warmup", "skipped", "size", "replacements", "params", "notes")
        column = self.series and self.series.name
        return {
            "column": column,
            "rows": len(self.predictions),
            **{name: getattr(self, name) for name in names},
        }

    def _columns(self) -> dict[str, Any]:
        """A line for every sample of the input. Those of the warm-up have no prediction."""
        values = self.signal
        predictions = np.full(len(values), np.nan, self.predictions.dtype)
        scored = self.predictions[self.warmup :]
        predictions[self.first + self.warmup :][: len(scored)] = scored
        series = self.series
        index = {"sample": np.arange(len(values))}
        if series is not None and series.labels is not None:
            index = {series.label_name or "label": series.labels}
        name = f"{self.name} (measured)" if self.name in (*index, "prediction") else self.name
        return {**index, name: values, "prediction": predictions}

    def _draw(self, figure: "Figure") -> None:
        from .plots import draw

        draw(self, figure)


def _probe(samples: Samples) -> bytes:
    """A few hundred of the targets, which is enough to notice that a buffer has been refilled."""
    signal = target_signal(samples.x, samples.y)
    return signal[:: len(signal) // 256 + 1].tobytes()


def _chunks(start: int, stop: int) -> Iterator[slice]:
    return (slice(low, min(low + CHUNK, stop)) for low in range(start, stop, CHUNK))
