"""From the input stream's pairs of features to the words of a sample."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import SAMPLE_BITS, SvmCore

from .distance import Square, add_square, word_layout
from .stages import Stages, pulse


class Gatherer(wiring.Component):
    """`word` is complete in the cycle after `coming`."""

    def __init__(self, core: SvmCore, regs: Any) -> None:
        self.core, self.regs = core, regs
        super().__init__(
            {
                "beats": In(pulse({"data": core.input_bits, "last": 1})),
                "row_ends": Out(1),  # with this beat
                "coming": Out(pulse({"row_ends": 1})),
                "word": Out(word_layout(core)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        pipe, beats, pairs = Stages(), self.beats, self.core.feature_lanes // 2
        m = pipe.m
        word = Signal.like(self.word, reset_less=True)
        turn, beat = Signal(pairs, init=1), Signal.like(self.regs.row_beats, init=1)
        m.d.comb += self.row_ends.eq((beat == self.regs.row_beats) | beats.p.last)
        with m.If(beats.valid):
            m.d.sync += beat.eq(Mux(self.row_ends, 1, beat + 1))

        halves = [pipe.register(beats.p.data.word_select(half, 32)[:SAMPLE_BITS]) for half in range(2)]
        squares = sum(add_square(pipe, half).value for half in halves)
        features = pipe.after(Cat(halves), Square.latency)
        valid = pipe.event(beats.valid, 1 + Square.latency)
        row_ends = pipe.after(self.row_ends, 1 + Square.latency)
        m.d.comb += [
            self.coming.valid.eq(valid & (turn[-1] | row_ends)),
            self.coming.p.row_ends.eq(row_ends),
            self.word.eq(word),
        ]
        with m.If(valid):
            for n in range(pairs):
                pair = word.features.as_value().word_select(n, len(features))
                with m.If(turn[n]):
                    m.d.sync += pair.eq(features)
                with m.Elif(turn[0]):
                    m.d.sync += pair.eq(0)
            m.d.sync += word.norm.eq(Mux(turn[0], 0, word.norm) + squares)
            m.d.sync += turn.eq(Mux(self.coming.valid, 1, turn << 1))
        return pipe.finish()
