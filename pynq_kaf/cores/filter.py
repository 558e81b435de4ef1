"""The shipped filter datapath's sizes, number formats and tables."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..checks import known_options, one_of
from .filter_base import SIZE_LIMITS, FilterBase
from .filter_paper import OPTIONS, PaperCore
from .filter_registers import mixed_registers, setting
from .registers import Register

AUTO = -1  # a field that follows from the others

_LIMITS = {
    **SIZE_LIMITS,
    "extra_slots": (0, 65),
    "linear_taps": (1, 64),
    "correction_terms": (0, 31),
    "raw_bits": (16, 48),
    "feature_bits": (6, 24),
    "feature_fraction": (3, 16),
    "distance_fraction": (2, 20),
    "exponential_bits": (5, 14),
    "kernel_fraction": (4, 20),
    "norm_fraction": (6, 22),
    "reciprocal_bits": (3, 12),
    "target_bits": (8, 24),
    "error_bits": (8, 26),
    "gain_bits": (8, 24),
    "gain_fraction": (6, 22),
    "step_bits": (8, 26),
    "step_fraction": (0, 8),
    "weight_bits": (8, 26),
    "weight_fraction": (-4, 8),
    "coarse_fraction": (1, 4),
    "term_bits": (2, 17),
    "term_fraction": (1, 16),
    "square_rams": (0, 64),
    "square_multipliers": (0, 64),
    "spare_rams": (0, 512),
    "spare_multipliers": (0, 1024),
}
LARGEST_SQUARE_TABLE = 12  # address bits


@dataclass(frozen=True, kw_only=True)
class FilterCore(FilterBase):
    """Linear taps and Gaussian entries on shared slots, with two outputs.

    Inputs are scaled so that the kernel is `2 ** -distance`.
    """

    outputs: ClassVar[int] = 2
    scales_inputs: ClassVar[bool] = True
    can_replace: ClassVar[bool] = True
    COARSE_TAP_FRACTION: ClassVar[int] = 7  # of a tap, as the gain and the correction terms see it

    datapath: str = field(default="mixed", init=False, repr=False)
    extra_slots: int = 0  # beyond those of the entries, for the linear part alone
    linear_taps: int = AUTO  # 48, or all the slots but the bias's
    correction_terms: int = AUTO  # all that the full rate needs
    exact_terms: bool = False  # terms use whole kernel values in place of `coarse_levels`
    coarse_levels: tuple[int, ...] = (0, 1, 2, 4, 6, 9, 12, 15)
    coarse_fraction: int = 4
    term_bits: int = AUTO  # 5, or 17 for exact terms
    term_fraction: int = AUTO  # 5, or 14 for exact terms

    # An entry takes this many of its squares from block RAM, then this many from multipliers, and the
    # rest from logic. The choice changes no result.
    square_rams: int = 6
    square_multipliers: int = 0
    spare_rams: int = 0  # this many pairs of entries take one more square from a block RAM
    spare_multipliers: int = 40  # this many entries take one more square from a multiplier

    @staticmethod
    def paper(**options: Any) -> PaperCore:
        """Fraser and Leong's datapath. With no options it is their design for the Pynq-Z1."""
        known_options(options, OPTIONS, "the paper's core")
        return PaperCore(**options)

    @staticmethod
    def from_fields(saved: dict[str, Any]) -> FilterBase:
        """Undo `dataclasses.asdict`, for either datapath. Model files of format 1 do not name theirs."""
        classes = {cls.datapath: cls for cls in (FilterCore, PaperCore)}
        name = saved.get("datapath", "paper" if saved.keys() >= set(OPTIONS) else "mixed")
        cls = classes[one_of("the core's datapath", name, classes)]
        taken = OPTIONS if cls is PaperCore else [field.name for field in fields(cls) if field.init]
        return cls(**{name: saved[name] for name in taken if name in saved})

    def __post_init__(self) -> None:
        self._check_limits({name: _LIMITS[name] for name in ("entries", "extra_slots", "max_delay")})
        self._check_flags("exact_terms")
        automatic = {
            "linear_taps": min(48, self.slots - 1),
            "correction_terms": min(self.full_rate_delay, self.max_delay) - 1,
            "term_bits": 17 if self.exact_terms else 5,
            "term_fraction": 14 if self.exact_terms else 5,
        }
        for name, value in automatic.items():
            if getattr(self, name) == AUTO:
                object.__setattr__(self, name, value)
        object.__setattr__(self, "coarse_levels", tuple(self.coarse_levels))
        self._check_limits(_LIMITS)
        self._check_formats()

    def _check_formats(self) -> None:
        at_most = {
            "linear_taps": (self.slots - 1, "entries and extra_slots"),
            "correction_terms": (self.max_delay - 1, "max_delay"),
            "feature_fraction": (self.feature_bits - 1 - self.difference_integer, "feature_bits"),
            "distance_fraction": (2 * self.feature_fraction, "feature_fraction"),
            "exponential_bits": (self.distance_bits, "distance_fraction"),
            "target_bits": (min(self.error_bits, self.raw_bits), "error_bits and raw_bits"),
            "step_fraction": (self.gain_fraction, "gain_fraction"),
            "weight_fraction": (self.accumulator_fraction, "kernel_fraction and step_fraction"),
            "weight_bits": (self.step_bits + self.weight_fraction - self.step_fraction + 10, "step_bits"),
            "term_fraction": (self.gain_fraction + 2 * self.level_fraction, "gain_fraction"),
        }
        for name, (high, others) in at_most.items():
            self._check_limits({name: (_LIMITS[name][0], high)}, f", given {others},")
        # A distance that saturates must be one at which the kernel has already vanished.
        tail = 15 << self.exponential_bits - 4
        for name, table in ("kernel_fraction", self.kernel_table), ("norm_fraction", self.norm_table):
            if table[tail]:
                raise ValueError(f"{name}={getattr(self, name)} is too fine for the table's range; lower it")
        levels = self.coarse_levels
        rising = all(type(level) is int for level in levels) and list(levels) == sorted(set(levels))
        if not (
            rising and 2 <= len(levels) <= 8 and levels[0] == 0 and levels[-1] <= 2**self.coarse_fraction
        ):
            raise ValueError(
                f"coarse_levels must be 2 to 8 whole numbers that rise from 0 to at most "
                f"2 ** coarse_fraction, not {levels!r}"
            )
        tabled = self.square_rams or self.spare_rams or self.square_multipliers < self.features
        if tabled and self.difference_bits > LARGEST_SQUARE_TABLE:
            raise ValueError(
                f"feature_fraction={self.feature_fraction} is too fine for tables of squares; lower it, or "
                f"set square_rams=0 and square_multipliers={self.features}"
            )

    @property
    def full_rate_dictionary_delay(self) -> int:
        """Replay makes the dictionary exact at the full rate."""
        return 1

    @property
    def slots(self) -> int:
        return max(2, self.entries + self.extra_slots)

    @property
    def loop_latencies(self) -> dict[str, int]:
        """The clocks from one row's reading of the weights to the first reading that has its update."""
        return {
            "multiply": 2,
            "add": (self.slots.bit_length() + 1) // 2,  # the tree has two levels to a stage
            "clip": 1,
            "correct": 1,
            "step": 2,  # multiply, and round
            "fetch": 1,
            "update": 3,
        }

    @property
    def full_rate_delay(self) -> int:
        return sum(self.loop_latencies.values())

    @property
    def difference_integer(self) -> int:
        return -(-(self.kernel_fraction + 1).bit_length() // 2)

    @property
    def distance_bits(self) -> int:
        return 2 * self.difference_integer + self.distance_fraction

    @property
    def reciprocal_fraction(self) -> int:
        return self.reciprocal_bits + 2

    @property
    def accumulator_fraction(self) -> int:
        return self.kernel_fraction + self.step_fraction

    @property
    def weight_shift(self) -> int:
        """The low bits of a weight's accumulator, which predictions do not see."""
        return self.accumulator_fraction - self.weight_fraction

    @property
    def accumulator_bits(self) -> int:
        largest_update = self.step_bits + self.tap_bits - 1 - self.tap_extra
        return max(self.weight_bits + self.weight_shift, largest_update) + 1

    @property
    def history_bits(self) -> int:
        """The width of a kernel value in the correction terms' history."""
        return self.kernel_bits if self.exact_terms else self.coarse_levels[-1].bit_length()

    @property
    def level_fraction(self) -> int:
        return self.kernel_fraction if self.exact_terms else self.coarse_fraction

    @property
    def overlap_bits(self) -> int:
        """The linear part's share of the product of two rows saturates at 256."""
        return 9 + 2 * self.level_fraction

    @cached_property
    def _exponential(self) -> np.ndarray:
        size = 1 << self.exponential_bits
        return np.exp2(-np.arange(size) * (4**self.difference_integer / size))

    @cached_property
    def kernel_table(self) -> np.ndarray:
        return _codes(self._exponential, self.kernel_fraction)

    @cached_property
    def norm_table(self) -> np.ndarray:
        return _codes(self._exponential**2, self.norm_fraction)

    @cached_property
    def reciprocal_table(self) -> np.ndarray:
        size = 1 << self.reciprocal_bits
        return _codes(1 / (1 + (np.arange(size) + 0.5) / size), self.reciprocal_fraction)

    def coarse_index(self, kernels: np.ndarray) -> np.ndarray:
        """The index of the coarse level nearest to each kernel code. Ties go up."""
        levels = np.array(self.coarse_levels) * 2.0 ** (self.kernel_fraction - self.coarse_fraction)
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, kernels, side="right")

    def levels(self, kernels: np.ndarray) -> np.ndarray:
        """Kernel codes as the correction terms see them, with `level_fraction` bits below the point."""
        return kernels if self.exact_terms else np.array(self.coarse_levels)[self.coarse_index(kernels)]

    def history_codes(self, kernels: np.ndarray) -> np.ndarray:
        """Unless terms are exact, the coarse level goes above the value."""
        values = super().history_codes(kernels)
        return values if self.exact_terms else values | self.levels(kernels) << self.tap_bits

    def input_format(self, gamma: float, scale: float) -> tuple[float, int, int]:
        gain = math.sqrt(gamma * math.log2(math.e)) * 2**self.feature_fraction
        mantissa, power = math.frexp(gain * scale)
        code = min(round(mantissa * 2**self.GAMMA_BITS), 2**self.GAMMA_BITS - 1)
        return gain, self.GAMMA_BITS - self.GAMMA_SHIFT - power, code

    def parameter_range(self, name: str) -> tuple[float, float]:
        farthest = (15 * 2**self.distance_bits // 16 - 1) * 2.0**-self.distance_fraction
        return {
            "eta": (2.0 ** (4 - self.gain_fraction), 2.0),
            "eps": (2.0**-self.norm_fraction, 128.0),
            "mu0": (2.0**-farthest, 1.0),
        }[name]

    def parameter_code(self, name: str, value: float) -> int:
        if name == "eta":
            return min(round(value * 2**self.ETA_FRACTION), 2 ** (self.ETA_FRACTION + 1) - 1)
        if name == "eps":
            return round(value * 2**self.norm_fraction)
        return math.floor(-math.log2(value) * 2**self.distance_fraction)

    def own_registers(self) -> list[Register]:
        return [
            setting("gamma", "Features are multiplied by this over 2 ** 25", self.GAMMA_BITS),
            setting("eta", "Step size, times 2 ** 16", self.ETA_FRACTION + 1),
            setting("eps", "Regularisation, times 2 ** norm_fraction", self.norm_fraction + 8),
            setting("mu0", "A row this near an entry is not admitted", self.distance_bits),
            setting("clip", "Largest error that is learned in full", self.error_bits - 1),
            *mixed_registers(self),
        ]


def _codes(values: np.ndarray, fraction: int) -> np.ndarray:
    return np.floor(values * 2.0**fraction + 0.5).astype(np.int32)
