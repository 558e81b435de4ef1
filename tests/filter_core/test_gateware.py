"""The gateware on the simulated board against the emulator, bit for bit."""

import numpy as np
import pytest
from filter_cases import run
from filter_core_cases import (
    assert_same_life,
    assert_same_run,
    codes,
    laid_out,
    piece,
    random_rows,
    schedules,
)
from filter_oracles import wandering
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_kaf import sim
from pynq_kaf.board import connect
from pynq_kaf.cores.boards import resolve_core
from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.datasets import mackey_glass
from pynq_kaf.errors import HardwareError
from pynq_kaf.filters.emulator import EmulatorEngine
from pynq_kaf.filters.engine import Halt, Rows, Schedule
from pynq_kaf.filters.hardware import HardwareEngine
from pynq_kaf.filters.transfer import FIRST_PACKET_ROWS

SMALL = FilterCore(entries=7, features=4, square_rams=2, spare_rams=1, spare_multipliers=2)
CORES = {
    "small": SMALL,
    "one-entry": FilterCore(entries=1, features=1, max_delay=3, square_rams=0, square_multipliers=0),
    "wide-exact": FilterCore(
        entries=4, features=3, max_delay=20, correction_terms=5, exact_terms=True, raw_bits=30,
        feature_bits=17, feature_fraction=10, distance_fraction=11, exponential_bits=9, kernel_fraction=13,
        target_bits=18, error_bits=21, step_bits=22, weight_bits=22, weight_fraction=1,
        square_rams=0, square_multipliers=3,
    ),
}  # fmt: skip


def engines(core, values):
    return HardwareEngine(values, core, "sim"), EmulatorEngine(values, core)


@pytest.mark.parametrize("core", CORES.values(), ids=CORES)
@settings(max_examples=60)
@given(data=st.data(), seed=st.integers(0, 2**32 - 1))
def test_matches_the_emulator(core, data, seed):
    schedule, rng = data.draw(schedules(core)), np.random.default_rng(seed)
    rows, unit = random_rows(core, schedule, rng)
    changes = {name: bool(rng.integers(2)) for name in ("saturate_inputs", "saturate_targets")}
    if rng.random() < 0.3:
        changes |= {"clip": 500, "eta": 40_000}
    assert_same_life(*engines(core, codes(core, schedule, unit, **changes)), rows, rng)


def forecast(length, schedule, seed=0):
    return laid_out(wandering(length, seed).astype(np.float32), schedule, 1)


def test_divergence_halts_at_the_same_row_and_can_be_rolled_back():
    schedule = Schedule(features=3, max_size=7, weight_delay=20)
    pair, rows = engines(SMALL, codes(SMALL, schedule, eta=100_000)), forecast(900, schedule)
    assert assert_same_run(*pair, piece(rows, 0, 15)).halt == Halt.NONE
    for engine in pair:
        engine.mark()
    assert assert_same_run(*pair, piece(rows, 15, rows.length)).halt == Halt.OVERFLOW
    for engine in pair:
        engine.rollback()
    assert assert_same_run(*pair, piece(rows, 15, 25)).halt == Halt.NONE


def test_noise_replaces_entries_as_fast_as_it_can():
    schedule = Schedule(features=4, max_size=7, dictionary_delay=3, weight_delay=12, terms=2047, replace=True)
    pair = engines(SMALL, codes(SMALL, schedule))
    assert_same_run(
        *pair, laid_out(np.random.default_rng(0).normal(0, 2, 2000).astype(np.float32), schedule, 1)
    )
    assert pair[0].save().replacements > 200


