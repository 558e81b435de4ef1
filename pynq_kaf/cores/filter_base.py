"""What the filter's two datapaths have in common: sizes, number formats, registers and streams."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..checks import whole
from .base import Core
from .filter_registers import filter_registers
from .registers import Register

SIZE_LIMITS = {"entries": (1, 1024), "features": (1, 64), "max_delay": (1, 128)}


@dataclass(frozen=True, kw_only=True)
class FilterBase(Core):
    """A `*_bits` field is a word's whole width, and a `*_fraction` its bits below the point.

    Targets, predictions and errors are integers, and the fractions of steps and weights count down from
    that unit.
    """

    kind: ClassVar[str] = "filter"
    identity: ClassVar[int] = int.from_bytes(b"KAFF", "big")
    version: ClassVar[int] = 2
    input_bits: ClassVar[int] = 64

    outputs: ClassVar[int]
    scales_inputs: ClassVar[bool]  # by `gamma`, once for all entries
    can_replace: ClassVar[bool]  # and clip the error
    max_channels: ClassVar[int] = 64
    max_row: ClassVar[int] = 128  # positions
    GAMMA_BITS: ClassVar[int] = 17  # the `gamma` register is a mantissa with its top bit set
    GAMMA_SHIFT: ClassVar[int] = 25
    ETA_FRACTION: ClassVar[int] = 16

    datapath: str = field(init=False, repr=False)  # names the class in a model file
    entries: int = 60
    features: int = 8
    linear_taps: int = 0
    max_delay: int = 32
    correction_terms: int = 0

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

    if TYPE_CHECKING:  # each datapath computes its tables once

        @property
        def kernel_table(self) -> np.ndarray: ...

        @property
        def reciprocal_table(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def full_rate_dictionary_delay(self) -> int:
        """The smallest dictionary delay at which the core takes a row a clock."""

    @property
    @abstractmethod
    def full_rate_delay(self) -> int:
        """The length of the weights' loop in clocks."""

    @property
    @abstractmethod
    def difference_integer(self) -> int:
        """Feature differences saturate at 2 ** this, where the kernel is zero."""

    @property
    @abstractmethod
    def accumulator_fraction(self) -> int:
        """Of an entry's weight. A linear weight has `tap_extra` more."""

    @property
    @abstractmethod
    def accumulator_bits(self) -> int:
        """Enough for one more update to the largest weight, so that an overflow is always seen."""

    @abstractmethod
    def input_format(self, gamma: float, scale: float) -> tuple[float, int, int]:
        """For features that are samples times `scale`: codes per unit, `input_exponent` and `gamma`."""

    @abstractmethod
    def parameter_range(self, name: str) -> tuple[float, float]:
        """The values of eta, eps or mu0 that its register can hold."""

    @abstractmethod
    def parameter_code(self, name: str, value: float) -> int:
        """What the register of eta, eps or mu0 holds for that value."""

    @abstractmethod
    def own_registers(self) -> list[Register]:
        """The settings that differ between the datapaths."""

    def datapath_registers(self) -> list[Register]:
        return filter_registers(self)

    @property
    def slots(self) -> int:
        """Entries fill them from the first, and the bias and then the linear taps from the last."""
        return self.entries

    def room(self, linear_taps: int, bias: bool) -> int:
        """The most entries that fit beside a linear part. Taps keep the bias's slot even if it is unused."""
        return min(self.entries, self.slots - linear_taps - bool(linear_taps or bias))

    def delay_for(self, outputs: int) -> int:
        """The smallest weight delay, in rows, at which the core takes an output a clock."""
        return -(-self.full_rate_delay // outputs)

    def max_delay_for(self, outputs: int) -> int:
        """The longest weight delay, in rows."""
        return self.max_delay // outputs

    def terms_for(self, outputs: int) -> int:
        """The most rows back that have a correction term."""
        return self.correction_terms // outputs

    @property
    def difference_bits(self) -> int:
        return 1 + self.difference_integer + self.feature_fraction

    @property
    def kernel_bits(self) -> int:
        return self.kernel_fraction + 1

    @property
    def tap_extra(self) -> int:
        """The bits that a linear tap has below a kernel value's last."""
        return 3 if self.linear_taps else 0

    @property
    def tap_fraction(self) -> int:
        return self.kernel_fraction + self.tap_extra

    @property
    def tap_bits(self) -> int:
        """A tap runs from -8 to 8."""
        return self.tap_fraction + 4

    @property
    def saturated_target_bits(self) -> int:
        """Where `saturate_targets` clips a target: so far out that its clipped error is still right."""
        return self.error_bits + 1 if self.can_replace else self.target_bits

    def history_codes(self, kernels: np.ndarray) -> np.ndarray:
        """The data of the `KERNEL` commands for these kernel codes."""
        return kernels << self.tap_extra

    def _check_limits(self, limits: dict[str, tuple[int, int]], reason: str = "") -> None:
        for name, (low, high) in limits.items():
            object.__setattr__(self, name, whole(name + reason, getattr(self, name), low, high))

    def _check_flags(self, *names: str) -> None:
        for name in names:
            if not isinstance(value := getattr(self, name), bool):
                raise ValueError(f"{name} is {value!r}; it must be True or False")
