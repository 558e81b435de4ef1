"""The gateware on the simulated board against the emulator, bit for bit."""

import numpy as np
import pytest
from filter_cases import send
from filter_core_cases import (
    assert_same_life,
    assert_same_run,
    codes,
    engines,
    laid_out,
    random_rows,
    random_shape,
    signal,
    textbook,
)
from hypothesis import given
from hypothesis import strategies as st

from pynq_kaf import sim
from pynq_kaf.board.filter_packets import FIRST_PACKET_ROWS
from pynq_kaf.cores.boards import resolve_core
from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_phase import FREQUENCY_SHIFT, PHASE_BITS
from pynq_kaf.cores.filter_stream import Halt
from pynq_kaf.errors import HardwareError
from pynq_kaf.filters.engines.protocol import Rows

EVERY_TERM = 2**31 - 1
SMALL = FilterCore(
    entries=7, extra_slots=4, linear_taps=8, features=4, square_rams=2, spare_rams=1, spare_multipliers=2
)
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


def assert_any_filter_matches(core, seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(core, rng)
    rows, unit = random_rows(core, shape, rng)
    if rng.random() < 0.3:
        shape |= {"clip": max(500, 1 << shape["level_shift"]), "eta": 40_000}
    if rng.random() < 0.2:
        shape |= {"constant_gain": True, "eta": 500}
    if rng.random() < 0.3:
        shape |= {"kernel_shift": int(rng.integers(16)), "linear_shift": int(rng.integers(16))}
    assert_same_life(core, codes(core, unit, **shape), rows, rng)


@pytest.mark.parametrize("core", CORES.values(), ids=CORES)
def test_matches_the_emulator(core):
    for seed in range(100 if core is SMALL else 40):
        assert_any_filter_matches(core, seed)


def rows_for(settings, length, horizon=0, dtype=np.float32):
    x = signal(length + settings.taps - 1 + horizon, settings.channels, np.random.default_rng(0))
    return laid_out(x.astype(dtype), settings, horizon)


def test_divergence_halts_at_the_same_row_and_can_be_rolled_back():
    settings = textbook(SMALL, 3, weight_delay=20, eta=100_000)
    pair, rows = engines(SMALL, settings), rows_for(settings, 900, 1)
    assert assert_same_run(*pair, rows.part(0, 15)).halt == Halt.NONE
    for engine in pair:
        engine.mark()
    assert assert_same_run(*pair, rows.part(15, rows.length)).halt == Halt.OVERFLOW
    for engine in pair:
        engine.rollback()
    assert assert_same_run(*pair, rows.part(15, 25)).halt == Halt.NONE


@pytest.mark.parametrize("outputs", [1, 2])
def test_noise_replaces_entries_as_fast_as_it_can(outputs):
    delays = {"dictionary_delay": 3, "weight_delay": SMALL.delay_for(outputs), "terms": EVERY_TERM}
    settings = textbook(SMALL, 4, outputs=outputs, replace=True, bias=True, **delays)
    pair, noise = engines(SMALL, settings), np.random.default_rng(0).normal(0, 2, (2000, 1))
    assert_same_run(*pair, laid_out(np.float32(noise.clip(-7, 7)), settings), outputs)
    assert pair[0].state().replacements > 200


@pytest.mark.parametrize("channels, horizon", [(1, 1), (1, 5), (1, 0), (3, 0)])
def test_a_halt_in_a_later_packet_stops_at_its_row(channels, horizon):
    settings = textbook(
        SMALL, 2, channels=channels, linear=True, max_size=4, weight_delay=12, terms=EVERY_TERM
    )
    rows = rows_for(settings, FIRST_PACKET_ROWS + 1000, horizon)
    rows.x[FIRST_PACKET_ROWS + 100] = 1e9
    outcome = assert_same_run(*engines(SMALL, settings), rows)
    assert outcome.halt != Halt.NONE and FIRST_PACKET_ROWS + 90 < outcome.done < FIRST_PACKET_ROWS + 100


@given(
    st.lists(st.floats(width=32), min_size=50, max_size=50), st.integers(-100, 80), st.integers(0, 2**32 - 1)
)
def test_any_float_is_converted_in_and_out(values, exponent, seed):
    """With nothing learned, a forecast of the next difference gives back the newest sample."""
    rng = np.random.default_rng(seed)
    near = np.ldexp(
        rng.integers(-(2**24), 2**24, 200) >> rng.integers(0, 24, 200), exponent + rng.integers(-9, 19, 200)
    )
    series = np.float32([*values, *near])[:, None]
    settings = codes(SMALL, difference_target=True, target_exponent=exponent, saturate_targets=True)
    got, _ = send(engines(SMALL, settings)[0], Rows(series, None, len(series)))
    with np.errstate(invalid="ignore"):
        units = np.minimum(np.floor(np.abs(np.ldexp(series.astype(float), -exponent)) + 0.5), 2**39 - 1)
    wanted = np.where(np.isfinite(series), np.ldexp(np.copysign(units, series), exponent), np.nan)
    np.testing.assert_array_equal(got, wanted.astype(np.float32))


def test_two_models_share_one_core():
    models = (
        textbook(SMALL, 3, linear=True, weight_delay=12, terms=EVERY_TERM),
        textbook(SMALL, 1, max_size=2),
    )
    pairs = [engines(SMALL, settings) for settings in models]
    for start in range(0, 300, 60):
        for pair, settings in zip(pairs, models):
            assert_same_run(*pair, rows_for(settings, 300, 1).part(start, start + 60))


def test_a_fault_loses_nothing():
    settings = textbook(SMALL, 3, linear=True, weight_delay=12, terms=EVERY_TERM)
    pair, rows = engines(SMALL, settings), rows_for(settings, 300, 1)
    assert_same_run(*pair, rows.part(0, 200))
    with sim.inject(next(iter(sim.FAULTS))), pytest.raises(HardwareError):
        send(pair[0], rows.part(200, 300))
    assert_same_run(*pair, rows.part(200, 300))


def test_linear_taps_learn_correlated_input_as_if_there_were_no_delay():
    """Against NLMS in floating point with no delay. Without its terms, the same step diverges."""
    rng, taps, eta, eps = np.random.default_rng(0), 8, 0.5, 1 / 16
    x = np.convolve(rng.normal(size=3000), np.hanning(12) / 6, "valid").astype(np.float32)
    lines = np.lib.stride_tricks.sliding_window_view(x, taps)
    y = (lines @ rng.normal(size=taps) + rng.normal(0, 0.02, len(lines))).astype(np.float32)
    weights, errors = np.zeros(taps), []
    for line, target in zip(lines, y):
        errors.append(target - weights @ line)
        weights += eta * errors[-1] * line / (eps + line @ line)

    def learn(terms):
        scales = {"input_offsets": (0, 0), "linear_shift": 1, "eta": 1 << 15}
        settings = codes(SMALL, taps=taps, linear=True, weight_delay=12, terms=terms, **scales)
        return send(engines(SMALL, settings)[0], Rows(x[:, None], y[:, None], len(y)))

    assert np.std(y - learn(EVERY_TERM)[0][:, 0]) == pytest.approx(np.std(errors), rel=0.02)
    assert learn(0)[1].halt == Halt.OVERFLOW


def test_the_phase_loop_finds_the_carriers_frequency():
    rng, turn, told = np.random.default_rng(0), 1e-4, 1000
    sent = rng.choice(np.float32([-3, -1, 1, 3]) / 4, (20_000, 2))
    heard = sent.view(np.complex64) * np.exp(1j * turn * np.arange(len(sent)))[:, None]
    rows = Rows(heard.astype(np.complex64).view(np.float32), sent, len(sent))
    shape = {"channels": 2, "outputs": 2, "linear": True, "weight_delay": 6, "levels": 4, "level_shift": 10}
    pair = engines(SMALL, codes(SMALL, input_offsets=(0, 0), target_offsets=(0, 0), eta=2000, **shape))
    assert_same_run(*pair, rows.part(0, told), 2)
    assert_same_run(*pair, rows.part(told, len(sent))._replace(y=None), 2)
    found = pair[0].state().frequency * 2.0 ** -(PHASE_BITS + FREQUENCY_SHIFT) * 2 * np.pi
    assert found == pytest.approx(turn, rel=0.3)


def clocks_a_row(settings, horizon=0, length=20_000):
    hardware = engines(SMALL, settings)[0]
    assert send(hardware, rows_for(settings, length, horizon), settings.outputs)[1].done == length
    return hardware.cycles / length


@pytest.mark.parametrize("delay", [1, 4, SMALL.full_rate_delay - 1, SMALL.full_rate_delay])
def test_a_short_delay_lowers_the_rate_in_proportion(delay):
    settings = textbook(SMALL, 2, max_size=1, weight_delay=delay)
    assert clocks_a_row(settings, 1) == pytest.approx(SMALL.full_rate_delay / delay, abs=0.04)


@pytest.mark.parametrize(
    "channels, outputs, levels", [(1, 1, 0), (2, 1, 0), (2, 2, 0), (2, 2, 4), (3, 2, 0), (7, 1, 0)]
)
def test_the_core_takes_two_values_a_clock(channels, outputs, levels):
    shape = {"channels": channels, "outputs": outputs, "levels": levels, "level_shift": 10, "linear": True}
    settings = textbook(SMALL, 1, max_size=2, weight_delay=SMALL.delay_for(outputs), eta=500, **shape)
    assert clocks_a_row(settings) == pytest.approx(-(-(channels + outputs) // 2), abs=0.05)


@pytest.mark.xdist_group("shipped filter core")
def test_the_shipped_core_matches_and_takes_a_sample_a_clock():
    core = resolve_core("pynq-z1", FilterCore)
    for seed in range(12):
        assert_any_filter_matches(core, seed)
    settings = textbook(core, 8, weight_delay=core.full_rate_delay, terms=EVERY_TERM, mu0=20)
    pair, rows = engines(core, settings), rows_for(settings, 200_000, 1)
    assert assert_same_run(*pair, rows).done == rows.length
    assert len(pair[0].state().centres) == core.entries
    assert pair[0].cycles <= 1.02 * rows.length
