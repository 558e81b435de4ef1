"""The descriptions of the filter cores, and the placing of registers."""

import dataclasses
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_paper import registered, slowest_stage
from pynq_kaf.cores.filter_settings import CoreSettings
from pynq_kaf.cores.filter_stream import record_layout
from pynq_kaf.hw.filter.registers import Registers


@pytest.mark.parametrize(
    "fields, blamed",
    [
        ({"entries": 0}, "entries"),
        ({"entries": 2.5}, "entries"),
        ({"entries": 8, "linear_taps": 8}, "linear_taps, given entries and extra_slots"),
        ({"features": 65}, "features"),
        ({"max_delay": 8, "correction_terms": 8}, "correction_terms, given max_delay"),
        ({"feature_bits": 9}, "feature_fraction, given feature_bits"),
        ({"target_bits": 20}, "target_bits, given error_bits"),
        ({"kernel_fraction": 14}, "kernel_fraction=14"),
        ({"coarse_levels": (1, 2, 3)}, "coarse_levels"),
        ({"feature_bits": 18, "feature_fraction": 12}, "square_rams=0 and square_multipliers=8"),
    ],
)
def test_an_impossible_core_names_the_field_to_change(fields, blamed):
    with pytest.raises(ValueError, match=blamed):
        FilterCore(**fields)


@pytest.mark.parametrize(
    "options, blamed",
    [
        ({"word_bits": 40}, "word_bits"),
        ({"word_bits": 10}, "table_bits, given word_bits"),
        ({"delay": 99}, "delay.* from 1 to 22"),
        ({"delay": (8, 0)}, "the second delay"),
        ({"delay": "8"}, "delay"),
        ({"rounding": "no"}, "rounding"),
    ],
)
def test_an_impossible_paper_core_names_the_option_to_change(options, blamed):
    with pytest.raises(ValueError, match=blamed):
        FilterCore.paper(**options)


def test_a_misspelt_option_gets_a_hint():
    with pytest.raises(TypeError, match="word_bits"):
        FilterCore.paper(wordbits=14)


@pytest.mark.parametrize("core", [FilterCore(entries=9), FilterCore.paper(word_bits=14, delay=5)])
def test_a_core_survives_a_model_file(core):
    fields = {name: list(v) if isinstance(v, tuple) else v for name, v in dataclasses.asdict(core).items()}
    assert FilterCore.from_fields(fields) == core


@pytest.mark.parametrize("core", [FilterCore(entries=9, spare_multipliers=0), FilterCore.paper(word_bits=14)])
def test_the_fields_of_model_format_1_give_the_same_core(core):
    """They do not name their datapath, and the paper's has all the shipped one's fields too."""
    fields = dataclasses.asdict(FilterCore(entries=9)) | dataclasses.asdict(core)
    old = {name: v for name, v in fields.items() if name not in ("datapath", "linear_taps", "extra_slots")}
    assert FilterCore.from_fields(old) == core


def test_the_linear_part_leaves_the_other_slots_to_the_dictionary():
    core = FilterCore(entries=20, extra_slots=4)
    assert [core.room(0, False), core.room(3, True), core.room(10, True), core.room(23, False)] == [
        20,
        20,
        13,
        0,
    ]
    assert [(FilterCore().delay_for(n), FilterCore().terms_for(n)) for n in (1, 2)] == [(13, 12), (7, 6)]


@pytest.mark.parametrize(
    "changes, blamed",
    [
        ({"linear": True, "channels": 7, "taps": 7}, "linear taps is 49"),
        ({"linear": True, "taps": 48, "max_size": 12}, "max_size is 12"),
        ({"channels": 2, "taps": 65}, "taps is 65"),
        ({"taps": 20, "positions": (3, 11)}, "span of the kernel's positions is 9"),
        ({"taps": 4, "positions": (3,), "kernel_differences": True}, "last position is 3"),
        ({"outputs": 2, "weight_delay": 17}, "weight delay is 17"),
        ({"outputs": 2, "levels": 4, "clip": 1}, "channels in pairs"),
    ],
)
def test_settings_that_the_core_cannot_run_are_refused(changes, blamed):
    with pytest.raises(ValueError, match=blamed):
        CoreSettings(**changes).register_values(FilterCore())


def test_the_gateware_knows_every_register():
    """It would take one that it has misspelt for a constant zero."""
    names = {register.name for register in FilterCore().datapath_registers() if register.access != "constant"}
    assert set(Registers.__annotations__) == names


@pytest.mark.parametrize(
    "channels, targets, record",
    [
        (1, 0, "a"),
        (1, 1, "Ya"),
        (2, 0, "ab"),
        (2, 2, "YZab"),
        (2, 1, "Y.ab"),
        (3, 0, ".cba"),
        (4, 0, "dcba"),
        (3, 1, "Ycba"),
    ],
)
def test_a_records_layout(channels, targets, record):
    layout = record_layout(channels, targets)
    assert (layout.width, record[layout.targets], record[layout.samples]) == (
        len(record),
        "YZ"[:targets],
        "abcd"[:channels],
    )


@given(st.lists(st.integers(1, 9), min_size=1, max_size=9), st.data())
def test_no_placement_has_a_faster_slowest_stage(delays, data):
    chain, stages = {str(i): delay for i, delay in enumerate(delays)}, data.draw(st.integers(1, len(delays)))

    def slowest(cuts):
        ends = [0, *sorted(cuts), len(delays)]
        return max(sum(delays[start:end]) for start, end in pairwise(ends))

    placed = [int(name) + 1 for name in registered(chain, stages)]
    assert len(placed) == stages - 1
    best = min(map(slowest, combinations(range(1, len(delays)), stages - 1)))
    assert slowest(placed) == slowest_stage(chain, stages) == best


def test_a_total_delay_is_shared_between_the_loops():
    cores = [FilterCore.paper(delay=total) for total in range(2, 23)]
    assert [sum(core.delay) for core in cores] == list(range(2, 23))
    periods = [max(map(slowest_stage, (c.dictionary_chain, c.weight_chain), c.delay)) for c in cores]
    assert periods == sorted(periods, reverse=True) and periods[0] > 5 * periods[-1]
    assert FilterCore.paper(delay=1).delay == (1, 1)
