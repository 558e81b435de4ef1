"""What every core description has in common."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

from .registers import Register, RegisterMap

OUTPUT_BITS = 32


@dataclass(frozen=True, kw_only=True)
class Core(ABC):
    """The parameters of one core. The same object feeds the generator, the emulator and the driver."""

    kind: ClassVar[str]  # "filter" or "svm": names the overlay, the top module and the folder in hw/
    identity: ClassVar[int]  # four ASCII letters
    version: ClassVar[int]  # of the registers and the stream layout
    input_bits: ClassVar[int]  # width of the input stream

    board: str = "pynq-z1"

    @abstractmethod
    def datapath_registers(self) -> list[Register]:
        """The registers that follow the shell's own."""

    @property
    def top_module(self) -> str:
        return f"kaf_{self.kind}"

    @property
    def gateware(self) -> str:
        """The name of the Python module whose `Datapath` builds this core."""
        return f"pynq_kaf.hw.{self.kind}"

    @property
    def parameters(self) -> dict[str, Any]:
        """The fields that shape the gateware, which is the same on every board."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init and f.name != "board"}

    @property
    def description(self) -> str:
        """The call that makes this core, on any board."""
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.parameters.items())})"

    @cached_property
    def fingerprint(self) -> int:
        """Leaves out what is at its default, so that adding a field does not orphan a bitstream."""
        defaults = {field.name: field.default for field in fields(self)}
        changed = sorted(item for item in self.parameters.items() if item[1] != defaults[item[0]])
        return zlib.crc32(repr((type(self).__name__, changed)).encode())

    @cached_property
    def registers(self) -> RegisterMap:
        shell = [
            Register("identity", "constant", "The kind of core, as four letters", value=self.identity),
            Register("version", "constant", "Version of the registers and streams", value=self.version),
            Register("fingerprint", "constant", "CRC-32 of the core's parameters", value=self.fingerprint),
            Register("reset", "setting", "1 holds the datapath in reset and clears the counters", width=1),
            Register("cycles", "status", "Clock cycles for which the datapath was busy", width=48),
            Register("beats_in", "status", "Beats taken from the input stream"),
            Register("beats_out", "status", "Beats given to the output stream"),
        ]
        return RegisterMap([*shell, *self.datapath_registers()])
