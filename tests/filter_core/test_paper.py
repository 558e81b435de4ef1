"""Fraser and Leong's datapath: its description, its emulator and its gateware."""

import dataclasses

import numpy as np
import pytest
from filter_core_cases import assert_same_life, codes, random_rows, schedules
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.filters.emulator import EmulatorEngine
from pynq_kaf.filters.hardware import HardwareEngine

CORES = {
    "preset": FilterCore.paper(entries=5, features=3),
    "combinational": FilterCore.paper(entries=3, features=2, word_bits=14, delay=1, max_delay=4),
    "pipelined": FilterCore.paper(
        entries=3, features=2, word_bits=22, delay=(10, 11), table_bits=6, rounding=True, interpolated=True
    ),
}


@pytest.mark.parametrize("core", CORES.values(), ids=CORES)
@settings(max_examples=40)
@given(data=st.data(), seed=st.integers(0, 2**32 - 1))
def test_gateware_matches_the_emulator(core, data, seed):
    schedule = dataclasses.replace(data.draw(schedules(core)), replace=False)
    rng, one = np.random.default_rng(seed), 2**core.kernel_fraction
    rows, unit = random_rows(core, schedule, rng)
    values = codes(
        core,
        schedule,
        unit,
        input_exponent=int(np.log2(unit)) - core.feature_fraction,
        input_offset=77,
        gamma=int(one * rng.uniform(0.5, 2)),
        eta=int(one * rng.choice([0.05, 0.05, 0.9])),
        mu0=int(one * 0.6),
        saturate_inputs=bool(rng.integers(2)),
        saturate_targets=bool(rng.integers(2)),
    )
    assert_same_life(HardwareEngine(values, core, "sim"), EmulatorEngine(values, core), rows, rng)
