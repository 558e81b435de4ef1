"""Chooses the parameters that the user left out, by trying candidates on a window of samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .candidates import Outline, layouts, outline
from .design import Design, Layout
from .engine import Rows
from .native import FloatEngine
from .options import FLOAT64, Options
from .window import Window

WIDTHS = (0.25, 0.5, 1, 2, 4, 8)  # gamma, times the mean squared distance between two rows
STEPS = (0.03, 0.1, 0.3, 0.5)
COHERENCES = (0.97, 0.95, 0.92, 0.88, 0.83, 0.76, 0.68, 0.58, 0.47, 0.35, 0.23, 0.12, 0.04)
FIRST_WIDTH, FIRST_STEP = 1, 0.3
FINALISTS = 3
WORTHWHILE = 0.9  # of the error of repeating the last value
CAUTIOUS_STEP = 0.01
FEWEST_ROWS = 24  # on which a score means anything
PRICE_OF_A_FEATURE = 1.01  # between near-equal candidates, take the simpler
PRICE_OF_NOT_FITTING = 1.2  # a model with more features than the core must be clearly better


class Choice(NamedTuple):
    design: Design
    score: float  # on the window's second half, relative to the naive error
    cautious: bool = False  # no candidate was clearly better than repeating the last value


def choose(window: Window, options: Options, lag: int | None) -> Choice:
    if window.rows >= FEWEST_ROWS and window.change:
        finals = [trial.best(WIDTHS, STEPS) for trial in finalists(window, options, lag)]
        best = min(finals, key=lambda choice: _priced(choice, options))
        if best.score < WORTHWHILE or not window.forecast or options.preprocess is None:
            return best
    # A small filter. In a forecast it takes small steps, and so stays close to repeating the last value.
    layout = min(
        layouts(window, options, lag),
        key=lambda it: (not it.differences, not it.predicts_change, abs(it.width - 2), it.shift),
    )
    step = CAUTIOUS_STEP if layout.predicts_change else FIRST_STEP
    return (
        Trial(window, options, layout).best([FIRST_WIDTH], [step])._replace(cautious=layout.predicts_change)
    )


def finalists(window: Window, options: Options, lag: int | None) -> list["Trial"]:
    """The layouts that do best with middling parameters."""
    trials = [Trial(window, options, layout) for layout in layouts(window, options, lag)]
    if len(trials) > FINALISTS:
        trials.sort(key=lambda trial: _priced(trial.best([FIRST_WIDTH], [FIRST_STEP]), options))
    return trials[:FINALISTS]


def _priced(choice: Choice, options: Options) -> float:
    layout = choice.design.layout
    price = PRICE_OF_A_FEATURE**layout.width
    return choice.score * price * (PRICE_OF_NOT_FITTING if layout.features > options.core.features else 1)


class Trial:
    """Runs candidates that share a layout, in floating point, with the delays that the real filter has."""

    def __init__(self, window: Window, options: Options, layout: Layout) -> None:
        self._window, self._options = window, options
        self.outline: Outline = outline(window, options, layout)
        start, stop = window.span(layout)
        self._rows: Rows | None = None
        if start < stop:
            self._rows, self._base = layout.rows(window.x, window.y, start, stop)
        self._unscored = len(window.y) - stop  # the last targets, whose inputs a lag puts past the window

    def best(self, widths: Sequence[float], steps: Sequence[float]) -> Choice:
        options, tunable = self._options, self._options.tunable
        largest = math.floor(options.delays.stable_eta * 500) / 1000 or options.delays.stable_eta / 2
        steps = sorted({min(step, largest) for step in steps})
        choices = []
        for width in widths if "gamma" in tunable and options.gamma is None else [FIRST_WIDTH]:
            mu0 = self._nearly_full(width, steps[0]) if "mu0" in tunable and options.mu0 is None else 1.0
            for step in steps if "eta" in tunable and options.eta is None else steps[:1]:
                design = self.outline.filled(options, width, step, mu0)
                predictions = self._run(design)[1]
                choices.append(
                    Choice(design, math.inf if predictions is None else self._window.score(predictions))
                )
        return min(choices, key=lambda choice: choice.score)

    def _run(self, design: Design) -> tuple[FloatEngine, np.ndarray | None]:
        engine, rows = FloatEngine(design.settings(self._options), FLOAT64), self._rows
        if rows is None:
            return engine, None
        out = np.full(rows.length + self._unscored, np.nan)
        if engine.run(rows, out[: rows.length]).halt:
            return engine, None
        if self._base is not None:
            out[: rows.length] += self._base
        return engine, out

    def _nearly_full(self, width: float, step: float) -> float:
        """The highest of the thresholds at which the window leaves room in the dictionary."""
        low, high = 0, len(COHERENCES) - 1
        while low < high:
            middle = (low + high) // 2
            design = self.outline.filled(self._options, width, step, COHERENCES[middle])
            if len(self._run(design)[0].save().weights) == design.max_size:
                low = middle + 1
            else:
                high = middle
        return COHERENCES[low]
