"""Makes the reply to a packet from the tokens that leave the pipeline."""

from typing import Any, NamedTuple

from amaranth import Cat, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFOBuffered

from pynq_kaf.cores.filter_stream import HEADER, SKIPPED, TRAILER, Op
from pynq_kaf.filters.engine import Halt

from ..pipeline import Pipeline, Timed
from .floats import to_float
from .tokens import Ops

SLACK = 128  # words that the buffer can still take once it has no room


class Results(NamedTuple):
    """What a learner gives for each token."""

    ops: Ops
    prediction: Timed
    overflow: Timed
    data: Timed  # the token's own
    word: Timed  # the answer to a `READ`


def reply(p: Pipeline, regs: Any, results: Results, commands: Value, o: Any) -> Value:
    """Drive the stream `o`, and return whether more tokens may be issued.

    After a halt only trailers go out, until a packet of commands arrives.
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
    done, word, last = Signal(HEADER["rows"]), Signal(32, reset_less=True), Signal()
    m.d.sync += [buffer.w_en.eq(0), last.eq(0), word.eq(p.at(number, now))]
    with m.If(ops.when(now, Op.END)):
        trailer = done | regs.halt << TRAILER["done"]
        m.d.sync += [buffer.w_en.eq(1), last.eq(1), word.eq(trailer), done.eq(0)]
    with m.If(ops.when(now, Op.READ)):
        m.d.sync += [buffer.w_en.eq(1), word.eq(p.at(results.word, now))]
    with m.If(ops.when(now, Op.SKIP)):
        m.d.sync += word.eq(SKIPPED)
    with m.If(commands):
        m.d.sync += regs.halt.eq(Halt.NONE)
    with m.Elif(ops.when(now, Op.LEARN, Op.PREDICT, Op.SKIP) & (regs.halt == Halt.NONE)):
        with m.If(reason.value != Halt.NONE):
            m.d.sync += [regs.halt.eq(reason.value), regs.halt_index.eq(done)]
        with m.Else():
            m.d.sync += [buffer.w_en.eq(1), done.eq(done + 1)]
    m.d.sync += regs.skipped.eq(regs.skipped + (buffer.w_en & ops.when(now + 1, Op.SKIP)))

    # A block RAM's output comes too late in the clock for anything but a register.
    m.d.comb += [buffer.w_data.eq(Cat(word, last)), buffer.r_en.eq(o.ready | ~o.valid)]
    with m.If(buffer.r_en):
        m.d.sync += [o.p.eq(buffer.r_data), o.valid.eq(buffer.r_rdy)]
    return p.register(buffer.level < SLACK, "room")
