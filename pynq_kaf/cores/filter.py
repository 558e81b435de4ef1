"""The filter core's sizes, number formats, tables and registers."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .base import Core
from .registers import Register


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
    correction_terms: int = 15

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
    term_bits: int = 6
    term_fraction: int = 5

    GAMMA_BITS: ClassVar[int] = 17  # the `gamma` register is a mantissa with its top bit set
    GAMMA_SHIFT: ClassVar[int] = 25
    ETA_FRACTION: ClassVar[int] = 16

    @property
    def full_rate_delay(self) -> int:
        """The smallest weight delay at which the core takes one sample per clock."""
        return 16

    @property
    def difference_integer(self) -> int:
        """Feature differences saturate at 2 ** this, where the kernel has already rounded to zero."""
        return -(-(self.kernel_fraction + 1).bit_length() // 2)

    @property
    def distance_bits(self) -> int:
        return 2 * self.difference_integer + self.distance_fraction

    @property
    def reciprocal_fraction(self) -> int:
        return self.reciprocal_bits + 2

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

    def datapath_registers(self) -> list[Register]:
        return []


def _codes(values: np.ndarray, fraction: int) -> np.ndarray:
    return np.floor(values * 2.0**fraction + 0.5).astype(np.int32)
