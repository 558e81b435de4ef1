"""The emulator, in codes, against a transcription of the core's arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
from filter_cases import assert_same_state, pieces, send
from filter_oracles import IntegerFilter, wandering
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_settings import CoreSettings
from pynq_kaf.cores.filter_stream import SKIPPED, Halt
from pynq_kaf.filters.engines.emulator import Emulator
from pynq_kaf.filters.engines.protocol import Rows

USUAL = FilterCore(entries=70)
NARROW = replace(
    USUAL, feature_bits=9, feature_fraction=3, distance_fraction=6, exponential_bits=7, kernel_fraction=6,
    target_bits=10, error_bits=12, step_bits=10, weight_bits=13, weight_fraction=1, correction_terms=4,
)  # fmt: skip
WIDE = replace(
    USUAL, feature_bits=24, feature_fraction=16, distance_fraction=18, exponential_bits=14,
    kernel_fraction=20, norm_fraction=22, reciprocal_bits=12, target_bits=22, error_bits=24, gain_bits=24,
    gain_fraction=21, step_bits=24, weight_bits=24, term_bits=12, term_fraction=11, square_rams=0,
    square_multipliers=8,
)  # fmt: skip
CORES = [USUAL, USUAL, NARROW, WIDE, *(replace(core, exact_terms=True) for core in (NARROW, WIDE))]


def codes(core, **changes):
    """For values within about +-8: a kernel of 2 ** -(d * d), taps of a quarter, and eta = 0.05."""
    exponent = core.GAMMA_BITS - 1 - core.GAMMA_SHIFT - core.feature_fraction
    usual = {
        "input_exponent": exponent - 4,
        "kernel_shift": 4,
        "linear_shift": 6 - exponent - core.tap_fraction,
        "gamma": 2 ** (core.GAMMA_BITS - 1),
        "target_exponent": 4 - core.target_bits,
        "eta": 2**core.ETA_FRACTION // 20,
        "eps": 2 ** (core.norm_fraction - 4),
        "mu0": 2 ** (core.distance_fraction - 2),
        "clip": 2 ** (core.error_bits - 1) - 1,
    }
    return CoreSettings(**usual | changes)


@st.composite
def cases(draw):
    def pick(*options):
        return draw(st.sampled_from(options))

    core, flag, delays = pick(*CORES), st.booleans(), (1, 1, 2, 3, 4, 9, 16)
    levels, outputs = pick(0, 0, 0, 2, 4, 8), pick(1, 2)
    channels = pick(2, 4) if outputs == 2 and levels else pick(outputs, 2, 3)
    taps, kind = pick(2, 3, 5, 12), pick("kernel", "linear", "mixed", "mixed")
    first = draw(st.integers(0, (taps - 1) * channels - 1))
    window = draw(st.sets(st.integers(first, min(first + 7, (taps - 1) * channels - 1)), min_size=1))
    shape = {
        "positions": () if kind == "linear" else tuple(sorted(window)),
        "max_size": 0 if kind == "linear" else pick(1, 3, 9, 20),
        "replace": kind != "linear" and draw(flag),
        "linear": kind != "kernel",
        "difference_target": not levels and draw(flag),
        "terms": pick(0, 2**31 - 1, 2**31 - 1, draw(st.integers(0, 2**15))),
        **{name: pick(*delays) for name in ("dictionary_delay", "weight_delay", "guard")},
        **{name: draw(flag) for name in ("bias", "linear_differences", "kernel_differences")},
        **{f"saturate_{name}": pick(True, True, False) for name in ("inputs", "taps", "targets")},
    }
    s = codes(core, channels=channels, outputs=outputs, taps=taps, levels=levels, **shape)
    return core, replace(
        s,
        input_offsets=(12345, -2345),
        target_offsets=(-77, 31),
        gamma=draw(st.integers(2**16, 2**17 - 1)),
        kernel_shift=s.kernel_shift - pick(0, 1, 2),
        linear_shift=s.linear_shift - pick(0, 0, 2, 3),
        tap_cut=pick(0, 0, 1),
        eta=pick(s.eta, 9999, 300),
        constant_gain=pick(False, False, False, True),
        clip=s.clip >> pick(0, 5),
        level_shift=core.target_bits - 5,
    )


def forecast_rows(signal, s):
    signal = signal.reshape(len(signal), -1)
    return Rows(signal[:-1], signal[s.taps :, : s.outputs].copy(), len(signal) - s.taps)


def gappy_rows(s, seed, length=260):
    """With gaps in the samples and in a target, and a late spike."""
    signal = np.float32([wandering(length + 3 * n, seed + n)[3 * n :] for n in range(s.channels)]).T.copy()
    signal[[40 + seed % 150, 210, 225], [0, -1, 0]] = np.nan, -np.inf, (3e38, 90, 0)[seed % 3]
    rows = forecast_rows(signal, s)
    rows.y[20, -1] = np.nan
    return rows


def check(core, s, rows):
    """Learns two thirds of the rows from their targets, and gives all the rest none."""
    emulator, model, cut = Emulator(s, core), IntegerFilter(s, core), 2 * rows.length // 3
    outcomes = []
    for part in rows.part(0, cut), rows.part(cut, rows.length)._replace(y=None), rows.part(cut, rows.length):
        (out, outcome), (words, expected) = send(emulator, part, s.outputs), model.run(part)
        np.testing.assert_array_equal(out.view(np.uint32), words)
        assert outcome == expected
        outcomes.append(outcome)
        if outcome.halt == Halt.OVERFLOW:
            break
        assert_same_state(emulator.state(), model.state())
    return outcomes


@settings(max_examples=40)
@given(cases(), st.integers(0, 999))
def test_any_filter_and_format_matches_unbounded_integers(case, seed):
    core, s = case
    check(core, s, gappy_rows(s, seed))


@given(cases(), st.integers(0, 999))
def test_splits_rollbacks_and_reloads_change_no_bit(case, seed):
    core, s = case
    s = replace(
        s, eta=1500, constant_gain=False, saturate_inputs=True, saturate_taps=True, saturate_targets=True
    )
    rows = gappy_rows(s, seed).part(0, 205)
    whole, first, second = (Emulator(s, core) for _ in range(3))
    predictions = []
    for part in pieces(rows, seed):
        second.load(first.state())
        second.mark()
        for _ in range(2):
            send(second, rows.part(0, 9), s.outputs)
            send(first, rows.part(0, 9), s.outputs)
            first.undo()
        second.rollback()
        predictions.append(send(second, part, s.outputs)[0])
        first, second = second, first
    np.testing.assert_array_equal(np.concatenate(predictions), send(whole, rows, s.outputs)[0])
    assert_same_state(first.state(), whole.state())


@pytest.mark.parametrize("differences", [False, True])
@pytest.mark.parametrize("spike", [100.0, -3e38])
@pytest.mark.parametrize(
    "tolerated, halt",
    [
        ((), Halt.TARGET_RANGE),
        (("targets",), Halt.INPUT_RANGE),
        (("targets", "inputs"), Halt.TAP_RANGE),
        (("targets", "inputs", "taps"), Halt.NONE),
    ],
)
def test_a_spike_halts_or_saturates(differences, spike, tolerated, halt):
    series = np.float32(wandering(120))
    series[60] = spike
    shape = {"taps": 4, "positions": (0, 1, 2), "max_size": 20, "linear": True, "clip": 4000}
    shape |= dict.fromkeys(("kernel_differences", "linear_differences", "difference_target"), differences)
    s = codes(USUAL, **shape, **{f"saturate_{name}": True for name in tolerated})
    outcome = check(USUAL, s, forecast_rows(series, s))[0]
    assert outcome.halt == halt
    assert bool(outcome.saturated) == bool(tolerated)


def test_a_frozen_row_that_does_not_fit_says_why_and_stops_nothing():
    s = codes(USUAL, taps=2, linear=True)
    series = np.float32(wandering(20))
    series[[5, 12]] = 1e3, np.nan
    out, outcome = send(Emulator(s, USUAL), Rows(series[:, None], None, 19))
    assert outcome == (19, Halt.NONE, 4, 0)
    assert out.view(np.uint32)[[4, 5, 11, 12], 0].tolist() == [SKIPPED | Halt.TAP_RANGE] * 2 + [SKIPPED] * 2


@pytest.mark.parametrize("core", [USUAL, WIDE, replace(USUAL, weight_bits=14)])
def test_divergence_overflows(core):
    s = codes(core, taps=3, positions=(0, 1, 2), max_size=20, weight_delay=16, eta=60000)
    assert check(core, s, forecast_rows(np.float32(wandering(1400)), s))[0].halt == Halt.OVERFLOW


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_halves_round_away_from_zero(dtype):
    series = np.random.default_rng(0).integers(-2000, 2000, 100).astype(dtype)
    shape = {"taps": 2, "positions": (0, 1), "max_size": 9, "difference_target": True, "linear": True}
    s = codes(USUAL, **shape, input_exponent=1, target_exponent=1, kernel_shift=0, linear_shift=0)
    assert [outcome.halt for outcome in check(USUAL, s, forecast_rows(series, s))] == [Halt.NONE] * 3


def test_more_entries_than_the_core_has_room_for_are_refused():
    with pytest.raises(ValueError, match="max_size"):
        Emulator(codes(USUAL, taps=2, positions=(0, 1), linear=True, max_size=68), USUAL)
