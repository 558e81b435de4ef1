"""Strategies and checks that the tests of both C engines use."""

import dataclasses
from itertools import pairwise

import numpy as np
from filter_oracles import embed, series_rows, wandering
from hypothesis import strategies as st

from pynq_kaf.filters.engine import Rows, Schedule


@st.composite
def schedules(draw, sizes=(1, 3, 9, 20, 70)):
    delays = st.sampled_from([1, 1, 2, 3, 4, 9, 16, 31])
    return Schedule(
        features=draw(st.integers(1, 8)),
        max_size=draw(st.sampled_from(sizes)),
        dictionary_delay=draw(delays),
        weight_delay=draw(delays),
        guard=draw(delays),
        terms=draw(st.sampled_from([0, 2**64 - 1]) | st.integers(0, 2**30)),
        replace=draw(st.booleans()),
        difference_inputs=draw(st.booleans()),
        difference_target=draw(st.booleans()),
        skip_gaps=True,
    )


def gappy_rows(schedule, seed, dtype, length=330):
    """A series with two gaps, as a signal, or for odd seeds as a matrix where the schedule allows one."""
    series = wandering(length, seed).astype(dtype)
    series[[40 + seed % 200, 290]] = np.nan, -np.inf
    if seed % 2 and not schedule.difference_inputs:
        x, y = embed(series, schedule.features)
        return Rows(x, y, len(y))
    return series_rows(series, schedule.features - 1 + schedule.difference_inputs)


def part(rows, first, end):
    return rows.part(first, end)


def run(engine, rows, dtype=np.float64):
    out = np.full(rows.length, 12345, dtype)
    outcome = engine.run(rows, out)
    return out[: outcome.done], outcome


def run_in_pieces(engine, rows, seed, dtype=np.float64):
    cuts = sorted([0, 1, 2, *np.random.default_rng(seed).integers(0, rows.length, 25).tolist(), rows.length])
    return np.concatenate([run(engine, part(rows, a, b), dtype)[0] for a, b in pairwise(cuts)])


def assert_same_state(state, expected, tolerance=0, ignore=()):
    for name in {field.name for field in dataclasses.fields(state)} - {"matrices", *ignore}:
        got, wanted = np.asarray(getattr(state, name)), np.asarray(getattr(expected, name))
        assert got.shape == wanted.shape, name
        if tolerance:
            np.testing.assert_allclose(got * 1.0, wanted * 1.0, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name)
