"""Which kernel rows the cache holds, and where the next value goes."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import SvmCore

from .stages import Stages


def sweep_words(pipe: Stages, core: SvmCore, rows: Signal) -> Any:
    """The words that one kernel row takes in each lane."""
    return pipe.register((rows + core.lanes - 1).shift_right(core.lanes.bit_length() - 1))


class Directory(wiring.Component):
    """The diagonal is at address 0, and rows take the slots after it in turn.

    A row's slot counts only if that slot names the row in return. So neither `clear` nor an eviction has
    to erase anything. Each of the two `lookups` answers two cycles after its row changes.
    """

    def __init__(self, core: SvmCore, regs: Any) -> None:
        self.core, self.regs = core, regs
        row, address = range(core.sample_words), range(core.bank_words)
        lookup = wiring.Signature({"row": Out(row), "hit": In(1), "base": In(address)})
        super().__init__(
            {
                "lookups": In(lookup).array(2),
                "clear": In(1),
                "has_diagonal": Out(1),
                "open": In(1),  # the values that follow are those of `row`, or the diagonal
                "row": In(row),
                "diagonal": In(1),
                "singly": In(1),  # values come one at a time, rather than one from each pipeline
                "advance": In(1),  # they go to `address` in the lanes that `lanes` marks
                "address": Out(address),
                "lanes": Out(core.lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        pipe, core = Stages(), self.core
        m = pipe.m
        slots, words = core.matrix_capacity, sweep_words(pipe, core, self.regs.rows)
        entry = data.StructLayout({"row": self.row.shape(), "base": self.address.shape()})
        m.submodules.slot_of = slot_of = memory.Memory(shape=range(slots), depth=core.sample_words, init=[])
        m.submodules.entries = entries = memory.Memory(
            shape=entry, depth=slots, init=[], attrs={"ram_style": "distributed"}
        )
        slot, base, used = Signal(range(slots)), Signal.like(self.address), Signal(range(slots + 1))

        for lookup in self.lookups:
            first, second = slot_of.read_port(), entries.read_port(domain="comb")
            found = entry(pipe.register(second.data.as_value()))
            m.d.comb += [
                first.addr.eq(lookup.row),
                second.addr.eq(first.data),
                lookup.hit.eq(pipe.register(first.data < used) & (found.row == lookup.row)),
                lookup.base.eq(found.base),
            ]

        allocate = self.open & ~self.diagonal
        name, describe = slot_of.write_port(), entries.write_port()
        m.d.comb += [name.en.eq(allocate), name.addr.eq(self.row), name.data.eq(slot)]
        m.d.comb += [describe.en.eq(allocate), describe.addr.eq(slot)]
        m.d.comb += [describe.data.row.eq(self.row), describe.data.base.eq(base)]

        wraps = (slot == slots - 1) | (base > pipe.register(core.bank_words - 2 * words))
        with m.If(self.clear):
            m.d.sync += [slot.eq(0), base.eq(words), used.eq(0), self.has_diagonal.eq(0)]
        with m.Elif(allocate):
            m.d.sync += [slot.eq(Mux(wraps, 0, slot + 1)), base.eq(Mux(wraps, words, base + words))]
            m.d.sync += used.eq(used + (slot == used))
        with m.Elif(self.open):
            m.d.sync += self.has_diagonal.eq(1)

        with m.If(self.open):
            m.d.sync += self.address.eq(Mux(self.diagonal, 0, base))
            m.d.sync += self.lanes.eq(Mux(self.singly, 1, (1 << core.pipelines) - 1))
        with m.Elif(self.advance):
            m.d.sync += [
                self.address.eq(self.address + self.lanes[-1]),
                self.lanes.eq(Mux(self.singly, *(self.lanes.rotate_left(n) for n in (1, core.pipelines)))),
            ]
        return pipe.finish()
