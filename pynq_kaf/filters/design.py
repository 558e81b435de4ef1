"""A filter with nothing left to choose: how samples become rows, and every number that the engine needs."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..checks import number, one_of, typed, whole
from .engine import FloatSettings, Rows, Schedule
from .options import PREPROCESSING, Options

# A replacement throws a weight away. In a full dictionary, a row must therefore be twice as far from every
# entry before it counts as novel, so that the fringe of a steady signal does not wear the filter down.
SETTLED_POWER, LEAST_SETTLED_MU0 = 4, 0.1


class Layout(NamedTuple):
    """The row for target `y[j]` holds, for each channel of `x`, the `taps` samples up to `x[j + shift]`.

    A forecast has a negative shift, and `y` is then the first channel of `x`.
    """

    channels: int
    taps: int
    shift: int
    preprocess: str | None

    @property
    def differences(self) -> bool:
        return self.preprocess == "differences"

    @property
    def predicts_change(self) -> bool:
        return self.preprocess in ("differences", "levels")

    @property
    def width(self) -> int:
        """Features for each channel."""
        return self.taps - self.differences

    @property
    def features(self) -> int:
        return self.channels * self.width

    @property
    def first(self) -> int:
        """The first target that has a whole row."""
        return max(0, self.taps - 1 - self.shift)

    def inputs(self, x: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The samples that the rows of targets `start` to `stop` use."""
        return x[start + self.shift - self.taps + 1 : stop + self.shift]

    def windows(self, samples: np.ndarray) -> np.ndarray:
        """A view with shape (rows, channels, taps), newest first."""
        columns = samples.reshape(len(samples), self.channels)
        return np.lib.stride_tricks.sliding_window_view(columns, self.taps, axis=0)[..., ::-1]

    def vectors(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's features, and the value to which its prediction is added, if any."""
        if windows.dtype.kind == "i":
            windows = windows.astype(np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            features = windows[..., :-1] - windows[..., 1:] if self.differences else windows
        matrix = np.ascontiguousarray(features).reshape(len(windows), self.features)
        return matrix, windows[:, 0, 0] if self.predicts_change else None

    def rows(self, x: np.ndarray, y: np.ndarray, start: int, stop: int) -> tuple[Rows, np.ndarray | None]:
        """Rows for an engine, which taps one channel itself. The host lays out several as vectors."""
        samples, targets = self.inputs(x, start, stop), y[start:stop]
        if self.channels == 1:
            return Rows(samples, targets, stop - start, -self.shift if self.shift < 0 else 0), None
        matrix, base = self.vectors(self.windows(samples))
        with np.errstate(invalid="ignore", over="ignore"):
            targets = targets if base is None else targets - base
        return Rows(matrix, np.ascontiguousarray(targets, matrix.dtype), stop - start), base


@dataclass(frozen=True, kw_only=True)
class Design:
    """In the user's units. It does not depend on the back end, so a model can move between them."""

    layout: Layout
    gamma: float = 1.0
    eta: float = 1.0
    mu0: float = 1.0
    max_size: int | None = None
    eps_unit: float = 1.0  # NLMS measures eps against the inputs' power
    offsets: tuple[float, ...] = ()  # for each channel; () is zeros
    scales: tuple[float, ...] = ()  # for each channel; () is ones
    target_offset: float = 0.0
    target_spread: float = 0.0  # of what is predicted, during the warm-up; 0 without preprocessing
    settled: bool = False  # the dictionary has been found full

    @property
    def clip(self) -> float:
        """The limit on the error, which keeps one spike from ruining the weights."""
        return 4 * self.target_spread or math.inf

    def settings(self, options: Options, vectors: bool = False) -> FloatSettings:
        """With `vectors`, or with several channels, the host takes the differences."""
        layout, delays = self.layout, options.delays
        tapped = layout.channels == 1 and not vectors
        schedule = Schedule(
            features=layout.features,
            max_size=self.max_size,
            dictionary_delay=delays.dictionary,
            weight_delay=delays.weights,
            guard=delays.guard,
            terms=delays.terms,
            replace=layout.preprocess is not None and options.method == "knlms",
            difference_inputs=tapped and layout.differences,
            difference_target=tapped and layout.predicts_change,
            skip_gaps=True,
        )
        return FloatSettings(
            schedule=schedule,
            method=options.method,
            kernel=options.kernel,
            gamma=self.gamma,
            degree=options.degree,
            coef0=options.coef0,
            eta=self.eta,
            eps=options.eps * self.eps_unit,
            mu0=max(self.mu0**SETTLED_POWER, min(self.mu0, LEAST_SETTLED_MU0)) if self.settled else self.mu0,
            nu=options.nu,
            coarse_terms=delays.coarse,
            clip=self.clip,
            input_offset=tuple(value for value in self.offsets for _ in range(layout.width)),
            input_scale=tuple(value for value in self.scales for _ in range(layout.width)),
            target_offset=self.target_offset,
        )

    def overridden(self, options: Options) -> "Design":
        """With the parameters that the user has set."""
        names = (*options.tunable, "max_size")
        return replace(self, **{name: value for name in names if (value := getattr(options, name))})

    def export(self) -> dict[str, Any]:
        return {**vars(self), "layout": self.layout._asdict()}

    @classmethod
    def restore(cls, saved: dict[str, Any], options: Options) -> "Design":
        layout = typed(Layout, saved["layout"])
        one_of("its preprocessing", layout.preprocess, (None, *PREPROCESSING))
        design = typed(cls, {**saved, "layout": layout}).overridden(options)
        for name in ("gamma", "eta", "mu0", "eps_unit"):
            number(name, getattr(design, name), 0)
        if design.max_size is not None:
            whole("max_size", design.max_size, 1)
        if options.on_core:  # the limit that a default set follows the core
            design = replace(
                design, max_size=min(design.max_size or options.core.entries, options.core.entries)
            )
        return design
