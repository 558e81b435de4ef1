"""The life of a filter: its warm-up, its learning, and the reviews that may replace it."""

import sys
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..checks import typed, whole
from .candidates import given_design
from .choose import Choice, choose
from .design import Design, Layout
from .engine import State
from .filter import Filter, trained
from .options import FLOAT32, FLOAT64, Options
from .review import CLEARLY_BETTER, REVIEW_ROWS, Review
from .runner import RowFault
from .window import Window

SPARE_HISTORY = 64  # samples, for the taps and the lag that a choice may take
FIRST_COUNT = 256  # rows
RUN_AHEAD = 8  # times the filter's age: a review may discard what was learned past it


class Course:
    """Targets are numbered from the start of the stream, and those from `first` on get one prediction each.

    Methods take the latest samples as `x` and `y`, which start at sample number `origin`. Attributes are
    replaced and never changed in place, so that a shallow copy is a checkpoint.
    """

    def __init__(self, options: Options, channels: int, forecast: bool) -> None:
        self.options, self.forecast = options, forecast
        self.lag = options.lag or 0
        self._lag_is_open = not forecast and options.lag is None
        self._given = Layout(channels, options.taps or 1, -options.horizon if forecast else self.lag, None)
        self.explicit = (
            options.preprocess is None
            and options.taps is not None
            and not self._lag_is_open
            and all(getattr(options, name) is not None for name in options.tunable)
        )
        self.warmup = 0 if self.explicit else options.warmup
        self._review_rows = max(self.warmup, REVIEW_ROWS + options.horizon - 1)
        self.history = self._given.taps + options.horizon + self.lag  # samples that the next call may need
        if not self.explicit:
            self.history += self._review_rows + options.horizon + SPARE_HISTORY
        self.first = self.next = self._given.first
        self._warmup_end = self.first + self.warmup
        self.filter: Filter | None = None
        self.cautious = False
        self.chosen_at: tuple[int, ...] = ()
        self.choices = 0
        self.gaps = False  # set by any row with a gap, for the caller to clear
        self._review: Review | None = None
        self._recent = np.empty(0)  # predictions that the next review will score
        self._spent_cycles = 0  # by filters that have been replaced

    @property
    def cycles(self) -> int | None:
        cycles = self.filter.runner.cycles if self.filter else None
        return None if cycles is None else cycles + self._spent_cycles

    def advance(self, x: np.ndarray, y: np.ndarray, origin: int, out: np.ndarray) -> None:
        """Predict and learn every target that now has a whole row."""
        start, seen = self.next, origin + len(x)
        try:
            while self.next < (end := seen - self.lag):
                if self.filter is None and self.explicit:
                    self.filter = self._given_filter(x)
                if self.filter is None:
                    self._warm_up(x, y, origin, end, out[self.next - start :])
                    continue
                if self._review is not None:
                    age = self.next - self.chosen_at[-1]
                    end = min(end, max(self._review.due, self.next + RUN_AHEAD * age), self._next_count(age))
                part = out[self.next - start : end - start]
                if self.filter.learn(x, y, self.next - origin, end - origin, part):
                    self.gaps = True
                self.next = end if self._review is None else self._hold_reviews(x, y, origin, part)
                if self._review is not None:
                    age_at_last_row = self.next - 1 - self.chosen_at[-1]
                    if self.next == self._next_count(age_at_last_row):
                        self._settle()
        except RowFault as fault:
            fault.row += origin
            raise

    def _next_count(self, age: int) -> int:
        """Where the entries are counted next: whenever the filter's age doubles, until it is full."""
        assert self.filter is not None
        if self.filter.design.settled or self.options.method != "knlms":
            return sys.maxsize
        return self.chosen_at[-1] + max(FIRST_COUNT, 1 << age.bit_length())

    def _settle(self) -> None:
        running = self.filter
        assert running is not None
        state = running.runner.state()
        if len(state.centres) == running.design.max_size:
            self._spent_cycles = self.cycles or 0
            design = replace(running.design, settled=True)
            self.filter = Filter(design, self.options, running.dtype, state, running.runner.formats())

    def provisional(self, x: np.ndarray, y: np.ndarray, origin: int) -> Filter:
        """The filter that the warm-up would give if it ended now."""
        rows = min(self.next - self.first, self.warmup)
        choice = choose(self.window(x, y, origin, self.next, rows), self.options, self._known_lag())
        return self._trained(choice, x, y, origin, self.next, rows)

    def _known_lag(self) -> int | None:
        return None if self._lag_is_open and self.filter is None else self.lag

    def _given_filter(self, x: np.ndarray) -> Filter:
        options, offsets = self.options, ()
        narrowed = not options.on_core and options.dtype is FLOAT32 and x.dtype == FLOAT64
        if narrowed and options.method in ("knlms", "krls") and options.kernel in ("rbf", "laplacian"):
            # These kernels do not notice an offset, and float32 keeps more of the signal without it.
            offsets = tuple(np.nan_to_num(x[0], posinf=0, neginf=0).reshape(-1).tolist())
        design = given_design(options, self._given, offsets)
        return Filter(design, options, self._arithmetic(x, design))

    def _arithmetic(self, x: np.ndarray, design: Design) -> np.dtype:
        if self.options.dtype is not None:
            return self.options.dtype
        squares_fit = 1e-24 < design.gamma < 1e24
        return FLOAT32 if x.dtype != FLOAT64 and squares_fit and self.options.method != "krls" else FLOAT64

    def _warm_up(self, x: np.ndarray, y: np.ndarray, origin: int, end: int, out: np.ndarray) -> None:
        end = min(end, self._warmup_end)
        low, high = self.next - origin, end - origin
        windows = self._given.windows(self._given.inputs(x, low, high))
        complete = np.isfinite(y[low:high]) & np.isfinite(windows).all(axis=(1, 2))
        naive = np.nan_to_num(earlier(y, low, high, self.options.horizon), posinf=0, neginf=0)
        out[: high - low] = np.where(complete, naive, np.nan)
        self.gaps |= not complete.all()
        self.next = end
        if end < self._warmup_end:
            return
        window = self.window(x, y, origin, end, self.warmup)
        if window.starts_flat:  # there is nothing to choose from, and the last value is a perfect forecast
            self._warmup_end += max(self.warmup // 2, end // 32, 1)
            return
        choice = choose(window, self.options, self._known_lag())
        self._adopt(choice, x, y, origin, end, self.warmup)
        if self.options.preprocess is not None:
            review = Review.first(end, choice.score, window.change, late=end > self.first + self.warmup)
            self._review = review.restarted(choice.score, window.horizon)

    def window(self, x: np.ndarray, y: np.ndarray, origin: int, end: int, rows: int) -> Window:
        """The targets before `end` that have been observed when that one is predicted."""
        unseen = self.options.horizon - 1
        low = max(0, end - origin - (self.history - self.lag - 1))
        high = max(end - origin - unseen, low + 1)
        return Window(x[low : high + self.lag], y[low:high], max(1, rows - unseen), unseen + 1, self.forecast)

    def _trained(
        self, choice: Choice, x: np.ndarray, y: np.ndarray, origin: int, end: int, rows: int
    ) -> Filter:
        """A new filter that has learned the last `rows` rows before target `end`."""
        design = choice.design
        low = max(end - rows, design.layout.first) - origin
        high = end + min(0, self.lag - design.layout.shift) - origin  # a new lag lacks the last samples
        return trained(choice, self.options, self._arithmetic(x, design), x, y, low, high)

    def _adopt(self, choice: Choice, x: np.ndarray, y: np.ndarray, origin: int, end: int, rows: int) -> None:
        self._spent_cycles = self.cycles or 0
        self.filter = self._trained(choice, x, y, origin, end, rows)
        self.lag = max(0, choice.design.layout.shift)
        self.cautious = choice.cautious
        self.chosen_at = (*self.chosen_at[:1], end)  # the first and the latest
        self.choices += 1

    def _hold_reviews(self, x: np.ndarray, y: np.ndarray, origin: int, predictions: np.ndarray) -> int:
        """Hold the reviews that fall among these new predictions. Returns the target to go on from."""
        assert self._review is not None
        rows, start = self._review_rows, self.next
        end = start + len(predictions)
        while (due := self._review.due) <= end:
            window = self.window(x, y, origin, due, rows)
            known = np.concatenate((self._recent, predictions[max(0, due - start - rows) : due - start]))
            score = window.score(known[-rows:][: max(0, min(rows, len(known)) - self.options.horizon + 1)])
            self._review, search = self._review.look(score, window.change)
            if search and window.change:
                choice = choose(window, self.options, self.lag)
                if choice.score < CLEARLY_BETTER * score:
                    self._adopt(choice, x, y, origin, due, rows)
                    self._review = self._review.restarted(choice.score, window.horizon)
                    self._recent = np.empty(0)
                    return due
        if self._review.due - end < rows:
            self._recent = np.concatenate((self._recent, predictions[-rows:]))[-rows:]
        return end

    def export(self) -> dict[str, Any]:
        running = self.filter and {
            "design": self.filter.design.export(),
            "dtype": self.filter.dtype.name,
            "state": asdict(self.filter.runner.state()),
            "formats": self.filter.runner.formats(),
        }
        review = self._review and asdict(self._review)
        plain = {name: getattr(self, name) for name in ("next", "lag", "cautious", "chosen_at", "choices")}
        return {
            **plain,
            "filter": running,
            "review": review,
            "recent": self._recent,
            "warmup_end": self._warmup_end,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.next, self.lag, self.choices = (int(saved[name]) for name in ("next", "lag", "choices"))
        self.cautious, self.chosen_at = bool(saved["cautious"]), tuple(map(int, saved["chosen_at"]))
        self._warmup_end = whole(
            "the warm-up's end", saved["warmup_end"], 0 if saved["filter"] else self.next
        )
        self._review = saved["review"] and typed(Review, saved["review"])
        self._recent = np.asarray(saved["recent"], np.float64)
        if self._recent.ndim != 1 or (self._review and not (self.chosen_at and self.next < self._review.due)):
            raise ValueError("its reviews do not match its position in the stream")
        if running := saved["filter"]:
            design = Design.restore(running["design"], self.options)
            reach = design.layout.taps + abs(design.layout.shift)
            if not 0 < design.layout.width <= reach <= self.history or self.next < design.layout.first:
                raise ValueError("its taps do not match its parameters")
            dtype = FLOAT32 if running["dtype"] == "float32" else FLOAT64
            self.filter = Filter(
                design, self.options, dtype, typed(State, running["state"]), running["formats"]
            )


def earlier(y: np.ndarray, start: int, stop: int, horizon: int) -> np.ndarray:
    """For targets `start` to `stop`, the last value observed before each, or 0 where there is none."""
    known = y[max(0, start - horizon) : max(0, stop - horizon)]
    return np.concatenate((np.zeros(stop - start - len(known), y.dtype), known))
