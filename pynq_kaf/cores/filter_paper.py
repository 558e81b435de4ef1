"""Fraser and Leong's datapath: one number format throughout, and registers placed to suit the delay."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from ..checks import whole
from .filter_base import SIZE_LIMITS, FilterBase
from .filter_registers import setting
from .registers import Register

EXPONENT_BITS = 3  # the exponential's table ends at exp(-2 ** this)

# Rough delays in nanoseconds. Only their ratios matter.
ADD, MULTIPLY, TABLE, FETCH, DECIDE = 2.5, 6.0, 5.5, 3.5, 6.0

_LIMITS = {**SIZE_LIMITS, "word_bits": (10, 26), "integer_bits": (4, 8)}
OPTIONS = ("board", *_LIMITS, "delay", "table_bits", "rounding", "interpolated")

Chain = dict[str, float]  # the operators round a loop, in order, with their delays


@dataclass(frozen=True, kw_only=True, repr=False)
class PaperCore(FilterBase):
    """Make one with `FilterCore.paper`. The formats that it inherits all follow from `word_bits`.

    `delay` is the number of stages in the dictionary's loop and in the weights', or a total to share
    between them. A filter with shorter delays than those runs too, at a lower rate.
    """

    datapath: str = field(default="paper", init=False)
    entries: int = 30
    features: int = 7
    word_bits: int = 18
    integer_bits: int = 5  # with the sign
    delay: Any = (8, 8)
    table_bits: int = 10
    rounding: bool = False  # round products, and saturate errors and steps; or truncate, and halt
    interpolated: bool = False

    outputs: ClassVar[int] = 1
    scales_inputs: ClassVar[bool] = False
    can_replace: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._check_limits(_LIMITS)
        self._check_flags("rounding", "interpolated")
        bits, fraction = self.word_bits, self.word_bits - self.integer_bits
        self._check_limits({"integer_bits": (4, bits - 4)}, ", given word_bits,")
        finest = min(fraction + EXPONENT_BITS - self.interpolated, 14)
        self._check_limits({"table_bits": (4, finest)}, ", given word_bits,")
        words = ("feature_bits", "error_bits", "step_bits", "weight_bits", "gain_bits")
        fractions = (
            "feature_fraction",
            "distance_fraction",
            "kernel_fraction",
            "norm_fraction",
            "gain_fraction",
        )
        derived = {
            **dict.fromkeys(words, bits),
            **dict.fromkeys(fractions, fraction),
            **dict.fromkeys(("step_fraction", "weight_fraction", "correction_terms", "linear_taps"), 0),
            **dict.fromkeys(("exponential_bits", "reciprocal_bits"), self.table_bits),
            "target_bits": bits - 1,
            "delay": self._stages(),
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"FilterCore.paper({', '.join(f'{name}={getattr(self, name)!r}' for name in OPTIONS)})"

    def _stages(self) -> tuple[int, int]:
        chains = self.dictionary_chain, self.weight_chain
        most = [min(len(chain), self.max_delay) for chain in chains]
        if isinstance(self.delay, tuple | list) and len(self.delay) == 2:
            dictionary, weights = self.delay
            return whole("the first delay", dictionary, 1, most[0]), whole(
                "the second delay", weights, 1, most[1]
            )
        total = max(2, whole("delay, unless it is a pair,", self.delay, 1, sum(most)))
        splits = [(first, total - first) for first in range(1, most[0] + 1) if 0 < total - first <= most[1]]
        # The weight delay is the one that costs accuracy, so it gets no stage that gains nothing.
        return min(splits, key=lambda split: (max(map(slowest_stage, chains, split)), split[1]))

    @property
    def _product(self) -> float:
        return MULTIPLY + ADD * self.rounding

    def _interpolation(self) -> Chain:
        return {"slope": self._product, "interpolate": ADD} if self.interpolated else {}

    @property
    def dictionary_chain(self) -> Chain:
        return {
            "subtract": ADD,
            "square": self._product,
            **{f"sum{level}": ADD for level in range((self.features - 1).bit_length())},
            "gamma": self._product,
            "address": 0,
            "look_up": TABLE,
            **self._interpolation(),
            "compare": ADD,
            "decide": DECIDE,
        }

    @property
    def weight_chain(self) -> Chain:
        return {
            "product": self._product,
            **{f"sum{level}": ADD for level in range(self.entries.bit_length())},
            "address": ADD / 2,
            "look_up": self._product,  # the error is multiplied by eta meanwhile
            **self._interpolation(),
            "step": self._product,
            "fetch": FETCH,
            "update": self._product,
            "accumulate": ADD,
        }

    @property
    def full_rate_dictionary_delay(self) -> int:
        return self.delay[0]

    @property
    def full_rate_delay(self) -> int:
        return self.delay[1]

    @property
    def difference_integer(self) -> int:
        """A larger difference has a square that no word can hold, and a kernel of zero."""
        return self.integer_bits // 2

    @property
    def accumulator_fraction(self) -> int:
        return 0

    @property
    def accumulator_bits(self) -> int:
        return self.word_bits + 1

    def _arguments(self, integer_bits: int) -> np.ndarray:
        """A plain table is sampled in the middle of each step, and an interpolated one at its start."""
        size = 1 << self.table_bits
        return (np.arange(size) + (0 if self.interpolated else 0.5)) * 2**integer_bits / size

    @cached_property
    def kernel_table(self) -> np.ndarray:
        return np.rint(np.exp(-self._arguments(EXPONENT_BITS)) * 2**self.kernel_fraction).astype(np.int32)

    @cached_property
    def reciprocal_table(self) -> np.ndarray:
        one, largest = 2**self.kernel_fraction, 2 ** (self.word_bits - 1) - 1
        return np.rint(one / np.maximum(self._arguments(self.integer_bits), one / largest)).astype(np.int32)

    def input_format(self, gamma: float, scale: float) -> tuple[float, int, int]:
        """Inputs are scaled only by a power of two, which leaves a gamma between 1/2 and 2."""
        power = math.frexp(math.sqrt(2 * gamma) * scale)[1] - 1
        code = gamma * math.ldexp(scale, -power) ** 2 * 2**self.feature_fraction
        exponent = -power - self.feature_fraction
        return math.ldexp(1 / scale, -exponent), exponent, round(code)

    def parameter_range(self, name: str) -> tuple[float, float]:
        return 2.0**-self.kernel_fraction, {"eta": 2, "eps": 2.0 ** (self.integer_bits - 2), "mu0": 1}[name]

    def parameter_code(self, name: str, value: float) -> int:
        return round(value * 2**self.kernel_fraction)

    def own_registers(self) -> list[Register]:
        meanings = {"gamma": "Kernel width", "eta": "Step size", "eps": "Regularisation", "mu0": "Threshold"}
        return [setting(name, f"{text}, as a word", self.word_bits - 1) for name, text in meanings.items()]


def registered(chain: Chain, stages: int) -> set[str]:
    """The operators whose output registers cut a loop into that many stages, as evenly as can be.

    The last operator ends in the loop's own state. A table's address is registered if any operator is,
    because that lets it be a block RAM.
    """
    return set(_cuts(tuple(chain.items()), stages)[1])


def slowest_stage(chain: Chain, stages: int) -> float:
    return _cuts(tuple(chain.items()), stages)[0][0]


@cache
def _cuts(chain: tuple[tuple[str, float], ...], stages: int) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """The stages' delays, longest first, and the operators that end all but the last stage."""
    names, delays = zip(*chain)
    if stages == 1:
        return (sum(delays),), ()
    options = []
    for length in range(1, len(chain) - stages + 2):
        later, cuts = _cuts(chain[length:], stages - 1)
        cuts = (names[length - 1], *cuts)
        lengths = tuple(sorted((sum(delays[:length]), *later), reverse=True))
        options.append(("address" in names and "address" not in cuts, lengths, cuts))
    return min(options)[1:]
