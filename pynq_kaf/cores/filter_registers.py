"""The filter core's own registers."""

from dataclasses import fields
from typing import TYPE_CHECKING

from .filter_stream import HEADER
from .registers import Register

if TYPE_CHECKING:
    from .filter import FilterCore


def filter_registers(core: "FilterCore", parameters: dict[str, tuple[str, int]]) -> list[Register]:
    """`parameters` gives the meaning and width of the settings that differ between the two datapaths."""
    sizes = ["entries", "features", "max_delay", "full_rate_delay", "correction_terms"]
    formats = [field.name for field in fields(core) if field.name.endswith(("_bits", "_fraction"))]
    delay_bits = core.max_delay.bit_length()
    size_bits = core.entries.bit_length()

    def setting(name: str, meaning: str, width: int, value: int = 0, signed: bool = False) -> Register:
        return Register(name, "setting", meaning, width, value, signed)

    return [
        *(
            Register(name, "constant", "As in the description", 16, getattr(core, name), signed=True)
            for name in [*sizes, *formats]
        ),
        setting("active_features", "Features in use", core.features.bit_length(), core.features),
        setting("max_size", "Entries that the dictionary may take", size_bits, core.entries),
        setting("dictionary_delay", "Rows until a new entry is seen", delay_bits, 1),
        setting("weight_delay", "Rows until an update is applied", delay_bits, 1),
        setting("guard", "Fewest rows from one admission to the next", delay_bits, 1),
        setting("terms", "Bit i - 1 enables the term for i rows back", max(1, core.correction_terms)),
        setting("replace", "Replace stale entries of a full dictionary", 1),
        setting("difference_inputs", "Taps hold differences of samples", 1),
        setting("difference_target", "Learn the target less the newest sample", 1),
        setting("skip_gaps", "Predict NaN for a row that is not finite", 1),
        setting("saturate_inputs", "Clip an input that is out of range", 1),
        setting("saturate_targets", "Clip a target that is out of range", 1),
        setting("input_exponent", "Inputs count in units of 2 ** this", 8, signed=True),
        setting("input_offset", "Subtracted from inputs", core.raw_bits, signed=True),
        setting("target_exponent", "Targets count in units of 2 ** this", 8, signed=True),
        setting("target_offset", "Subtracted from targets", core.raw_bits, signed=True),
        *(setting(name, *described) for name, described in parameters.items()),
        Register("size", "status", "Entries in the dictionary", size_bits),
        Register("replacements", "status", "Entries replaced"),
        Register("skipped", "status", "Rows skipped"),
        Register("halt", "status", "Why the core halted, or 0", 3),
        Register("halt_index", "status", "The row of its packet at which it halted", HEADER["rows"]),
    ]
