"""The ring in which tokens wait, and from which they are replayed after an admission."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.filter_base import FilterBase
from pynq_kaf.cores.filter_stream import Op

from ..pipeline import Pipeline, Timed
from .registers import Registers
from .tokens import RING_BITS, Ops, slot_bits, token_layout

SLACK = 1 << RING_BITS - 1  # tokens that the ring can still take, or take back, once it has no `room`
WRITE_LAG = 3  # stages from the reading of pending kernel values to their writing, at most


def replay_layout(core: FilterBase) -> data.StructLayout:
    """Asks for the row at `index` to become the centre of `entry`, and then to be issued again."""
    entry = token_layout(core)["entry"].shape
    return data.StructLayout({"valid": 1, "replacing": 1, "entry": entry, "index": RING_BITS})


class Queue(wiring.Component):
    """Issues a token a clock while it may `go`. After a reset it first wipes every entry.

    While learning, a feedback loop is given no more tokens at a time than its delay, so that a delay which
    is shorter than the loop changes only the rate.
    """

    latency = 5

    def __init__(self, core: FilterBase, regs: Registers) -> None:
        self.core, self._regs = core, regs
        super().__init__(
            {
                "i": In(token_layout(core)),
                "room": Out(1),
                "go": In(1),
                "learning": In(1),
                "replay": In(replay_layout(core)),
                "o": Out(token_layout(core)),
                "index": Out(RING_BITS),
                "fresh": Out(1),  # the row is the one that was just admitted
            }
        )

    def elaborate(self, platform: Any) -> Module:
        p = Pipeline()
        m, regs, replay = p.m, self._regs, self.replay
        ring = Memory(shape=self.i.shape(), depth=1 << RING_BITS, init=[], attrs={"no_rw_check": 1})
        m.submodules.ring = ring
        write, read = ring.write_port(), ring.read_port()
        m.d.comb += [write.en.eq(self.i.op != Op.IDLE), write.data.eq(self.i)]
        m.d.sync += write.addr.eq(write.addr + write.en)

        slots = 1 << slot_bits(self.core)
        own, issue, fresh = Signal(Op, init=Op.WIPE_ALL), Signal(), Signal(2)
        delay = p.register(regs.token_delay, "delay")
        age = Signal(range(slots + WRITE_LAG + 1), init=1)
        last_age = Signal.like(age, init=slots + WRITE_LAG)
        entry = Signal.like(replay.entry)
        allowed = ~self.learning | (
            _within(p, issue, self.core.full_rate_dictionary_delay, regs.dictionary_delay)
            & _within(p, issue, self.core.full_rate_delay, delay)
        )
        # A token is `waiting` from the clock after it is written, and not while the queue makes its own.
        waiting, level = Signal(), (write.addr - read.addr)[:RING_BITS]
        m.d.comb += issue.eq(waiting & self.go & allowed)
        stocked = (own == Op.IDLE) & (level[1:].any() | level[0] & ~issue)
        m.d.sync += [waiting.eq(~replay.valid & (stocked | (own == Op.CENTRE))), self.room.eq(~level[-1])]

        m.d.sync += age.eq(age + 1)
        with m.If(replay.valid):
            m.d.sync += [
                own.eq(Mux(replay.replacing, Op.WIPE, Op.CENTRE)),
                age.eq(1),
                last_age.eq(delay + WRITE_LAG),
                entry.eq(replay.entry),
                read.addr.eq(replay.index),
            ]
        with m.Elif(issue):
            m.d.sync += [read.addr.eq(read.addr + 1), fresh.eq(fresh[1])]
        with m.Elif(own == Op.CENTRE):
            m.d.sync += [own.eq(Op.IDLE), fresh.eq(Cat(1, regs.two_outputs))]
        with m.Elif((own != Op.IDLE) & (age == last_age)):
            m.d.sync += own.eq(Mux(own == Op.WIPE, Op.CENTRE, Op.IDLE))

        # The ring's word takes two stages to arrive. An issued token is marked by any op until then.
        ops = Ops(p, Mux(issue, Op.LEARN, own), flush=replay.valid)
        stored = data.View(self.o.shape(), p.register(read.data, "stored"))
        m.d.sync += [
            self.o.eq(stored),
            self.index.eq(p.at(Timed(read.addr), 2)),
            self.fresh.eq(p.at(Timed(fresh[0]), 2)),
        ]
        with m.If(~ops.when(2, Op.LEARN)):
            m.d.sync += [
                self.o.op.eq(ops.at(2)),
                self.o.entry.eq(entry),
                self.o.age.eq(p.at(Timed(age), 2)),
                self.o.data.eq(Mux(ops.when(2, Op.CENTRE), regs.dictionary_delay, 0)),
            ]
        with m.If(replay.valid):
            m.d.sync += self.o.op.eq(Op.IDLE)
        return p.finish()


def _within(p: Pipeline, issue: Value, clocks: int, rows: Value) -> Value:
    """Whether fewer than `rows` tokens were issued in the last `clocks - 1` clocks."""
    if clocks == 1:
        return Const(1)
    m, recent, count = p.m, Signal(clocks - 1), Signal(range(clocks))
    m.d.sync += recent.eq(Cat(issue, recent))
    below, leaving = Signal(), recent[-1]
    m.d.sync += below.eq(count < rows)
    with m.If(issue & ~leaving):
        m.d.sync += [count.eq(count + 1), below.eq(count < p.register(rows - 1))]
    with m.Elif(leaving & ~issue):
        m.d.sync += [count.eq(count - 1), below.eq(count <= rows)]
    return below
