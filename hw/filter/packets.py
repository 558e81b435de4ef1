"""Takes packets apart."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_stream import COMMAND, HEADER, Op

from ..axi import packet_stream
from ..pipeline import Pipeline, choose
from .tokens import slot_bits


class PacketReader(wiring.Component):
    """Gives one item a clock while there is `room`: a sample `x` with a target `y`, or a command.

    `shift` marks an item for the taps, and `op` one that completes a row. The next packet waits until
    this one's reply has `finished`, so `header` holds for every token in the core.
    """

    def __init__(self, core: FilterCore) -> None:
        self.core = core
        super().__init__(
            {
                "i": In(packet_stream(core.input_bits)),
                "room": In(1),
                "finished": In(1),
                "busy": Out(1),
                "header": Out(data.StructLayout(HEADER)),
                "op": Out(Op),
                "shift": Out(1),
                "x": Out(32),
                "y": Out(32),
                "command": Out(data.StructLayout(COMMAND)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        p = Pipeline()
        m, i, header = p.m, self.i, self.header
        arriving = data.View(header.shape(), i.p.data[: header.shape().size])
        size, place = Signal(3), Signal(2)  # of an item in its beat, in 16-bit units
        # Both counters run out at -1, which takes one bit to see.
        rows_left, items_left = (Signal(signed(HEADER[name] + 1)) for name in ("rows", "lead"))
        taken, ended, ends_beat = Signal(), Signal(), Signal()
        item = p.register(choose(place, *(i.p.data >> 16 * n for n in range(4))), "item")

        m.d.sync += [taken.eq(0), ended.eq(0)]
        with m.FSM() as fsm:
            with m.State("header"):
                m.d.comb += i.ready.eq(1)
                with m.If(i.valid):
                    whole_beat = arriving.commands | arriving.pairs & ~arriving.int16
                    m.d.sync += [
                        header.eq(arriving),
                        size.eq(Mux(whole_beat, 4, Mux(arriving.int16 & ~arriving.pairs, 1, 2))),
                        ends_beat.eq(whole_beat),
                        rows_left.eq(arriving.rows - 1),
                        items_left.eq(arriving.lead - 1),
                    ]
                    m.next = "body"
                    with m.If(i.p.last):
                        m.next = "end"
            with m.State("body"):
                m.d.comb += i.ready.eq(self.room & ends_beat)
                with m.If(i.valid & self.room):
                    m.d.sync += [place.eq(place + size), taken.eq(1)]
                    m.d.sync += ends_beat.eq(size[2] | Mux(size[1], ~place[1], place == 2))
                with m.If(i.valid & i.ready & i.p.last):
                    m.next = "end"
            with m.State("end"):
                m.d.sync += ended.eq(1)
                m.next = "reply"
            with m.State("reply"):
                with m.If(self.finished):
                    m.next = "header"
        m.d.comb += self.busy.eq(~fsm.ongoing("header"))

        command = data.View(self.command.shape(), item)
        m.d.sync += [self.op.eq(Op.IDLE), self.shift.eq(0), self.command.eq(command)]
        with m.If(ended):
            m.d.sync += self.op.eq(Op.END)
        with m.Elif(taken & header.commands):
            with m.If(command.op[:4] >= Op.FEATURE):
                m.d.sync += self.op.eq(command.op)
        with m.Elif(taken):
            m.d.sync += [self.shift.eq(1), items_left.eq(items_left - 1)]
            with m.If(items_left[-1] & ~rows_left[-1]):
                m.d.sync += [
                    self.op.eq(Mux(header.frozen, Op.PREDICT, Op.LEARN)),
                    items_left.eq(header.gap - 1),
                    rows_left.eq(rows_left - 1),
                ]

        m.submodules.line = line = Memory(shape=32, depth=1 << slot_bits(self.core), init=[])
        write, read = line.write_port(), line.read_port(domain="comb")
        m.d.comb += [write.en.eq(taken), write.data.eq(item)]
        m.d.sync += [write.addr.eq(write.addr + taken), read.addr.eq(write.addr + taken - header.horizon)]
        m.d.sync += [
            self.x.eq(Mux(p.register(header.horizon != 0), read.data, item)),
            self.y.eq(Mux(header.pairs, Mux(header.int16, item[16:], item[32:]), item)),
        ]
        return p.finish()
