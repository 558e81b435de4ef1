"""DECIDE: test rows in, decision values out."""

from typing import Any

from amaranth import Cat, Const, Mux, Signal, Value, signed

from pynq_kaf.cores.svm import COEFFICIENT_BITS, KERNEL_BITS, KERNEL_FRACTION, OUT_OF_RANGE

from ..pipeline import overflows
from .arithmetic import multiply
from .blocks import Blocks
from .stages import Stages

PRODUCT_LATENCY = 3


def add_decider(pipe: Stages, blocks: Blocks, beats: Any, reading: Value, active: Value) -> None:
    """Takes rows from `beats` while `reading`. `active` lasts from a cycle before that until the reply ends.

    The two last rows of the sample memory take turns: one fills while the engine works on the other.
    """
    m = pipe.m
    engine, reply, words = blocks.engine, blocks.reply, blocks.regs.row_words
    half, waiting, query = Signal(), Signal(), Signal.like(engine.seek.p)
    bases = [pipe.register(blocks.core.sample_words - count * words) for count in (1, 2)]
    row_ends = beats.valid & beats.ready & engine.row_ends

    with m.If(waiting):
        blocks.send(engine.job, query=query)
        m.d.sync += waiting.eq(~engine.job.ready)
    with m.If(reading):
        m.d.comb += beats.ready.eq(reply.room & (engine.job.ready | ~waiting))
        m.d.comb += engine.beats.valid.eq(beats.valid & beats.ready)
        blocks.send(reply.reserve, row_ends, last=beats.p.last)
        m.d.comb += [engine.seek.valid.eq(row_ends), engine.seek.p.eq(Mux(half, bases[0], bases[1]))]
        with m.If(row_ends):
            m.d.sync += [waiting.eq(1), half.eq(~half), query.eq(Mux(half, bases[1], bases[0]))]
    with m.Elif(active):
        m.d.comb += [engine.seek.valid.eq(1), engine.seek.p.eq(bases[0])]
        m.d.sync += half.eq(0)
    _accumulate(pipe, blocks, active)


def _accumulate(pipe: Stages, blocks: Blocks, active: Value) -> None:
    """The exact sum of coefficient * kernel over each job, rounded once."""
    m = pipe.m
    kernel, variables = blocks.engine.o, blocks.variables
    arrives, index = kernel.valid & active, Signal.like(variables.index)
    with m.If(arrives):
        m.d.comb += variables.index.eq(index)
        m.d.sync += index.eq(Mux(kernel.p.last, 0, index + 1))
    coefficient = pipe.register(variables.variable.position.as_signed())
    product = multiply(pipe, coefficient, pipe.after(kernel.p.value, variables.latency + 1), PRODUCT_LATENCY)

    latency = variables.latency + 1 + PRODUCT_LATENCY
    valid, first = pipe.event(arrives, latency), pipe.after(index == 0, latency)
    total = Signal(signed(COEFFICIENT_BITS + KERNEL_BITS + len(index)), reset_less=True)
    saturated = Signal(reset_less=True)
    start = Cat(Const(1 << KERNEL_FRACTION - 1, KERNEL_FRACTION), blocks.regs.intercept).as_signed()
    flagged = pipe.after(kernel.p.saturated, latency)
    with m.If(valid):
        m.d.sync += [total.eq(product + Mux(first, start, total)), saturated.eq(flagged | saturated & ~first)]

    rounded = total.shift_right(KERNEL_FRACTION)
    value = pipe.register(
        Mux(overflows(rounded, signed(COEFFICIENT_BITS)) | saturated, OUT_OF_RANGE, rounded)
    )
    with m.If(pipe.event(arrives & kernel.p.last, latency + 2)):
        blocks.send(blocks.reply.result, value=value)
