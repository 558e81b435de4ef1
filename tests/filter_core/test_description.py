"""The descriptions of the filter cores, and the placing of registers."""

import dataclasses
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_paper import registered, slowest_stage


@pytest.mark.parametrize(
    "fields, blamed",
    [
        ({"entries": 0}, "entries"),
        ({"entries": 2.5}, "entries"),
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
