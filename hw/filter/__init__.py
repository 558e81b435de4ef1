"""The kernel adaptive filter's datapath."""

from amaranth.lib import wiring

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_paper import PaperCore
from pynq_kaf.cores.filter_stream import Op

from ..axi import SkidBuffer
from ..pipeline import Block, Timed
from ..shell import datapath_signature
from . import reply
from .intake import Intake
from .learner import learner
from .packets import PacketReader
from .paper import paper_learner
from .phase import TURN_LEAD, PhaseLoop, turned
from .queue import SLACK, Queue
from .registers import Registers
from .scaling import Checked
from .tokens import shift_flag


class Datapath(Block):
    """Packets become tokens, which wait in a queue, pass through the learner and end in the reply.

    Nothing between two buffers can stall. Each buffer instead stops its source while it is half full.
    `latency` is that of a row which never waits.
    """

    def __init__(self, core: FilterCore | PaperCore) -> None:
        super().__init__(dict(datapath_signature(core).members))
        p, m, regs = self.p, self.p.m, Registers(self.regs)
        m.submodules.reader = reader = PacketReader(core, regs)
        m.submodules.queue = queue = Queue(core, regs)
        header = reader.header
        wiring.connect(m, wiring.flipped(self.i), reader.i)

        if isinstance(core, PaperCore):
            token = Intake(p, core, regs, reader, lambda lanes, shift: lanes).token
            results = paper_learner(p, core, regs, queue)
            m.d.comb += reader.room.eq(queue.room)
        else:
            m.submodules.phase_loop = loop = PhaseLoop(core, regs)

            def turn(lanes: list[Checked], shift: Timed) -> list[Checked]:
                time = lanes[0].value.time - TURN_LEAD
                p.drive(time - 1, loop, advance=shift_flag(shift, "last"))
                return turned(p, regs, lanes, Timed(loop.phase, time))

            token = Intake(p, core, regs, reader, turn).token
            results = learner(p, core, regs, queue, header.decide, loop)
            m.d.comb += [
                loop.starts.eq(reader.starts),
                loop.lead.eq(header.lead),
                loop.enters.eq(reader.shift.last & (reader.op != Op.IDLE)),
                reader.room.eq(queue.room & loop.room),
            ]
        assert token.time + reader.latency + 3 < SLACK * 3 // 4  # the rest is for a replay

        room = reply.reply(p, regs, results, header, self.o)
        self.latency = reader.latency + token.time + queue.latency + room.time + reply.BUFFER_LATENCY
        m.d.comb += [queue.i.eq(token.value), queue.go.eq(room.value)]
        m.d.comb += regs.stream_latency.eq(self.latency + 2 * SkidBuffer.latency)
        m.d.sync += [
            queue.learning.eq(~header.frozen & ~header.commands),
            reader.finished.eq(self.o.valid & self.o.ready & self.o.p.last),
            self.busy.eq(reader.busy),
        ]
