"""Notices from a few of a filter's errors that its signal has changed."""

from collections.abc import Callable

import numpy as np

from .window import BLOCK

PROBE, CHECK = 4, 24  # every fourth row is probed, and the probes are checked every 24 rows
# Sizes are compared by their fourth roots, whose mean no outlier sways.
LARGE, WORSE, QUIETER = 1.385, 2.2**0.25, 4**0.25  # 1.385 is 2.2 standard deviations of a Gaussian


def first_alarm(
    probe: Callable[[int, int, int], list[np.ndarray]],
    spread: float,
    known: int,
    lows: tuple[int, int],
    high: int,
) -> tuple[int, bool] | None:
    """The first end of a check, up to `high`, that shows a change, and whether the filter is failing.

    It is failing if five of a check's six errors are large beside the block before, beside half of `spread`
    and beside the naive ones. Otherwise a block may be worse or quieter than the last but one. These count
    from `lows[0]` and from `lows[1]`. `probe(start, stop, step)` gives targets, predictions and naive
    predictions, which go back to target `known`.
    """
    start = max((min(lows) - 1) // BLOCK - 2, -(-known // BLOCK)) * BLOCK
    stop, probes = high - high % CHECK, BLOCK // PROBE
    if stop < max(min(lows), start + BLOCK + CHECK):
        return None
    if stop // BLOCK == (min(lows) - 1) // BLOCK:  # no block ends here, so a glance is mostly enough
        targets, *guesses = probe((min(lows) - 1) // CHECK * CHECK + PROBE - 1, stop, PROBE)
        with np.errstate(invalid="ignore", over="ignore"):
            own, plain = np.abs(np.subtract(targets, guesses, dtype=float)).sum(axis=2)
        if np.count_nonzero(own > 0.99 * np.maximum(spread / 2, plain)) < 5:
            return None
    targets, *guesses = probe(start + PROBE - 1, stop, PROBE)
    sizes = np.empty((2, len(targets), targets.shape[1]), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        for size, guess in zip(sizes, guesses):
            np.multiply(
                np.subtract(targets, guess, dtype=guesses[0].dtype), 1 / spread, out=size, casting="unsafe"
            )
        np.abs(sizes, out=sizes)
        sizes = sizes[..., 0] if targets.shape[1] == 1 else sizes[..., 0] + sizes[..., 1]
        roots = np.sqrt(np.sqrt(np.fmax(sizes, 0)))  # a gap counts as 0, which no mean counts
        blocks = roots[:, : len(targets) // probes * probes].reshape(2, -1, probes)
        usual, naive = blocks.sum(axis=2) / np.maximum((blocks > 0).view(np.uint8).sum(axis=2, dtype="u1"), 1)
    bar = np.maximum(usual * LARGE, 0.5**0.25).repeat(probes)[: len(targets) - probes]
    large = np.flatnonzero(roots[0, probes:] > np.maximum(bar, roots[1, probes:])) // (CHECK // PROBE)
    failing = start + BLOCK + (large[4:][large[4:] == large[:-4]] + 1) * CHECK
    changed = (
        start
        + (np.flatnonzero((usual[2:] > WORSE * usual[:-2]) | (QUIETER * naive[2:] < naive[:-2])) + 3) * BLOCK
    )
    found = [
        (int(end), not slow)
        for slow, ends in enumerate([failing, changed])
        for end in ends[ends >= lows[slow]][:1]
    ]
    return min(found, key=lambda it: it[0], default=None)
