"""Makes the reply to a packet from the tokens that leave the pipeline."""

from typing import Any, NamedTuple

from amaranth import Cat, Mux, Signal
from amaranth.lib.fifo import SyncFIFOBuffered

from pynq_kaf.cores.filter_stream import SKIPPED, TRAILER, Halt, Op

from ..pipeline import Pipeline, Timed
from .floats import to_float
from .registers import Registers
from .tokens import ROWS, Ops

SLACK = 128  # words that the buffer can still take once it has no room
BUFFER_LATENCY = 4


class Results(NamedTuple):
    """What a learner gives for each token."""

    ops: Ops
    prediction: Timed
    overflow: Timed
    data: Timed  # the token's own
    word: Timed  # the answer to a `READ`


def reply(p: Pipeline, regs: Registers, results: Results, header: Any, o: Any) -> Timed:
    """Drive the stream `o`, and return whether more tokens may be issued, in the stage that makes a word.

    After a halt only trailers go out, until a packet of commands arrives. Frozen rows never halt.
    """
    m, ops = p.m, results.ops
    number = to_float(p, results.prediction, regs.target_exponent)
    now = max(number.time, results.word.time, results.overflow.time + 1)
    assert now + 8 < SLACK
    skip = ops.timed(now - 1, Op.SKIP)
    reason = p.step(
        lambda skipped, given, overflow: Mux(skipped, given, Mux(overflow, Halt.OVERFLOW, Halt.NONE)),
        skip,
        results.data.map(lambda v: v[: TRAILER["halt"]]),
        results.overflow,
    )

    m.submodules.buffer = buffer = SyncFIFOBuffered(width=33, depth=2 * SLACK + 1)
    done, word, last = Signal(TRAILER["done"]), Signal(32, reset_less=True), Signal()
    m.d.sync += [buffer.w_en.eq(0), last.eq(0), word.eq(p.at(number, now))]
    with m.If(ops.when(now, Op.END)):
        trailer = Cat(done, regs.halt)
        m.d.sync += [buffer.w_en.eq(1), last.eq(1), word.eq(trailer), done.eq(0)]
    with m.If(ops.when(now, Op.READ)):
        m.d.sync += [buffer.w_en.eq(1), word.eq(p.at(results.word, now))]
    row, failed, skipped = ops.when(now, *ROWS), reason.value != Halt.NONE, Signal()
    m.d.sync += [skipped.eq(0), regs.skipped.eq(regs.skipped + skipped)]
    nothing = ops.when(now, Op.SKIP, Op.GAP) | row & failed
    with m.If(nothing):
        m.d.sync += word.eq(SKIPPED | reason.value)
    with m.If(header.commands):
        m.d.sync += regs.halt.eq(Halt.NONE)
    with m.Elif(row & (regs.halt == Halt.NONE)):
        with m.If(failed & ~header.frozen):
            m.d.sync += regs.halt.eq(reason.value)
        with m.Else():
            m.d.sync += [buffer.w_en.eq(1), done.eq(done + 1), skipped.eq(nothing)]

    # A block RAM's output comes too late in the clock for anything but a register.
    m.d.comb += [buffer.w_data.eq(Cat(word, last)), buffer.r_en.eq(o.ready | ~o.valid)]
    with m.If(buffer.r_en):
        m.d.sync += [o.p.eq(buffer.r_data), o.valid.eq(buffer.r_rdy)]
    return Timed(p.register(buffer.level < SLACK, "room"), now)
