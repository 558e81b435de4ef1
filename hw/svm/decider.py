"""DECIDE: test rows in, decision values out."""

from typing import Any

from amaranth import Cat, Const, Mux, Signal, Value, signed

from pynq_kaf.cores.svm import COEFFICIENT_BITS, KERNEL_BITS, KERNEL_FRACTION, OUT_OF_RANGE

from ..pipeline import Timed, overflows
from .arithmetic import multiply
from .blocks import Blocks
from .engine import NOTICE
from .stages import Stages

PRODUCT_LATENCY = 3


def add_decider(pipe: Stages, blocks: Blocks, beats: Any, reading: Value, active: Value) -> None:
    """Takes rows from `beats` while `reading`. `active` lasts from a cycle before until the reply ends."""
    m, engine = pipe.m, blocks.engine
    m.d.comb += engine.deciding.eq(active)
    with m.If(reading):
        m.d.comb += beats.ready.eq(blocks.reply.room & engine.room)
        m.d.comb += engine.beats.valid.eq(beats.valid & beats.ready)
        blocks.send(blocks.reply.reserve, engine.beats.valid & engine.row_ends, last=beats.p.last)
    _accumulate(pipe, blocks, active)


def _accumulate(pipe: Stages, blocks: Blocks, active: Value) -> None:
    """The exact sum of coefficient * kernel over the samples, rounded once."""
    m, regs, variables = pipe.m, blocks.regs, blocks.variables
    ahead, kernel, bank_bits = blocks.engine.ahead, blocks.engine.o.p, blocks.core.pipelines.bit_length() - 1
    coming, starts, group = ahead.valid & active, Signal(init=1), Signal.like(regs.first_group)
    with m.If(coming):
        m.d.comb += variables.index.eq(group.shift_left(bank_bits))
        m.d.sync += [group.eq(Mux(ahead.p.last, regs.first_group, group + 1)), starts.eq(ahead.p.last)]
    with m.Elif(starts):
        m.d.sync += group.eq(regs.first_group)

    last_bank, products, flags = pipe.register((regs.rows - 1)[:bank_bits]), [], []
    for bank, position in enumerate(variables.group):
        absent = pipe.register(ahead.p.last & (last_bank < bank))
        coefficient = pipe.register(Mux(absent, 0, position.as_signed()))
        products.append(Timed(multiply(pipe, coefficient, kernel.values[bank], PRODUCT_LATENCY)))
        flags.append(kernel.saturated[bank] & ~pipe.register(absent))
    product = pipe.tree(products)

    latency = NOTICE + PRODUCT_LATENCY + product.time
    valid, first = pipe.event(coming, latency), pipe.after(starts, latency)
    total = Signal(signed(COEFFICIENT_BITS + KERNEL_BITS + len(variables.index)), reset_less=True)
    saturated = Signal(reset_less=True)
    start = Cat(Const(1 << KERNEL_FRACTION - 1, KERNEL_FRACTION), regs.intercept).as_signed()
    flagged = pipe.after(Cat(flags).any(), latency - NOTICE)
    with m.If(valid):
        m.d.sync += total.eq(product.value + Mux(first, start, total))
        m.d.sync += saturated.eq(flagged | saturated & ~first)

    rounded = total.shift_right(KERNEL_FRACTION)
    value = pipe.register(
        Mux(overflows(rounded, signed(COEFFICIENT_BITS)) | saturated, OUT_OF_RANGE, rounded)
    )
    with m.If(pipe.event(coming & ahead.p.last, latency + 2)):
        blocks.send(blocks.reply.result, value=value)
