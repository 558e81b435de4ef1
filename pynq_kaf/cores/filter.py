"""The filter core's sizes, number formats, tables and registers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..checks import known_options, whole
from .base import Core
from .filter_registers import filter_registers
from .registers import Register

AUTO = -1  # a field that follows from the others

_LIMITS = {
    "entries": (1, 1024),
    "features": (1, 64),
    "max_delay": (1, 128),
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
class FilterCore(Core):
    """A `*_bits` field is a word's whole width, and a `*_fraction` its bits below the point.

    Inputs are scaled so that the kernel is `2 ** -distance`. Targets, predictions and errors are integers,
    and the fractions of steps and weights count down from that unit.
    """

    kind: ClassVar[str] = "filter"
    identity: ClassVar[int] = int.from_bytes(b"KAFF", "big")
    version: ClassVar[int] = 1
    input_bits: ClassVar[int] = 64

    entries: int = 60
    features: int = 8
    max_delay: int = 32
    correction_terms: int = AUTO  # all that the full rate needs
    exact_terms: bool = False  # terms use whole kernel values in place of `coarse_levels`

    raw_bits: int = 40
    feature_bits: int = 14
    feature_fraction: int = 7
    distance_fraction: int = 8
    exponential_bits: int = 10
    kernel_fraction: int = 11
    norm_fraction: int = 16
    reciprocal_bits: int = 8
    target_bits: int = 16
    error_bits: int = 18
    gain_bits: int = 17
    gain_fraction: int = 14
    step_bits: int = 18
    step_fraction: int = 3
    weight_bits: int = 18
    weight_fraction: int = -1
    coarse_levels: tuple[int, ...] = (0, 1, 2, 4, 6, 9, 12, 15)
    coarse_fraction: int = 4
    term_bits: int = AUTO  # 5, or 17 for exact terms
    term_fraction: int = AUTO  # 5, or 14 for exact terms

    # An entry takes this many of its squares from block RAM, then this many from multipliers, and the
    # rest from logic. The choice changes no result.
    square_rams: int = 6
    square_multipliers: int = 1
    spare_rams: int = 0  # this many pairs of entries take one more square from a block RAM
    spare_multipliers: int = 0  # this many entries take one more square from a multiplier

    scales_inputs: ClassVar[bool] = True  # by `gamma`, once for all entries
    can_replace: ClassVar[bool] = True  # and clip the error
    GAMMA_BITS: ClassVar[int] = 17  # the `gamma` register is a mantissa with its top bit set
    GAMMA_SHIFT: ClassVar[int] = 25
    ETA_FRACTION: ClassVar[int] = 16

    @staticmethod
    def paper(**options: Any) -> "FilterCore":
        """Fraser and Leong's datapath. With no options it is their design for the Pynq-Z1."""
        from .filter_paper import OPTIONS, PaperCore

        known_options(options, OPTIONS, "the paper's core")
        return PaperCore(**options)

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> "FilterCore":
        """Undo `dataclasses.asdict`, for either datapath."""
        from .filter_paper import PaperCore

        return (PaperCore if "word_bits" in fields else FilterCore)(**fields)

    def __post_init__(self) -> None:
        self._check_limits({name: _LIMITS[name] for name in ("entries", "max_delay")})
        self._check_flags("exact_terms")
        automatic = {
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

    def _check_limits(self, limits: dict[str, tuple[int, int]], reason: str = "") -> None:
        for name, (low, high) in limits.items():
            object.__setattr__(self, name, whole(name + reason, getattr(self, name), low, high))

    def _check_flags(self, *names: str) -> None:
        for name in names:
            if not isinstance(value := getattr(self, name), bool):
                raise ValueError(f"{name} is {value!r}; it must be True or False")

    def _check_formats(self) -> None:
        at_most = {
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
    def full_rate_delay(self) -> int:
        """The smallest weight delay at which the core takes one sample per clock."""
        return 10 + (self.entries.bit_length() + 1) // 2  # the adder tree has two levels to a stage

    @property
    def difference_integer(self) -> int:
        """Feature differences saturate at 2 ** this, where the kernel has already rounded to zero."""
        return -(-(self.kernel_fraction + 1).bit_length() // 2)

    @property
    def difference_bits(self) -> int:
        return 1 + self.difference_integer + self.feature_fraction

    @property
    def distance_bits(self) -> int:
        return 2 * self.difference_integer + self.distance_fraction

    @property
    def reciprocal_fraction(self) -> int:
        return self.reciprocal_bits + 2

    @property
    def kernel_bits(self) -> int:
        return self.kernel_fraction + 1

    @property
    def accumulator_fraction(self) -> int:
        return self.kernel_fraction + self.step_fraction

    @property
    def weight_shift(self) -> int:
        """The low bits of a weight's accumulator, which predictions do not see."""
        return self.accumulator_fraction - self.weight_fraction

    @property
    def accumulator_bits(self) -> int:
        """Enough for one more update to the largest weight, so that an overflow is always seen."""
        return max(self.weight_bits + self.weight_shift, self.step_bits + self.kernel_fraction) + 1

    @property
    def history_bits(self) -> int:
        """The width of a kernel value in the correction terms' history."""
        return self.kernel_bits if self.exact_terms else (len(self.coarse_levels) - 1).bit_length()

    @property
    def level_fraction(self) -> int:
        return self.kernel_fraction if self.exact_terms else self.coarse_fraction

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
        """Kernel codes as the gateware holds them: unless terms are exact, with the coarse index above."""
        return kernels if self.exact_terms else kernels | self.coarse_index(kernels) << self.kernel_bits

    def input_format(self, gamma: float, scale: float) -> tuple[float, int, int]:
        """For features that are samples times `scale`: codes per unit, `input_exponent` and `gamma`."""
        gain = math.sqrt(gamma * math.log2(math.e)) * 2**self.feature_fraction
        mantissa, power = math.frexp(gain * scale)
        code = min(round(mantissa * 2**self.GAMMA_BITS), 2**self.GAMMA_BITS - 1)
        return gain, self.GAMMA_BITS - self.GAMMA_SHIFT - power, code

    def parameter_range(self, name: str) -> tuple[float, float]:
        """The values of eta, eps or mu0 that its register can hold."""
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

    def datapath_registers(self) -> list[Register]:
        return filter_registers(self, self._parameter_registers())

    def _parameter_registers(self) -> dict[str, tuple[str, int]]:
        """The meaning and width of each of the filter's own parameters."""
        return {
            "gamma": ("Inputs are multiplied by this over 2 ** 25", self.GAMMA_BITS),
            "eta": ("Step size, times 2 ** 16", self.ETA_FRACTION + 1),
            "eps": ("Regularisation, times 2 ** norm_fraction", self.norm_fraction + 8),
            "mu0": ("A row this near an entry is not admitted", self.distance_bits),
            "clip": ("Largest error that is learned in full", self.error_bits - 1),
        }


def _codes(values: np.ndarray, fraction: int) -> np.ndarray:
    return np.floor(values * 2.0**fraction + 0.5).astype(np.int32)
