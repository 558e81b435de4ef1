"""Checks that the tests of the emulator and of the cores' engine use."""

import dataclasses
from itertools import pairwise

import numpy as np


def send(device, rows, outputs=1):
    """The predictions of an emulator or a board for the rows that it finished, and its outcome."""
    out = np.full((rows.length, outputs), 12345, np.float32)
    outcome = device.send(rows, out)
    return out[: outcome.done], outcome


def pieces(rows, seed, count=25):
    cuts = sorted(
        [0, 1, 2, *np.random.default_rng(seed).integers(0, rows.length, count).tolist(), rows.length]
    )
    return [rows.part(start, stop) for start, stop in pairwise(cuts)]


def assert_same_state(state, expected):
    for name in {field.name for field in dataclasses.fields(state)} - {"extras"}:
        got, wanted = np.asarray(getattr(state, name)), np.asarray(getattr(expected, name))
        assert got.shape == wanted.shape, name
        np.testing.assert_array_equal(got, wanted, err_msg=name)
