"""The AXI4-Lite subordinate that serves a register map."""

from collections.abc import Iterable
from typing import Any

from amaranth import Const, Module, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.registers import WORD_BITS, Register, RegisterMap

from .axi import ADDRESS_BITS, AXI_LITE


def register_signature(registers: Iterable[Register]) -> wiring.Signature:
    """The registers as the logic behind them sees them: settings come in and statuses go out."""
    return wiring.Signature(
        {
            r.name: In(Shape(r.width, r.signed), init=r.value)
            if r.access == "setting"
            else Out(Shape(r.width, r.signed))
            for r in registers
            if r.access != "constant"
        }
    )


class RegisterFile(wiring.Component):
    """Answers OKAY at every address, since an error or silence can stop the whole processor.

    Bits and addresses that hold nothing read as zero and ignore writes.
    """

    def __init__(self, registers: RegisterMap) -> None:
        self.registers = registers
        super().__init__({"bus": In(AXI_LITE), "regs": In(register_signature(registers))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._serve_writes(m)
        self._serve_reads(m)
        return m

    def _words(self, register: Register) -> list[tuple[int, Value]]:
        """Each word of a register, with its word address."""
        if register.access == "constant":
            value = Const(register.value % 2**register.width, register.width)
        else:
            value = getattr(self.regs, register.name)
        first = self.registers.offsets[register.name] // 4
        return [(first + n, value[WORD_BITS * n : WORD_BITS * (n + 1)]) for n in range(register.words)]

    def _serve_writes(self, m: Module) -> None:
        bus = self.bus
        has_address, has_data = Signal(), Signal()
        address = Signal(ADDRESS_BITS - 2, name="write_address", reset_less=True)
        word, strobes = Signal(WORD_BITS, reset_less=True), Signal(4, reset_less=True)

        m.d.comb += [bus.awready.eq(~has_address), bus.wready.eq(~has_data)]
        with m.If(~has_address):
            m.d.sync += [has_address.eq(bus.awvalid), address.eq(bus.awaddr[2:])]
        with m.If(~has_data):
            m.d.sync += [has_data.eq(bus.wvalid), word.eq(bus.wdata), strobes.eq(bus.wstrb)]

        with m.If(bus.bvalid):
            m.d.sync += bus.bvalid.eq(~bus.bready)
        with m.Elif(has_address & has_data):
            m.d.sync += [bus.bvalid.eq(1), has_address.eq(0), has_data.eq(0)]
            settings = (r for r in self.registers if r.access == "setting")
            for at, target in (pair for register in settings for pair in self._words(register)):
                for low in range(0, len(target), 8):
                    with m.If((address == at) & strobes[low // 8]):
                        m.d.sync += target[low : low + 8].eq(word[low : low + 8])

    def _serve_reads(self, m: Module) -> None:
        bus = self.bus
        asked = Signal()
        address = Signal(ADDRESS_BITS - 2, name="read_address", reset_less=True)
        word = Signal(WORD_BITS, name="read_word", reset_less=True)

        m.d.comb += [bus.arready.eq(~asked), bus.rdata.eq(word)]
        with m.If(~asked):
            m.d.sync += [asked.eq(bus.arvalid), address.eq(bus.araddr[2:])]
        with m.Elif(~bus.rvalid):
            m.d.sync += bus.rvalid.eq(1)
            with m.Switch(address):
                for at, value in (pair for register in self.registers for pair in self._words(register)):
                    with m.Case(at):
                        m.d.sync += word.eq(value)
                with m.Default():
                    m.d.sync += word.eq(0)
        with m.Elif(bus.rready):
            m.d.sync += [bus.rvalid.eq(0), asked.eq(0)]
