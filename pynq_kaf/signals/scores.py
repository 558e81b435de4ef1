"""Errors that skip gaps, summed piece by piece so that a signal may be larger than memory."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..filters.constellations import CONSTELLATIONS, decide

LOCK_WINDOW = 100  # symbols. Three bad windows in a row are a loss of lock
CHUNK = 320 * LOCK_WINDOW


def pieces(start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((low, min(low + CHUNK, stop)) for low in range(start, stop, CHUNK))


def span(signal: Any, start: int, stop: int) -> np.ndarray:
    """Those samples, with NaN for any before the signal's start or past its end."""
    known = np.asarray(signal[max(0, start) : max(0, stop)])
    if len(known) == stop - start:
        return known
    padded = np.full((stop - start, *known.shape[1:]), np.nan, np.result_type(known, np.float32))
    padded[max(0, -start) :][: len(known)] = known
    return padded


def squared_error(targets: np.ndarray, predictions: Any) -> tuple[float, int]:
    """The sum of squares and the number of its terms. `predictions` may be 0. Turn NumPy's warnings off."""
    errors = targets if type(predictions) is int else targets - predictions
    if errors.dtype.kind != "i" and 1e-20 < (total := float(np.vdot(errors, errors).real)) < math.inf:
        return total, errors.size
    errors = np.subtract(targets, predictions, dtype=np.result_type(errors, np.float64))
    errors = errors[np.isfinite(errors)]
    return float(np.vdot(errors, errors).real), errors.size


@np.errstate(all="ignore")
def mse(targets: np.ndarray, predictions: np.ndarray) -> float:
    """The mean squared error where neither has a gap, or NaN if that is nowhere."""
    total, count = squared_error(targets, predictions)
    return total / count if count else math.nan


@np.errstate(all="ignore")
def tally(signal: Any, predictions: np.ndarray, first: int, edges: list[int], horizon: int) -> np.ndarray:
    """Between each two edges, `squared_error` of the predictions, of the last known value, and of zero."""
    bins: list[int] = []
    sums: list[Any] = []
    for start, stop in pairwise(edges):
        bins.append(len(sums))
        for low, high in pieces(start, stop):
            samples, ours = span(signal, low - horizon, high), predictions[low - first : high - first]
            samples = samples.astype(np.float32) if samples.dtype.kind == "i" else samples
            targets, last = samples[horizon:], samples[:-horizon]
            error = squared_error(targets, ours)
            if error[1] < targets.size:
                targets = np.where(np.isnan(ours), np.nan, targets)
            sums.append((*error, *squared_error(targets, last), *squared_error(targets, 0)))
    return np.add.reduceat(np.reshape(sums, (-1, 3, 2)), bins) if sums else np.zeros((0, 3, 2))


class SymbolScores(NamedTuple):
    error_rate: float | None  # None where no symbol is known
    evm: float | None
    lost_lock_at: int | None
    locked_at_end: bool


def symbol_scores(sent: Any, soft: np.ndarray, start: int, constellation: str, unit: float) -> SymbolScores:
    """`soft` are an equaliser's outputs from symbol `start` on."""
    levels, outputs = CONSTELLATIONS[constellation]
    power = outputs * (levels**2 - 1) / 3
    totals, lost = np.zeros(4), []
    for low, high in pieces(0, len(soft)):
        values, truth = (
            points(part) / unit for part in (soft[low:high], span(sent, start + low, start + high))
        )
        decisions, heard = decide(values, constellation, 1.0), np.isfinite(values)
        known = heard & np.isfinite(truth)
        wrong, miss = known & (abs(decisions - truth) > 1), np.where(heard, abs(values - decisions) ** 2, 0)
        totals += wrong.sum(), known.sum(), miss.sum(), np.sum(abs(decisions[heard]) ** 2)
        wrong, known, miss, values = (
            part[: len(part) - len(part) % LOCK_WINDOW].reshape(-1, LOCK_WINDOW)
            for part in (wrong, known, miss, values)
        )
        # Outputs that fill their decision cells evenly miss by a third. Or they may collapse onto one point.
        adrift = (miss.mean(1) > outputs / 4) | (values.var(1) < power / 4)
        lost.append(np.where(known.all(1), wrong.mean(1) > 1 / 4, adrift))
    bad = np.concatenate(lost)
    spells = np.flatnonzero(bad[:-2] & bad[1:-1] & bad[2:])
    return SymbolScores(
        float(totals[0] / totals[1]) if totals[1] else None,
        math.sqrt(totals[2] / totals[3]) if totals[3] else math.nan,
        start + LOCK_WINDOW * int(spells[0]) if len(spells) else None,
        not (len(spells) and bad[-3:].any()),
    )


def points(values: np.ndarray) -> np.ndarray:
    """Two real columns are I and Q."""
    return values[:, 0] + 1j * values[:, 1] if values.ndim == 2 else values


def realigned(soft: np.ndarray, sent: np.ndarray) -> np.ndarray:
    """Each window of an equaliser's outputs, turned to the phase of the symbols that were sent."""
    soft, sent = points(soft), points(sent)
    turns = np.add.reduceat(np.nan_to_num(sent * soft.conj()), np.arange(0, len(soft), LOCK_WINDOW))
    return (
        soft * np.exp(1j * np.angle(turns)).repeat(LOCK_WINDOW)[: len(soft)]
        if np.iscomplexobj(soft)
        else soft
    )
