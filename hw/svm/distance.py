"""Exact squared distances and dot products, at one DSP for each feature."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import SAMPLE_BITS, SvmCore

from ..pipeline import Timed
from ..verilog import shared
from .stages import Stages

SAMPLE = signed(SAMPLE_BITS)
LOW_BITS = 7  # of a difference. The other 18 fit the narrow port of a DSP


def word_layout(core: SvmCore) -> data.StructLayout:
    """Some features of one sample, and the sum of their squares."""
    norm_bits = (core.feature_lanes << 2 * SAMPLE_BITS - 2).bit_length()
    return data.StructLayout({"features": data.ArrayLayout(SAMPLE, core.feature_lanes), "norm": norm_bits})


class Square(wiring.Component):
    """(x - z) ** 2, or 0 with `clear`.

    For a difference of 128 h + l, that is 256 h (64 h + l) + l ** 2: one product of 18 by 25 bits, and a
    small table.
    """

    latency = 3

    def __init__(self) -> None:
        super().__init__({"x": In(SAMPLE), "z": In(SAMPLE), "clear": In(1), "square": Out(2 * SAMPLE_BITS)})

    def elaborate(self, platform: Any) -> Module:
        pipe = Stages()
        difference = pipe.register(Mux(self.clear, 0, self.x - self.z))
        low, high = difference[:LOW_BITS], difference.shift_right(LOW_BITS)
        wide = pipe.register(Cat(low[:-1], high + low[-1]).as_signed())
        (table,) = pipe.table((n * n for n in range(1 << LOW_BITS)), [Timed(low)], style="logic")
        upper = pipe.register(wide * pipe.register(high) + table.value[LOW_BITS + 1 :])
        pipe.m.d.comb += self.square.eq(Cat(pipe.register(table.value[: LOW_BITS + 1]), upper))
        return pipe.finish()


def add_square(pipe: Stages, x: Value, z: Value | int = 0, clear: Value | int = 0) -> Timed:
    block = shared("square", Square)
    pipe.m.submodules += block
    pipe.m.d.comb += [block.x.eq(x), block.z.eq(z), block.clear.eq(clear)]
    return Timed(block.square, block.latency)


class Distance(wiring.Component):
    """Adds up |x - z| ** 2 over the words of two samples, from the one with `first`.

    Unless `gaussian`, it gives x . z instead, as (|x| ** 2 + |z| ** 2 - |x - z| ** 2) / 2. With `diagonal`,
    x stands in for z.
    """

    def __init__(self, core: SvmCore) -> None:
        word, flags = word_layout(core), ("valid", "first", "gaussian", "diagonal")
        self.latency = Square.latency + core.feature_lanes.bit_length() + 1
        total = signed(2 * SAMPLE_BITS + 1 + (core.max_features - 1).bit_length())
        super().__init__({"x": In(word), "z": In(word), **dict.fromkeys(flags, In(1)), "sum": Out(total)})

    def elaborate(self, platform: Any) -> Module:
        pipe, x, z, gaussian = Stages(), self.x, self.z, self.gaussian
        terms = [add_square(pipe, a, b, self.diagonal) for a, b in zip(x.features, z.features)]
        norms = pipe.register(x.norm + Mux(self.diagonal, x.norm, z.norm))
        partial = pipe.at(pipe.tree([*terms, Timed(Mux(gaussian, 0, -norms), 1)]), self.latency - 1)

        total = Signal.like(self.sum, reset_less=True)
        kept = Mux(pipe.after(self.first, self.latency - 1), 0, total)
        # The carry into the lowest bit completes the negation.
        term = Cat(~gaussian, Mux(gaussian, partial, ~partial.shift_right(1))).as_signed()
        with pipe.m.If(pipe.after(self.valid, self.latency - 1)):
            pipe.m.d.sync += total.eq((Cat(1, kept).as_signed() + term).shift_right(1))
        pipe.m.d.comb += self.sum.eq(total)
        return pipe.finish()
