"""The gateware on the simulated board against the emulator, bit for bit."""

import numpy as np
import pytest
from filter_core_cases import assert_same_life, codes, random_rows, schedules
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.filters.emulator import EmulatorEngine
from pynq_kaf.filters.hardware import HardwareEngine

SMALL = FilterCore(entries=7, features=4, square_rams=2)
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