@pytest.mark.parametrize("layout", [1, 5, "pairs", "vectors"])
def test_a_halt_in_a_later_packet_stops_at_its_row(layout):
    schedule = Schedule(features=2, max_size=7, weight_delay=12, terms=2047)
    series = wandering(4 * FIRST_PACKET_ROWS).astype(np.float32)
    series[FIRST_PACKET_ROWS + 100] = np.nan
    done, halt, _ = assert_same_run(
        *engines(SMALL, codes(SMALL, schedule)), laid_out(series, schedule, layout)
    )
    assert halt == Halt.NOT_FINITE and FIRST_PACKET_ROWS + 90 < done < FIRST_PACKET_ROWS + 100
    with connect("sim", SMALL) as link:
        assert link.read("halt_index") == done - FIRST_PACKET_ROWS


@given(
    st.lists(st.floats(width=32), min_size=50, max_size=50), st.integers(-100, 80), st.integers(0, 2**32 - 1)
)
def test_any_float_is_converted_in_and_out(values, exponent, seed):
    """With nothing learned, a forecast of the next difference gives back the newest sample."""
    rng = np.random.default_rng(seed)
    near = np.ldexp(
        rng.integers(-(2**24), 2**24, 200) >> rng.integers(0, 24, 200), exponent + rng.integers(-9, 19, 200)
    )
    series = np.float32([*values, *near])
    schedule = Schedule(features=1, max_size=1, difference_target=True, skip_gaps=True)
    values = codes(SMALL, schedule, target_exponent=exponent, saturate_inputs=True, saturate_targets=True)
    got, _ = run(HardwareEngine(values, SMALL, "sim"), Rows(series, None, len(series)), np.float32)
    with np.errstate(invalid="ignore"):
        units = np.minimum(np.floor(np.abs(np.ldexp(series.astype(float), -exponent)) + 0.5), 2**39 - 1)
    wanted = np.where(np.isfinite(series), np.ldexp(np.copysign(units, series), exponent), np.nan)
    np.testing.assert_array_equal(got, wanted.astype(np.float32))


def test_two_models_share_one_core():
    schedules = (
        Schedule(features=4, max_size=7, weight_delay=12, terms=2047),
        Schedule(features=1, max_size=2),
    )
    pairs = [engines(SMALL, codes(SMALL, schedule)) for schedule in schedules]
    for start in range(0, 300, 60):
        for pair, schedule in zip(pairs, schedules):
            assert_same_run(*pair, piece(forecast(400, schedule), start, start + 60))


def test_a_fault_loses_nothing():
    schedule = Schedule(features=3, max_size=7, weight_delay=12, terms=2047)
    pair, rows = engines(SMALL, codes(SMALL, schedule)), forecast(400, schedule)
    assert_same_run(*pair, piece(rows, 0, 200))
    with sim.inject(next(iter(sim.FAULTS))), pytest.raises(HardwareError):
        run(pair[0], piece(rows, 200, 300), np.float32)
    assert_same_run(*pair, piece(rows, 200, 300))


@pytest.mark.parametrize("delay", [1, 4, SMALL.full_rate_delay - 1, SMALL.full_rate_delay])
def test_a_short_delay_lowers_the_rate_in_proportion(delay):
    schedule = Schedule(features=2, max_size=1, weight_delay=delay)
    hardware = HardwareEngine(codes(SMALL, schedule), SMALL, "sim")
    run(hardware, forecast(10_000, schedule), np.float32)
    assert hardware.cycles / 10_000 == pytest.approx(SMALL.full_rate_delay / delay, abs=0.04)


@pytest.mark.xdist_group("shipped filter core")
def test_the_shipped_core_takes_a_sample_a_clock():
    core = resolve_core("pynq-z1", FilterCore)
    schedule = Schedule(features=8, max_size=60, weight_delay=core.full_rate_delay, terms=2**31 - 1)
    series = np.tile(4 * mackey_glass(5000).astype(np.float32), 50)
    pair, rows = engines(core, codes(core, schedule)), laid_out(series, schedule, 1)
    assert assert_same_run(*pair, rows) == (rows.length, Halt.NONE, 0)
    assert len(pair[0].save().weights) == 60
    assert pair[0].cycles <= 1.02 * rows.length
