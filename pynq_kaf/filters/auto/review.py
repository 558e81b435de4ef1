"""When a running filter meets a challenger, and whether that takes over.

Every position counts targets from the start of the stream, so its split into calls changes nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .choose import choose, solved_again
from .solve import Choice, priced, solved
from .window import BLOCK, Window

GROWTH, LONGEST_INTERVAL = 1.5, 1 << 23  # of the signal's age, from one review to the next
YOUNG = 8000  # rows, up to which every second review is a search; later, every eightfold age has one
MOST_CREDIT, ROWS_PER_CREDIT = 10.0, 1 << 21  # searches, so that they never cost much more than learning
CLEARLY_BETTER = 0.6  # times the running filter's score, on the few rows since an alarm

# Every fourth error is probed. An alarm needs five large ones of the six in a check, or a worse block.
PROBE, CHECK = 4, 24
LARGE = 2.75  # times the mean size in the block before
ALARM_ROWS, LONGEST_TRIAL = 16, 1024


class Watch(NamedTuple):
    since: int  # the rows before this are of a signal that has changed
    regular: int  # the next review as the signal ages
    searched: int
    onset: int = 0  # of a change that an alarm suspects, and no challenger has yet confirmed
    trial: int = 0  # the next review on the rows since then, if any
    deaf: int = 0  # no alarm comes before this
    credit: float = MOST_CREDIT
    credited: int = 0

    @classmethod
    def starting(cls, since: int, now: int) -> "Watch":
        return cls(since, _next_review(since, now), now, credited=now)

    @property
    def due(self) -> int:
        return min(self.regular, self.trial or self.regular)


def first_alarm(errors: Callable[[int, int, int], np.ndarray], known: int, low: int, high: int) -> int | None:
    """The first end of a check, from `low` to `high`, by which the errors show that the signal has changed.

    `errors(start, stop, step)` gives the sizes of the filter's and of the naive ones, from target `known` on.
    """
    start = max((low - 1) // BLOCK - 2, -(-known // BLOCK)) * BLOCK
    stop, probes = high - high % CHECK, BLOCK // PROBE
    if stop < max(low, start + BLOCK + CHECK):
        return None
    own, naive = errors(start + PROBE - 1, stop, PROBE)
    blocks = len(own) // probes
    usual, plain = (each[: blocks * probes].reshape(blocks, probes).sum(axis=1) for each in (own, naive))
    large = own[probes:] > (usual * (LARGE / probes)).repeat(probes)[: len(own) - probes]
    sudden = np.flatnonzero(
        large.view(np.uint8).reshape(-1, CHECK // PROBE) @ np.ones(CHECK // PROBE, "u1") > 4
    )
    slow = np.flatnonzero((usual[2:] > 2 * usual[:-2]) | (4 * plain[2:] < plain[:-2]))
    ends = np.concatenate([start + BLOCK + (sudden + 1) * CHECK, start + (slow + 3) * BLOCK])
    return int(ends.min()) if len(ends := ends[ends >= low]) else None


def review(
    watch: Watch,
    now: int,
    running: Choice,
    window_from: Callable[[int], Window],
    predictions: Callable[[int, int], np.ndarray],
    unseen: int,
) -> tuple[Watch, tuple[Choice, Window] | None]:
    """The next watch, and any filter that takes over. Before the watch is due, this answers an alarm.

    `predictions(start, stop)` gives those of the running filter. The last `unseen` are not judged.
    """
    credit = min(MOST_CREDIT, watch.credit + (now - watch.credited) / min(now / 3, ROWS_PER_CREDIT))
    watch = watch._replace(credit=credit, credited=now)
    if now < watch.due:
        since, cost, margin = now - unseen - ALARM_ROWS, 0.0, 0.25
        watch = watch._replace(onset=since, trial=now + 3 * ALARM_ROWS, deaf=now + 2 * BLOCK)
    elif now < watch.regular:
        age = now - unseen - watch.onset
        since, cost, margin = watch.onset, min(1, age / LONGEST_TRIAL), CLEARLY_BETTER
        watch = watch._replace(trial=now + 3 * age if age < LONGEST_TRIAL else 0)
    else:
        age, searched = now - unseen - watch.since, watch.searched - unseen - watch.since
        search = age >= searched * (2 if searched < YOUNG else 8)
        since, cost, margin = watch.since, min(1, age / LONGEST_TRIAL) if search else 0.0, 1.0
        cost = cost if cost <= credit else 0.0
        trial = watch.trial if watch.trial > now else 0
        watch = watch._replace(
            regular=_next_review(since, now), searched=now if cost else watch.searched, trial=trial
        )
    if cost > credit:
        return watch, None
    window, settings = window_from(since), running.settings
    scored = window.cut if window.cut < window.stop else window.start
    own = predictions(window.origin + scored, window.origin + window.stop)
    score, alarm = window.score(own, scored), margin < CLEARLY_BETTER
    if alarm:  # a stopgap is crude, so the running filter must be failing, and not merely in a lull
        large = (np.abs(own - window.targets[scored:]) > np.array(settings.spreads) / 2).mean() > 1 / 4
        score = score if large and score > (2 if window.forecast else 0.25) else np.inf
    if score == np.inf or (window.starts_flat and not alarm):
        return watch, None
    score = priced(score, settings.linear_slots + (settings.max_size or 0), 0, window) if not alarm else score
    if window.cut == window.stop and margin == 1:  # too few rows to prove anything: the newer fit has more
        score = np.inf
    challenger = choose(window) if cost or alarm else solved_again(settings, running.shift, window)
    watch = watch._replace(credit=credit - cost)
    if challenger.score < margin * score and challenger.state is None:
        challenger = solved(challenger, window)
    if not challenger.score < margin * score:
        return watch, None
    if since != watch.since:
        watch = Watch.starting(since, now)._replace(credit=watch.credit, deaf=now + CHECK + unseen)
    return watch, (challenger, window)


def _next_review(since: int, now: int) -> int:
    return now + min(max(ALARM_ROWS, round((now - since) * (GROWTH - 1))), LONGEST_INTERVAL)
