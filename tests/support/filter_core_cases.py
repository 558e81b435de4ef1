"""Settings, rows and checks for the tests that compare the filter's gateware with its emulator."""

import numpy as np
from filter_cases import assert_same_state, part, run
from filter_oracles import embed, wandering
from hypothesis import strategies as st

from pynq_kaf import sim
from pynq_kaf.filters.engine import CoreSettings, Halt, Rows, Schedule


def codes(core, schedule, unit=1.0, **changes):
    """Settings that suit a signal of a few `unit`s."""
    power = int(np.log2(unit))
    values = {
        "input_exponent": power - core.feature_fraction - 8,
        "input_offset": 12345,
        "gamma": 100_001,
        "target_exponent": power + 4 - core.target_bits,
        "target_offset": -21,
        "eta": 5000,
        "eps": 1 << core.norm_fraction - 4,
        "mu0": 3 << core.distance_fraction - 2,
        "clip": 2 ** (core.error_bits - 1) - 1,
        "saturate_inputs": False,
        "saturate_targets": False,
    }
    return CoreSettings(schedule=schedule, **values | changes)


@st.composite
def schedules(draw, core):
    delays = st.sampled_from([1, 2, 3, core.full_rate_delay, core.max_delay]) | st.integers(1, core.max_delay)
    delays = delays.map(lambda delay: min(delay, core.max_delay))
    return Schedule(
        features=draw(st.integers(1, core.features)),
        max_size=draw(st.just(core.entries) | st.integers(1, core.entries)),
        dictionary_delay=draw(delays),
        weight_delay=draw(delays),
        guard=draw(delays),
        terms=draw(st.just(2**31 - 1) | st.integers(0, 2**31 - 1)),
        replace=draw(st.booleans()),
        difference_inputs=draw(st.booleans()),
        difference_target=draw(st.booleans()),
        skip_gaps=draw(st.booleans()),
    )


def laid_out(series, schedule, layout):
    """Rows of a series. The layout is "vectors", "pairs" or a horizon."""
    older = schedule.features - 1 + schedule.difference_inputs
    if layout == "vectors" and not schedule.difference_inputs:
        x, y = embed(series, schedule.features)
        return Rows(x, y, len(y))
    if isinstance(layout, str):
        return Rows(series, series[older:][::-1].copy(), len(series) - older)
    return Rows(series[:-layout], series[older + layout :], len(series) - older - layout, layout)


def piece(rows, first, end):
    return part(rows, first, end)._replace(horizon=rows.horizon)


def assert_same_run(hardware, emulator, rows):
    (got, outcome), (wanted, expected) = (run(engine, rows, np.float32) for engine in (hardware, emulator))
    assert outcome == expected
    np.testing.assert_array_equal(got.view(np.uint32), wanted.view(np.uint32))
    if outcome.halt != Halt.OVERFLOW:
        assert_same_state(hardware.save(), emulator.save())
    return outcome


def random_rows(core, schedule, rng):
    """Rows of any layout and type, some with bad samples, and the unit of their values."""
    series, unit = wandering(400, rng.integers(1000)).astype(np.float32), 1
    if rng.random() < 0.3:
        series, unit = (series * 4096).astype(np.int16), 4096
    else:
        series[rng.integers(0, 400, 4)] = rng.choice([np.nan, -np.inf, 1e30, -200, 20, 1e-42, 0], 4)
    return laid_out(
        series, schedule, ["vectors", "pairs", 1, 1, 3, core.max_delay, 40][rng.integers(7)]
    ), unit


def assert_same_life(hardware, emulator, rows, rng):
    """Under stalls, in pieces, past halts, and with reloads and frozen rows in between."""
    start, (idle, stall) = 0, rng.choice([0, 0, 0.5, 0.9], 2)
    with sim.stalls(idle=idle, stall=stall, seed=int(rng.integers(1000))):
        while start < rows.length:
            some = piece(rows, start, min(start + int(rng.choice([1, 5, 60, 300])), rows.length))
            if rng.random() < 0.2:
                assert_same_run(hardware, emulator, some._replace(y=None, horizon=0))
            if rng.random() < 0.3:
                hardware.load(emulator.save())
            done, halt, _ = assert_same_run(hardware, emulator, some)
            if halt == Halt.OVERFLOW:
                break
            start += done + bool(halt)
