"""A filter's settings in a core's codes, and the values of the registers that hold them."""

from dataclasses import dataclass

from ..checks import whole
from .filter_base import FilterBase
from .filter_phase import phase_gain
from .filter_registers import MAX_LEVELS


@dataclass(frozen=True, kw_only=True)
class CoreSettings:
    """For the emulator and the gateware. A field holds the code of its register, if it has one."""

    channels: int = 1
    outputs: int = 1
    taps: int = 1  # records in a row, with the one that differences need
    input_exponent: int = 0
    input_offsets: tuple[int, int] = (0, 0)  # of the even channels and of the odd
    target_exponent: int = 0
    target_offsets: tuple[int, ...] = (0, 0)  # of which the first `outputs` count
    difference_target: bool = False

    linear: bool = False
    linear_differences: bool = False
    linear_shift: int = 0
    tap_cut: int = 0
    bias: bool = False

    positions: tuple[int, ...] = ()  # rising, and within a window of `features`
    kernel_differences: bool = False
    kernel_shift: int = 0
    gamma: int = 0
    mu0: int = 0
    max_size: int = 0
    admit: bool = True
    replace: bool = False

    eta: int = 0
    eps: int = 1
    constant_gain: bool = False
    clip: int = 0
    dictionary_delay: int = 1
    weight_delay: int = 1
    guard: int = 1
    terms: int = 0

    levels: int = 0
    level_shift: int = 0

    saturate_inputs: bool = False  # a feature out of range is clipped, and does not halt
    saturate_taps: bool = False
    saturate_targets: bool = False

    @property
    def linear_taps(self) -> int:
        return self.linear * self.channels * (self.taps - self.linear_differences)

    @property
    def linear_slots(self) -> int:
        return self.linear_taps + self.bias

    @property
    def phase_gain(self) -> int:
        """Zero if there is no phase loop."""
        return phase_gain(self.levels) if self.levels and self.outputs == 2 else 0

    @property
    def window(self) -> list[int]:
        """The place of each of `positions` in the kernel's window."""
        return [position - self.positions[0] for position in self.positions]

    def usable_terms(self, core: FilterBase) -> int:
        """`terms`, less those that are not pending or that the core lacks."""
        return self.terms & (1 << min(self.weight_delay - 1, core.terms_for(self.outputs))) - 1

    def check(self, core: FilterBase) -> None:
        """Refuse what the core cannot do."""
        whole("the number of outputs", self.outputs, 1, core.outputs)
        whole("the number of channels", self.channels, 1, core.max_channels)
        whole("taps", self.taps, 1, core.max_row // self.channels)
        whole("the number of linear taps", self.linear_taps, 0, core.linear_taps)
        whole("max_size", self.max_size, 0, core.room(self.linear_taps, self.bias))
        whole("the weight delay", self.weight_delay, 1, core.max_delay_for(self.outputs))
        whole("the dictionary delay", self.dictionary_delay, 1, core.max_delay)
        whole("the guard", self.guard, 1, core.max_delay)
        whole("levels", self.levels, 0, MAX_LEVELS)
        if self.positions:
            last = self.channels * (self.taps - self.kernel_differences) - 1
            whole("the kernel's last position", self.positions[-1], 0, last)
            whole("the span of the kernel's positions", self.window[-1] + 1, 1, core.features)
        if self.positions and core.scales_inputs:
            whole("gamma's code", self.gamma, 1 << core.GAMMA_BITS - 1, (1 << core.GAMMA_BITS) - 1)
        if self.levels:
            whole("level_shift", self.level_shift, 0, core.target_bits - 1 - (self.levels - 1).bit_length())
            whole("clip, with a slicer,", self.clip, 1 << self.level_shift, (1 << core.error_bits - 1) - 1)
        if not core.linear_taps and (self.bias or self.levels or self.constant_gain or self.kernel_shift):
            raise ValueError("the paper's core has no bias, slicer or constant gain; use a shipped core")
        if self.phase_gain and (self.channels % 2 or self.difference_target):
            raise ValueError("a phase loop needs channels in pairs, and targets that are not differences")
        if self.difference_target and self.channels < self.outputs:
            raise ValueError("targets that are differences need a channel for each output")

    def register_values(self, core: FilterBase) -> dict[str, int]:
        """Every setting of the core but the reset and those for streaming."""
        self.check(core)
        values = vars(self) | {
            "kernel_offset": self.positions[0] if self.positions else 0,
            "kernel_mask": sum(1 << place for place in self.window),
            "input_offset": self.input_offsets[0],
            "odd_input_offset": self.input_offsets[1],
            "target_offset": self.target_offsets[0],
            "second_target_offset": self.target_offsets[-1],
            "two_outputs": self.outputs == 2,
            "active_taps": self.linear_taps,
            "terms": self.usable_terms(core),
            "phase_gain": self.phase_gain,
        }
        return {
            r.name: int(values[r.name]) for r in core.registers if r.access == "setting" and r.name in values
        }
