"""The filter core's own registers."""

from dataclasses import fields
from typing import TYPE_CHECKING

from .filter_phase import PHASE_GAIN_BITS
from .filter_stream import HEADER
from .registers import Register

if TYPE_CHECKING:
    from .filter import FilterCore
    from .filter_base import FilterBase

SHIFT_BITS = 4  # of `kernel_shift` and `linear_shift`
MAX_LEVELS = 8


def setting(name: str, meaning: str, width: int, value: int = 0, signed: bool = False) -> Register:
    return Register(name, "setting", meaning, width, value, signed)


def filter_registers(core: "FilterBase") -> list[Register]:
    sizes = [
        "entries",
        "slots",
        "features",
        "linear_taps",
        "max_delay",
        "full_rate_delay",
        "correction_terms",
    ]
    formats = [field.name for field in fields(core) if field.name.endswith(("_bits", "_fraction"))]
    delay_bits = core.max_delay.bit_length()
    size_bits = core.entries.bit_length()
    return [
        *(
            Register(name, "constant", "As in the description", 16, getattr(core, name), signed=True)
            for name in [*sizes, *formats]
        ),
        setting("streaming", "Take endless records, with no header", 1),
        setting("stream_header", "Stands for the header while streaming", sum(HEADER.values())),
        setting("channels", "Samples in a record", core.max_channels.bit_length(), 1),
        setting("taps", "Records in a row", core.max_row.bit_length(), 1),
        setting(
            "kernel_offset", "The first position of the kernel's window", (core.max_row - 1).bit_length()
        ),
        setting("kernel_mask", "Bit j shows the kernel position j of its window", core.features),
        setting("kernel_differences", "The kernel sees differences of samples", 1),
        setting("max_size", "Entries that the dictionary may take", size_bits, core.entries),
        setting("admit", "Novel rows enter the dictionary", 1, 1),
        setting("dictionary_delay", "Rows until a new entry is seen", delay_bits, 1),
        setting("weight_delay", "Rows until an update is applied", delay_bits, 1),
        setting("guard", "Fewest rows from one admission to the next", delay_bits, 1),
        setting("difference_target", "Learn each target less the newest sample of its channel", 1),
        setting("saturate_inputs", "Clip a feature that is out of range", 1),
        setting("saturate_targets", "Clip a target that is out of range", 1),
        setting("input_exponent", "Inputs count in units of 2 ** this", 8, signed=True),
        setting("input_offset", "Subtracted from even channels", core.raw_bits, signed=True),
        setting("odd_input_offset", "Subtracted from odd channels", core.raw_bits, signed=True),
        setting("target_exponent", "Targets count in units of 2 ** this", 8, signed=True),
        setting("target_offset", "Subtracted from the first target", core.raw_bits, signed=True),
        *core.own_registers(),
        Register("stream_latency", "status", "Clocks from a record to its prediction, while streaming", 8),
        Register("size", "status", "Entries in the dictionary", size_bits),
        Register("replacements", "status", "Entries replaced"),
        Register("skipped", "status", "Predictions that were NaN"),
        Register("saturated", "status", "Rows in which a value was clipped"),
        Register("halt", "status", "Why the core halted, or 0", 3),
    ]


def mixed_registers(core: "FilterCore") -> list[Register]:
    """The settings of what the paper's datapath lacks."""
    return [
        setting("terms", "Bit i - 1 enables the term for i rows back", max(1, core.correction_terms)),
        setting("replace", "Replace stale entries of a full dictionary", 1),
        setting("constant_gain", "The gain's code is eta", 1),
        setting("kernel_shift", "Low bits that a feature drops first", SHIFT_BITS),
        setting("active_taps", "Linear taps in use", core.linear_taps.bit_length()),
        setting("bias", "The last slot holds 0.5", 1),
        setting("linear_differences", "Linear taps see differences of samples", 1),
        setting("linear_shift", "Low bits that a linear tap drops first", SHIFT_BITS),
        setting("tap_cut", "High bits that a linear tap must leave unused", 2),
        setting("saturate_taps", "Clip a linear tap that is out of range", 1),
        setting("two_outputs", "A row has two targets", 1),
        setting("second_target_offset", "Subtracted from the second target", core.raw_bits, signed=True),
        setting("levels", "Levels of the slicer", MAX_LEVELS.bit_length()),
        setting("level_shift", "Levels are odd multiples of 2 ** this", (core.target_bits - 2).bit_length()),
        setting("phase_gain", "Of the phase loop, which 0 turns off", PHASE_GAIN_BITS),
    ]
