"""The two ways in which the benchmarks time a call."""

import math
import resource
import time
from collections.abc import Callable, Sequence

BUDGET_SECONDS = 0.3


def _cpu_seconds() -> float:
    """Of all threads, and of child processes that have ended."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def best_cpu_times(calls: Sequence[Callable[[], object]], turns: int) -> list[float]:
    """The best CPU seconds of each call. They take turns, so that all meet the same machine."""
    best = [math.inf] * len(calls)
    for _ in range(turns):
        for index, call in enumerate(calls):
            start = _cpu_seconds()
            call()
            best[index] = min(best[index], _cpu_seconds() - start)
    return best


def best_time(work: Callable[[], object], least_runs: int = 1) -> float:
    """The best wall-clock seconds of as many runs as fit the budget, for work that may use threads."""
    times: list[float] = []
    while len(times) < least_runs or sum(times) < BUDGET_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
