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

    def words(self, name: str, given: int) -> list[tuple[int, int]]:
        """The offsets and the words that give a setting this value."""
        register, offset, value = self._registers[name], self.offsets[name], int(given)
        low = -(1 << register.width - 1) if register.signed else 0
        if register.access != "setting":
            raise ValueError(f"the register {name!r} is read-only")
        if value != given or not 0 <= value - low < 1 << register.width:
            raise ValueError(f"{given} does not fit the {register.width}-bit register {name!r}")
        return [(offset + 4 * n, value >> WORD_BITS * n & 0xFFFF_FFFF) for n in range(register.words)]

    def __getitem__(self, name: str) -> Register:
        return self._registers[name]

    def __iter__(self) -> Iterator[Register]:
        return iter(self._registers.values())
