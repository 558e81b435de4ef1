"""Decides when a running filter should be compared with a fresh choice of parameters."""

from dataclasses import dataclass, replace

REVIEW_ROWS = 500  # in a review's window, however short the warm-up was
LONGEST_INTERVAL = 1 << 20  # rows between two looks at the signal
MOST_CREDIT = 6.0  # searches that may follow each other closely
ROWS_PER_CREDIT = 1 << 20  # in the long run, so that searches never cost much more than the learning
RETRIES = 3  # searches for each change, since a window that straddles it misleads

# A score is an error relative to the naive one.
CLEARLY_BETTER = 0.6  # times the running filter's score, for a fresh one to take over
MUCH_WORSE = 4  # times the filter's usual score, for the signal to count as changed
NEGLIGIBLE, POOR, FAILING = 0.02, 0.5, 1.5


@dataclass(frozen=True, kw_only=True)
class Review:
    """Every position counts targets from the start of the stream, so its split into calls changes nothing."""

    due: int
    looked: int
    disturbed: int  # when the signal last changed
    searched: int
    credit: float = MOST_CREDIT
    retries: int = 0
    score: float  # the filter's usual one
    change: float  # the size of a naive error

    @classmethod
    def first(cls, now: int, score: float, change: float, late: bool) -> "Review":
        """After a `late` warm-up, whose window may straddle the end of a flat start, searches are owed."""
        places = dict.fromkeys(("due", "looked", "disturbed", "searched"), now)
        return cls(**places, retries=RETRIES * late, score=score, change=change)

    def restarted(self, score: float, horizon: int) -> "Review":
        """For a new filter with this score. Its predictions must be observed before they can be judged."""
        return replace(self, score=score, due=max(self.due, self.looked + REVIEW_ROWS // 2 + horizon - 1))

    def look(self, score: float, change: float) -> tuple["Review", bool]:
        """The next review, and whether to search now, from the figures of the latest window."""
        now = self.due
        credit_rows = min(now / 8, ROWS_PER_CREDIT)
        credit = min(MOST_CREDIT, self.credit + (now - self.looked) / credit_rows)
        worse = score > min(FAILING, max(MUCH_WORSE * self.score, NEGLIGIBLE))
        rescaled = change > 2 * self.change or self.change > 2 * change
        review = self
        if not (worse or rescaled):
            review = replace(self, score=self.score + (score - self.score) / 8)
        elif credit >= 1:
            review = replace(self, disturbed=now, retries=RETRIES, score=score, change=change)
        # A poor filter gets a search now and then, since the signal may have become predictable.
        search = credit >= 1 and (review.retries > 0 or (score > POOR and now >= 8 * self.searched))
        if search:
            review, credit = replace(review, searched=now, retries=max(0, review.retries - 1)), credit - 1
        interval = max(REVIEW_ROWS // 2, min((now - review.disturbed) // 32, LONGEST_INTERVAL))
        interval = max(interval, int((1 - credit) * credit_rows))
        return replace(review, looked=now, due=now + interval, credit=credit), search
