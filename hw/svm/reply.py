"""The output packet: 64-bit values, low word first."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import fifo, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.base import OUTPUT_BITS

from ..axi import packet_stream
from .stages import pulse

DEPTH = 32


class Reply(wiring.Component):
    """The pipelines cannot stall, so each value has its place reserved before its work begins."""

    def __init__(self) -> None:
        super().__init__(
            {
                "room": Out(1),
                "reserve": In(pulse({"last": 1})),
                "result": In(pulse({"value": 2 * OUTPUT_BITS})),
                "o": Out(packet_stream(OUTPUT_BITS)),
                "sent": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, o = Module(), self.o
        m.submodules.queue = queue = fifo.SyncFIFO(width=2 * OUTPUT_BITS, depth=DEPTH)
        reserved, high, closed = Signal(range(DEPTH + 1)), Signal(), Signal()
        taken = o.valid & o.ready

        m.d.comb += [
            self.room.eq(~reserved[-1]),
            queue.w_en.eq(self.result.valid),
            queue.w_data.eq(self.result.p.value),
            queue.r_en.eq(o.ready & high),
            o.valid.eq(queue.r_rdy),
            o.p.data.eq(queue.r_data.word_select(high, OUTPUT_BITS)),
            o.p.last.eq(high & closed & (reserved == 1)),
            self.sent.eq(taken & o.p.last),
        ]
        m.d.sync += [high.eq(high ^ taken), reserved.eq(reserved + self.reserve.valid - (taken & high))]
        with m.If(self.reserve.valid):
            m.d.sync += closed.eq(self.reserve.p.last)
        return m
