"""Settings, rows and checks for the tests that compare the filter's gateware with its emulator."""

import numpy as np
from filter_cases import assert_same_state, send

from pynq_kaf import sim
from pynq_kaf.board.filter import BoardFilter
from pynq_kaf.cores.filter_settings import CoreSettings
from pynq_kaf.cores.filter_state import settled
from pynq_kaf.cores.filter_stream import Halt
from pynq_kaf.filters.engines.emulator import Emulator
from pynq_kaf.filters.engines.protocol import Rows


def codes(core, unit=1.0, **changes):
    """Settings that suit a signal of a few `unit`s."""
    power = int(np.log2(unit))
    values = {
        "input_exponent": power - core.feature_fraction - 8,
        "input_offsets": (12345, -2345),
        "gamma": 100_001,
        "linear_shift": max(0, core.feature_fraction + 11 - core.tap_fraction),
        "target_exponent": power + 4 - core.target_bits,
        "target_offsets": (-21, 33),
        "eta": 5000,
        "eps": 1 << core.norm_fraction - 4,
        "mu0": 3 << core.distance_fraction - 2,
        "clip": 2 ** (core.error_bits - 1) - 1,
    }
    return CoreSettings(**values | changes)


def textbook(core, taps, **changes):
    """A filter with one channel, whose kernel sees the whole row."""
    shape = {"taps": taps, "positions": tuple(range(taps)), "max_size": core.entries}
    return codes(core, **shape | changes)


def random_shape(core, rng):
    """The settings that do not depend on the signal: any that the core takes."""

    def flag(chance=0.5):
        return bool(rng.random() < chance)

    def one_of(*values):
        return int(rng.choice(values))

    def delay(longest):
        return min(longest, one_of(1, 2, 3, core.delay_for(outputs), longest, rng.integers(longest) + 1))

    outputs = 1 + (core.outputs > 1 and flag())
    linear, linear_differences, kernel_differences = core.linear_taps > 0 and flag(0.7), flag(), flag()
    widest = core.linear_taps if linear else core.max_channels
    channels = min(widest, one_of(1, 1, outputs, outputs, 2, 3, 4, rng.integers(widest) + 1))
    longest = (core.linear_taps if linear else core.max_row - 2 * channels) // channels
    taps = max(1, one_of(1, longest, rng.integers(longest + 1))) + (linear_differences or kernel_differences)
    taps -= linear and kernel_differences and not linear_differences
    kernel_differences &= taps > 1
    seen = channels * (taps - kernel_differences)
    first = one_of(0, rng.integers(seen))
    positions = tuple(p for p in range(first, min(seen, first + core.features)) if flag(0.8))
    bias = core.linear_taps > 0 and flag()
    room = core.room(linear * channels * (taps - linear_differences), bias) * bool(positions)
    max_size, admit = one_of(room, rng.integers(room + 1)), flag(0.9)
    slices = core.linear_taps > 0 and (outputs == 1 or channels % 2 == 0) and flag(0.3)
    return {
        "channels": channels,
        "outputs": outputs,
        "taps": taps,
        "linear": linear,
        "linear_differences": linear_differences,
        "bias": bias,
        "tap_cut": one_of(0, 0, 1, 2, 3),
        "positions": positions,
        "kernel_differences": kernel_differences,
        "max_size": max_size,
        "admit": admit,
        "replace": core.can_replace and admit and max_size > 0 and flag(),
        "difference_target": channels >= outputs and not slices and flag(),
        "dictionary_delay": delay(core.max_delay),
        "weight_delay": delay(core.max_delay_for(outputs)),
        "guard": delay(core.max_delay),
        "terms": one_of(2**31 - 1, 2**31 - 1, rng.integers(2**31)),
        "levels": one_of(2, 4, 8) * slices,
        "level_shift": one_of(3, core.target_bits - 6, core.target_bits - 4),
        **{f"saturate_{name}": flag() for name in ("inputs", "taps", "targets")},
    }


def signal(length, channels, rng):
    """Channels that wander smoothly, with some noise."""
    steps = np.arange(length)[:, None] * rng.uniform(0.05, 1, channels) + rng.uniform(0, 6, channels)
    return np.sin(steps) + 0.7 * np.sin(0.23 * steps) + rng.normal(0, 0.1, (length, channels))


def laid_out(x, settings, horizon=0):
    """Rows of a series with that horizon, or with none, rows whose targets are a function of the samples."""
    older = settings.taps - 1
    if horizon:
        return Rows(x[:-horizon], x[older + horizon :], len(x) - older - horizon, horizon)
    mixed = x[older:, np.arange(settings.outputs) % settings.channels] // 2 if x.dtype == np.int16 else None
    y = np.ascontiguousarray(x[older:, [-1, 0][: settings.outputs]] if mixed is None else mixed)
    return Rows(x, y, len(y))


def random_rows(core, shape, rng):
    """Rows of any layout and type, some with bad samples, and the unit of their values."""
    settings = CoreSettings(**shape)
    x, unit = signal(300 + settings.taps, settings.channels, rng).astype(np.float32), 1
    if rng.random() < 0.3:
        x, unit = (x * 4096).astype(np.int16), 4096
    is_series = settings.channels == settings.outputs and rng.random() < 0.5
    rows = laid_out(x, settings, int(rng.choice([1, 1, 3, core.max_delay, 40])) * is_series)
    for values in (x, rows.y) if unit == 1 else ():
        values.flat[rng.integers(0, values.size, 3)] = rng.choice([np.nan, -np.inf, 1e30, -200, 20, 1e-42], 3)
    return rows, unit


def engines(core, settings):
    return BoardFilter(settings, core, "sim"), Emulator(settings, core)


def assert_same_run(hardware, emulator, rows, outputs=1):
    (got, outcome), (wanted, expected) = (send(engine, rows, outputs) for engine in (hardware, emulator))
    common = min(len(got), len(wanted))
    np.testing.assert_array_equal(got[:common].view(np.uint32), wanted[:common].view(np.uint32))
    if expected.halt == Halt.OVERFLOW:  # the gateware has counted rows that came after it
        assert (outcome.done, outcome.halt) == (expected.done, expected.halt)
    else:
        assert outcome == expected
        assert_same_state(hardware.state(), emulator.state())
    return outcome


def assert_same_life(core, settings, rows, rng):
    """Under stalls, in pieces, past halts, and with reloads and rows that lack targets in between."""
    hardware, emulator = pair = engines(core, settings)
    start, (idle, stall) = 0, rng.choice([0, 0, 0.5, 0.9], 2)
    with sim.stalls(idle=idle, stall=stall, seed=int(rng.integers(1000))):
        while start < rows.length:
            some = rows.part(start, min(start + int(rng.choice([1, 5, 60, 300])), rows.length))
            untold = some._replace(y=None, horizon=0)
            if settings.levels and rng.random() < 0.7:
                some = untold
            elif not settings.levels and rng.random() < 0.2:
                assert_same_run(*pair, untold, settings.outputs)
            if rng.random() < 0.3:
                hardware.load(emulator.state())
            outcome = assert_same_run(*pair, some, settings.outputs)
            if outcome.halt == Halt.OVERFLOW:
                break
            start += outcome.done + bool(outcome.halt)
            for engine in pair if outcome.halt else ():  # the next row does not follow the last one learned
                engine.load(settled(core, engine.state()))
