"""Decides when a running filter should be compared with a fresh choice of parameters."""

from dataclasses import dataclass, replace
from typing import Any

from .window import Window

REVIEW_ROWS = 500  # in a review's window, however short the warm-up was
LONGEST_INTERVAL = 1 << 20  # rows between two looks at the signal
MOST_CREDIT = 6.0  # searches that may follow each other closely
ROWS_PER_CREDIT = 1 << 20  # in the long run, so that searches never cost much more than the learning
RETRIES = 3
CLEARLY_BETTER = 0.6
MUCH_WORSE = 4  # than the filter's usual score
POOR = 0.5  # a filter with this score is searched against now and then, even if nothing seems to change


@dataclass(frozen=True, kw_only=True)
class Review:
    """Every position counts targets from the start of the stream, so its split into calls changes nothing."""

    due: int
    looked: int
    disturbed: int  # when the signal last changed
    searched: int
    credit: float = MOST_CREDIT
    retries: int = 0  # searches still owed, since a window that straddles a change misleads
    score: float
    change: float
    spread: float
    level: float

    @classmethod
    def first(cls, position: int, window: Window, score: float) -> "Review":
        review = cls(
            due=0, looked=position, disturbed=position, searched=position, score=score, **_figures(window)
        )
        return review._scheduled(window)

    def look(self, window: Window, score: float) -> tuple["Review", bool]:
        """The next review, and whether to search now. `score` is the running filter's on the window."""
        now = self.due
        earned = (now - self.looked) / min(now / 8, ROWS_PER_CREDIT)
        review = replace(self, looked=now, credit=min(MOST_CREDIT, self.credit + earned))
        figures = _figures(window)
        changed = (
            score > max(MUCH_WORSE * self.score, 0.02)
            or score > 1.5
            or _apart(figures["change"], self.change)
            or _apart(figures["spread"], self.spread, 3)
            or (self.score < 0.9 and abs(figures["level"] - self.level) > 30 * self.spread > 0)
        )
        if changed and review.credit >= 1:
            review = replace(review, disturbed=now, retries=RETRIES, score=score, **figures)
        elif not changed:
            review = replace(review, score=self.score + (score - self.score) / 8)
        search = review.credit >= 1 and (review.retries > 0 or (score > POOR and now >= 8 * self.searched))
        if search:
            review = replace(
                review, searched=now, credit=review.credit - 1, retries=max(0, review.retries - 1)
            )
        return review._scheduled(window), search

    def restarted(self, score: float) -> "Review":
        """For a new filter with this score."""
        return replace(self, score=score)

    def _scheduled(self, window: Window) -> "Review":
        interval = min((self.looked - self.disturbed) // 32, LONGEST_INTERVAL)
        if self.credit < 1:
            interval = max(interval, min(self.looked // 8, ROWS_PER_CREDIT) // 2)
        return replace(self, due=self.looked + max(interval, window.rows // 2, REVIEW_ROWS // 2))


def _figures(window: Window) -> dict[str, Any]:
    level, spread = window.levels[:, 0].tolist()
    return {"change": window.change, "spread": spread, "level": level}


def _apart(one: float, other: float, ratio: float = 2) -> bool:
    return one > ratio * other or other > ratio * one
