"""Register maps, declared once for the gateware and the driver."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

WORD_BITS = 32


@dataclass(frozen=True)
class Register:
    """An AXI4-Lite register. One wider than 32 bits takes two words, low word first.

    A "constant" always reads `value`. The host writes a "setting", which starts at `value` and survives
    a soft reset. The gateware drives a "status".
    """

    name: str
    access: Literal["constant", "setting", "status"]
    meaning: str
    width: int = WORD_BITS
    value: int = 0
    signed: bool = False

    @property
    def words(self) -> int:
        return -(-self.width // WORD_BITS)


class RegisterMap:
    """Registers at consecutive byte offsets, in the order given."""

    def __init__(self, registers: Iterable[Register]) -> None:
        self._registers: dict[str, Register] = {}
        self.offsets: dict[str, int] = {}
        self.span = 0
        for register in registers:
            self._registers[register.name] = register
            self.offsets[register.name] = self.span
            self.span += 4 * register.words

    def __getitem__(self, name: str) -> Register:
        return self._registers[name]

    def __iter__(self) -> Iterator[Register]:
        return iter(self._registers.values())
