"""Turns samples into rows: the taps, the scaling and the range checks."""

from typing import Any

from amaranth import Cat, Mux, Signal, Value, signed

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_stream import Op
from pynq_kaf.filters.engine import Halt

from ..pipeline import Pipeline, Timed, overflows, round_off, saturate
from .floats import Raw, to_integer
from .packets import PacketReader
from .tokens import Ops, token_layout


def intake(p: Pipeline, core: FilterCore, regs: Any, reader: PacketReader) -> Timed:
    """The token for each of the reader's items. From a halt until the next commands, rows become `SKIP`."""
    m, header, ops = p.m, reader.header, Ops(p, reader.op)
    token = Signal(token_layout(core))
    shift, operand = Timed(reader.shift), Timed(reader.command.data[: len(token.data)])

    def convert(word: Value, exponent: Value) -> Raw:
        return to_integer(p, Timed(word), header.int16, exponent, core.raw_bits)

    feature = _feature(p, core, regs, convert(reader.x, regs.input_exponent), shift)
    newest, target = (convert(word, regs.target_exponent) for word in (reader.x, reader.y))
    base, y = _target(p, core, regs, newest, target, header.frozen)

    # The flags shift a stage ahead of the taps, so that the row's op is known when its taps are.
    now = max(feature.value.time, y.value.time) + 2
    active = p.register(Cat(regs.active_features > j for j in range(core.features)), "active")
    loading = ops.when(now, Op.FEATURE)
    entering = Mux(loading, p.at(operand, now), p.at(feature.value, now))
    for j, value in enumerate([entering, *token.x][: core.features]):
        with m.If(~active[j]):
            m.d.sync += token.x[j].eq(0)
        with m.Elif(loading | p.at(shift, now)):
            m.d.sync += token.x[j].eq(value)

    def in_any_tap(flag: Timed) -> Value:
        taps = Signal(core.features, reset_less=True)
        with m.If(p.at(shift, now - 2)):
            m.d.sync += taps.eq(Cat(p.at(flag, now - 2), taps))
        return (taps & active).any()

    gap = p.register(in_any_tap(feature.not_finite) | p.at(y.not_finite, now - 1))
    input_range = p.register(in_any_tap(feature.out_of_range) & ~regs.saturate_inputs)
    target_range = p.register(p.at(y.out_of_range, now - 1) & ~regs.saturate_targets)
    reason = Mux(
        gap,
        Mux(regs.skip_gaps, Halt.NONE, Halt.NOT_FINITE),
        Mux(input_range, Halt.INPUT_RANGE, Mux(target_range, Halt.TARGET_RANGE, Halt.NONE)),
    )

    halted = Signal()
    m.d.sync += [
        token.op.eq(ops.at(now)),
        token.entry.eq(p.at(Timed(reader.command.entry[: len(token.entry)]), now)),
        token.age.eq(Mux(header.commands, p.at(Timed(reader.command.age), now), regs.weight_delay)),
        token.data.eq(Mux(header.commands, p.at(operand, now), p.at(y.value, now))),
        token.base.eq(p.at(base, now)),
    ]
    with m.If(header.commands):
        m.d.sync += halted.eq(0)
    with m.Elif(ops.when(now, Op.LEARN, Op.PREDICT) & (halted | gap | input_range | target_range)):
        m.d.sync += [token.op.eq(Op.SKIP), token.data.eq(reason), halted.eq(halted | (reason != Halt.NONE))]
    return Timed(token, now + 1)


def _feature(p: Pipeline, core: FilterCore, regs: Any, sample: Raw, shift: Timed) -> Raw:
    """The sample less its offset or the sample before, scaled to where the kernel is `2 ** -distance`."""
    m = p.m
    before = [Signal.like(part.value, name="before", reset_less=True) for part in sample]
    with m.If(~regs.difference_inputs):
        m.d.sync += [before[0].eq(regs.input_offset), before[1].eq(0), before[2].eq(0)]
    with m.Elif(p.at(shift, sample.value.time)):
        m.d.sync += [held.eq(part.value) for held, part in zip(before, sample)]
    difference = p.step(lambda v: v - before[0], sample.value)
    not_finite = p.step(lambda v: v | before[1], sample.not_finite)
    large = p.step(lambda v: v | before[2], sample.out_of_range)

    if core.scales_inputs:
        wide = signed(core.feature_bits + core.GAMMA_SHIFT - core.GAMMA_BITS + 2)
        difference = p.step(lambda v: saturate(v, wide), difference)
        product = p.multiply(difference, Timed(p.register(regs.gamma), difference.time))
        difference = p.step(lambda v: round_off(v, core.GAMMA_SHIFT), product)
    shape = signed(core.feature_bits)
    return Raw(
        p.step(lambda v: saturate(v, shape), difference),
        not_finite,
        p.step(lambda v, over: over | overflows(v, shape), difference, large),
    )


def _target(
    p: Pipeline, core: FilterCore, regs: Any, newest: Raw, target: Raw, frozen: Value
) -> tuple[Timed, Raw]:
    """What the output adds back, and the target less that."""
    relative, shape = regs.difference_target, signed(core.target_bits)
    base = p.step(lambda v: Mux(relative, v, regs.target_offset), newest.value)
    difference = p.step(lambda v, offset: v - offset, target.value, base)
    out_of_range = p.step(
        lambda v, large, base_large: ~frozen & (large | overflows(v, shape)) | relative & base_large,
        difference,
        target.out_of_range,
        newest.out_of_range,
    )
    not_finite = p.step(lambda v: v & ~frozen, target.not_finite)
    return base, Raw(p.step(lambda v: saturate(v, shape), difference), not_finite, out_of_range)
