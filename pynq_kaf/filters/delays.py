"""The delayed variants of KNLMS, as the delays, guard and correction terms that each one means."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..checks import whole
from ..cores.filter_base import FilterBase
from .learners import KNLMS_FAMILY

MAX_DELAY = 64
MAX_HORIZON = 4096
GUARDED_DICTIONARY_DELAY = 8  # as in Fraser and Leong's board design


class Delays(NamedTuple):
    """Named as in `FilterSettings`."""

    dictionary_delay: int
    weight_delay: int
    guard: int = 1
    terms: int = 0  # bit i - 1 is the correction term for the row i samples back
    coarse_terms: bool = False

    @property
    def uncorrected(self) -> int:
        """The longest weight delay that no term cancels."""
        return (~self.terms & ((1 << self.weight_delay - 1) - 1)).bit_length() + 1

    @property
    def stable_eta(self) -> float:
        """The step size below which delayed LMS is stable."""
        return 2 * math.sin(math.pi / (4 * self.uncorrected - 2))


def plan_delays(
    variant: str, delay: Any, terms: Any, horizon: int, outputs: int, core: FilterBase, on_core: bool
) -> Delays:
    """A delay that is left out is the one at which `core` takes a sample on every clock."""
    if terms is not None and variant != "dknlms-ct":
        raise ValueError(f"terms= belongs to 'dknlms-ct', not to {variant!r}")
    longest, most_terms = core.max_delay_for(outputs), core.terms_for(outputs)
    full_rate = min(core.delay_for(outputs), longest)
    dictionary, weights = _delay_pair(variant, delay, full_rate, core)
    if on_core and variant == "nlms" and most_terms:  # at the full rate, with the delay cancelled
        variant, weights = "dknlms-ct", min(full_rate, most_terms + 1)
    if on_core and max(dictionary, weights, horizon) > longest:
        name, value = ("horizon", horizon) if horizon > longest else ("delay", delay)
        raise ValueError(
            f"{name} is {value} but the {core.board} core delays by at most {longest} samples; "
            "lower it, or use backend='cpu'"
        )
    weights = max(weights, horizon)  # a target teaches nothing until it could have been observed
    if variant != "dknlms-ct":
        return Delays(dictionary, weights, guard=dictionary if variant == "dknlms-dg" else 1)
    chosen, coarse = _terms(terms, weights, core, on_core)
    chosen = {term for term in chosen if term >= horizon}
    if on_core and max(chosen, default=0) > most_terms:
        raise ValueError(
            f"the {core.board} core has correction terms for {most_terms} samples back, not "
            f"{max(chosen)}; use a weight delay of at most {most_terms + 1}, or fewer terms"
        )
    # Replay corrects the dictionary whatever its delay.
    return Delays(1, weights, terms=sum(1 << term - 1 for term in chosen), coarse_terms=coarse)


def _delay_pair(variant: str, delay: Any, full_rate: int, core: FilterBase) -> tuple[int, int]:
    if variant == "knlms" or variant not in KNLMS_FAMILY:
        if delay is not None and delay not in (1, (1, 1), [1, 1]):
            raise ValueError(f"{variant!r} has no delay; for delay={delay!r} use 'dknlms' or 'mdknlms'")
        return 1, 1
    if variant == "dknlms":
        both = full_rate if delay is None else whole("the delay of 'dknlms'", delay, 1, MAX_DELAY)
        return both, both
    if delay is None:
        guarded = min(GUARDED_DICTIONARY_DELAY, full_rate) if variant == "dknlms-dg" else 1
        return max(guarded, core.full_rate_dictionary_delay), full_rate
    if not isinstance(delay, tuple | list) or len(delay) != 2:
        raise ValueError(
            f"delay is {delay!r}, but {variant!r} takes the pair (dictionary delay, weight delay); "
            "Fraser and Leong's d = 16 is delay=(8, 8)"
        )
    dictionary = whole("the dictionary delay", delay[0], 1, MAX_DELAY)
    return dictionary, whole("the weight delay", delay[1], 1, MAX_DELAY)


def _terms(terms: Any, weight_delay: int, core: FilterBase, on_core: bool) -> tuple[set[int], bool]:
    """The terms that are asked for, and whether they come from coarse kernel values."""
    coarse = on_core and not getattr(core, "exact_terms", False)
    if terms is None:
        return set(range(1, weight_delay)), coarse
    if isinstance(terms, str) and terms in ("exact", "coarse"):
        if on_core and (terms == "coarse") != coarse:
            raise ValueError(
                f"terms is {terms!r} but this core's are {'coarse' if coarse else 'exact'}; leave terms out, "
                f"use backend='cpu', or describe a core with exact_terms={coarse}"
            )
        return set(range(1, weight_delay)), terms == "coarse"
    if isinstance(terms, str) or not isinstance(terms, Iterable):
        raise ValueError(f"terms is {terms!r}; use 'exact', 'coarse' or a list such as [1, 2, 3]")
    return {whole("a correction term", term, 1, weight_delay - 1) for term in terms}, coarse
