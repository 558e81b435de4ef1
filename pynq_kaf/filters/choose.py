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
from .runner import with_delay
from .warm_start import has_warm_start, warm_start
from .window import FEWEST_ROWS, Window

WIDTHS = (0.25, 0.5, 1, 2, 4, 8)  # gamma, times the mean squared distance between two rows
STEPS = (0.01, 0.03, 0.1, 0.3, 0.5)
CLOSEST, FURTHEST, BISECTIONS = 0.02, 1.0, 5  # the search for mu0, as -log(mu0) at a width of 1
# How much of the dictionary the window may fill. Wide kernels need few entries, and suffer from a
# replacement because their weights are large and cancel.
WIDE_SHARE, NARROW_SHARE = 0.6, 0.85
FIRST_WIDTH, FIRST_STEP = 1, 0.1
FINALISTS = 3
WORTHWHILE = 0.9  # of the error of repeating the last value
CAUTIOUS_STEP = 0.01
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
        self._distances: dict[float, float] = {}
        self._rows: Rows | None = None
        if start < stop:
            self._rows, self._base = layout.rows(window.x, window.y, start, stop)
        self._unscored = len(window.y) - stop  # the last targets, whose inputs a lag puts past the window

    def best(self, widths: Sequence[float], steps: Sequence[float]) -> Choice:
        options, tunable = self._options, self._options.tunable
        steps = sorted({min(step, options.delays.stable_eta / 2) for step in steps})
        choices: list[Choice] = []
        for width in widths if "gamma" in tunable and options.gamma is None else [FIRST_WIDTH]:
            mu0 = self._nearly_full(width) if "mu0" in tunable and options.mu0 is None else 1.0
            open_steps = steps if "eta" in tunable and options.eta is None else steps[:1]
            designs = [self.outline.filled(options, width, step, mu0) for step in open_steps]
            choices += map(Choice, designs, self._scores(designs))
        return min(choices, key=lambda choice: choice.score)

    def _scores(self, designs: list[Design]) -> list[float]:
        """For designs that differ only in eta. Each starts on the first half, and learns the rest."""
        rows, options = self._rows, self._options
        if rows is None:
            return [math.inf] * len(designs)
        engine = FloatEngine(designs[0].settings(options), FLOAT64)
        start = rows.length // 2 if has_warm_start(options) else 0
        if start and (state := warm_start(designs[0], options, rows.part(0, start))):
            engine.load(with_delay(state, options.delays.weights))
        else:
            start = 0
        engine.mark()
        rest, out = rows.part(start, rows.length), np.full(rows.length + self._unscored, np.nan)
        scores: list[float] = []
        for design in designs:
            if scores:
                engine.rollback()
                engine.configure(design.settings(options))
            halt = engine.run(rest, out[start : rows.length]).halt
            if self._base is not None:
                out[: rows.length] += self._base
            scores.append(math.inf if halt else self._window.score(out))
        return scores

    def _nearly_full(self, width: float) -> float:
        """The threshold at which the window leaves a little room in the dictionary."""
        share = NARROW_SHARE if width > 1 else WIDE_SHARE
        if share not in self._distances:
            self._distances[share] = self._covering_distance(share)
        # A Gaussian or Laplacian kernel falls exponentially with the width. The others roughly do.
        return max(0.01, round(math.exp(-self._distances[share] * width), 3))

    def _covering_distance(self, share: float) -> float:
        """Minus the logarithm of that threshold, at a width of 1."""
        low, high, rows = math.log(CLOSEST), math.log(FURTHEST), self._rows
        if rows is None:
            return math.exp((low + high) / 2)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            design = self.outline.filled(self._options, 1, CAUTIOUS_STEP, math.exp(-math.exp(middle)))
            engine = FloatEngine(design.settings(self._options), FLOAT64)
            engine.run(rows, np.empty(rows.length))
            assert design.max_size is not None
            if len(engine.save().weights) > share * design.max_size:
                low = middle
            else:
                high = middle
        return math.exp(high)
