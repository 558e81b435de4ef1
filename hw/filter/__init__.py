"""The kernel adaptive filter's datapath."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_paper import PaperCore

from ..pipeline import Pipeline
from ..shell import datapath_signature
from .intake import intake
from .learner import learner
from .packets import PacketReader
from .paper import paper_learner
from .queue import SLACK, Queue
from .reply import reply


class Datapath(wiring.Component):
    """Packets become tokens, which wait in a queue, pass through the learner and end in the reply.

    Nothing between two buffers can stall. Each buffer instead stops its source while it is half full.
    """

    def __init__(self, core: FilterCore) -> None:
        self.core = core
        super().__init__(datapath_signature(core))

    def elaborate(self, platform: Any) -> Module:
        p = Pipeline()
        m, core, regs = p.m, self.core, self.regs
        m.submodules.reader = reader = PacketReader(core)
        m.submodules.queue = queue = Queue(core, regs)
        header = reader.header

        wiring.connect(m, wiring.flipped(self.i), reader.i)
        token = intake(p, core, regs, reader)
        assert token.time < SLACK // 2  # the other half is for a replay
        results = (
            paper_learner(p, core, regs, queue)
            if isinstance(core, PaperCore)
            else learner(p, core, regs, queue)
        )
        room = reply(p, regs, results, header.commands, self.o)
        m.d.comb += [queue.i.eq(token.value), queue.go.eq(room), reader.room.eq(queue.room)]
        m.d.sync += [
            queue.learning.eq(~header.frozen & ~header.commands),
            reader.finished.eq(self.o.valid & self.o.ready & self.o.p.last),
            self.busy.eq(reader.busy),
        ]
        return p.finish()
