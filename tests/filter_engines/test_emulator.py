from dataclasses import replace

import numpy as np
import pytest
from filter_cases import assert_same_state, gappy_rows, part, run, run_in_pieces, schedules
from filter_oracles import IntegerSteps, series_rows, wandering
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.filters.emulator import EmulatorEngine
from pynq_kaf.filters.engine import CoreSettings, FloatSettings, Halt, Schedule
from pynq_kaf.filters.native import FloatEngine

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
CORES = [USUAL, NARROW, WIDE, *(replace(core, exact_terms=True) for core in (NARROW, WIDE))]


def codes(core, schedule, **changes):
    """For values within about +-8: a kernel of 2 ** -(d * d), eta = 0.05, eps = 1 / 16 and mu0 = 0.84."""
    usual = CoreSettings(
        schedule=schedule,
        input_exponent=core.GAMMA_BITS - 1 - core.GAMMA_SHIFT - core.feature_fraction,
        input_offset=0,
        gamma=2 ** (core.GAMMA_BITS - 1),
        target_exponent=4 - core.target_bits,
        target_offset=0,
        eta=2**core.ETA_FRACTION // 20,
        eps=2 ** (core.norm_fraction - 4),
        mu0=2 ** (core.distance_fraction - 2),
        clip=2 ** (core.error_bits - 1) - 1,
        saturate_inputs=False,
        saturate_targets=False,
    )
    return replace(usual, **changes)


@st.composite
def cases(draw):
    core = draw(st.sampled_from(CORES))
    options = codes(core, draw(schedules()), input_offset=12345, target_offset=-77)
    return core, replace(
        options,
        gamma=draw(st.integers(2**16, 2**17 - 1)),
        input_exponent=options.input_exponent - draw(st.integers(0, 2)),
        eta=draw(st.sampled_from([options.eta, 9999])),
        clip=options.clip >> draw(st.sampled_from([0, 6])),
        saturate_inputs=True,
        saturate_targets=True,
    )


def check(core, options, rows):
    engine, model = EmulatorEngine(options, core), IntegerSteps(options, core)
    (outputs, outcome), (expected, halt) = run(engine, rows, np.float32), model.run(rows)
    assert outputs.tobytes() == np.float32(expected).tobytes()
    assert outcome == (len(expected), halt, np.isnan(expected).sum())
    if halt != Halt.OVERFLOW:
        frozen = part(rows, 5, 40)._replace(y=None)
        assert run(engine, frozen, np.float32)[0].tobytes() == np.float32(model.run(frozen)[0]).tobytes()
        assert_same_state(engine.save(), model.state())
    return outcome


@settings(max_examples=60)
@given(cases(), st.integers(0, 999))
def test_any_schedule_and_format_matches_unbounded_integers(case, seed):
    core, options = case
    check(core, options, gappy_rows(options.schedule, seed, np.float32))


@given(cases(), st.integers(0, 999))
def test_splits_rollbacks_and_reloads_change_no_bit(case, seed):
    core, options = case
    options = replace(options, eta=1500)
    rows, cut = gappy_rows(options.schedule, seed, np.float32), seed % 250
    whole, first, second = (EmulatorEngine(options, core) for _ in range(3))
    early = run(first, part(rows, 0, cut))[0]
    second.load(first.save())
    second.mark()
    run(second, rows)
    second.rollback()
    late = run_in_pieces(second, part(rows, cut, rows.length), seed)
    np.testing.assert_array_equal(np.concatenate([early, late]), run(whole, rows)[0])
    assert_same_state(second.save(), whole.save())


@pytest.mark.parametrize("differences", [False, True])
@pytest.mark.parametrize("spike", [100.0, -3e38])
@pytest.mark.parametrize(
    "inputs, targets, halt",
    [(False, False, Halt.TARGET_RANGE), (False, True, Halt.INPUT_RANGE), (True, True, Halt.NONE)],
)
def test_a_spike_halts_or_saturates(differences, spike, inputs, targets, halt):
    series = np.float32(wandering(120))
    series[60] = spike
    schedule = Schedule(features=3, max_size=20, difference_inputs=differences, difference_target=differences)
    options = codes(USUAL, schedule, saturate_inputs=inputs, saturate_targets=targets)
    assert check(USUAL, options, series_rows(series, 3)).halt == halt


def test_a_gap_halts_unless_it_is_skipped():
    schedule = Schedule(features=3, max_size=20)
    assert check(USUAL, codes(USUAL, schedule), gappy_rows(schedule, 0, np.float32)) == (
        37,
        Halt.NOT_FINITE,
        0,
    )


@pytest.mark.parametrize("core", [USUAL, WIDE, replace(USUAL, weight_bits=14)])
def test_divergence_overflows(core):
    options = codes(core, Schedule(features=3, max_size=20, weight_delay=16), eta=60000)
    assert check(core, options, series_rows(np.float32(wandering(900)), 2)).halt == Halt.OVERFLOW


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_halves_round_away_from_zero(dtype):
    series = np.random.default_rng(0).integers(-2000, 2000, 100).astype(dtype)
    options = codes(
        USUAL, Schedule(features=2, max_size=9, difference_target=True), input_exponent=1, target_exponent=1
    )
    assert check(USUAL, options, series_rows(series, 1)).halt == Halt.NONE


def test_a_wide_core_agrees_with_floating_point():
    schedule, rows = Schedule(features=4, max_size=70), series_rows(np.float32(wandering(400)), 3)
    exact = FloatSettings(schedule=schedule, gamma=np.log(2), eta=0.05, eps=1 / 16, mu0=2**-0.25)
    outputs = run(EmulatorEngine(codes(WIDE, schedule), WIDE), rows)[0]
    np.testing.assert_allclose(outputs, run(FloatEngine(exact, np.float64), rows)[0], atol=5e-3)


def test_more_entries_than_the_core_has_are_refused():
    with pytest.raises(ValueError, match="holds 70 entries"):
        EmulatorEngine(codes(USUAL, Schedule(features=2, max_size=71)), USUAL)
