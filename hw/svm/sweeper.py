"""Runs the lanes over all the variables, and finds the best of their scores."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import SvmCore

from ..pipeline import choose
from ..verilog import shared
from .directory import sweep_words
from .kernel_function import KERNEL
from .lane import DIGIT, FREEDOM, GRADIENT, READ_STAGE, SCORE_STAGE, UPDATE_STAGE, Lane, from_score
from .stages import Stages, pulse


class Sweeper(wiring.Component):
    """`start` begins a sweep over the rows at `base_a` and `base_b`, which must then hold still.

    With `done`, `rising` and `falling` are the winners. `digit` may come three cycles after `start`.
    `probe` reads one variable's column of both rows, and its gradient, while no sweep updates. A sweep
    that ranks takes the last probe as its pivot, which may come as late as the cycle before.
    """

    probe_latency = READ_STAGE + 2

    def __init__(self, core: SvmCore, regs: Any) -> None:
        self.core, self.regs = core, regs
        self.lane_bits = core.lanes.bit_length() - 1
        index, address = range(core.sample_words), range(core.bank_words)
        winner = data.StructLayout({"index": index, "gradient": GRADIENT, "found": 1})
        values = data.ArrayLayout(KERNEL, core.pipelines)
        super().__init__(
            {
                "base_a": In(address),
                "base_b": In(address),
                "start": In(pulse({"rank": 1})),
                "digit": In(DIGIT),
                "done": Out(1),
                "rising": Out(winner),
                "falling": Out(winner),
                "overflow": Out(1),
                "probe": In(pulse({"index": index})),
                "probed": Out(data.StructLayout({"a": KERNEL, "b": KERNEL, "gradient": GRADIENT})),
                "fill": In(pulse({"address": address, "lanes": core.lanes, "values": values})),
                "load": In(pulse({"index": index, "gradient": GRADIENT})),
                "free": In(pulse({"index": index, "freedom": FREEDOM})),
            }
        )

    def _split(self, index: Value) -> tuple[Value, Value]:
        """The lane of a variable, and its word there."""
        return index[: self.lane_bits], index[self.lane_bits :]

    def elaborate(self, platform: Any) -> Module:
        pipe, core, start = Stages(), self.core, self.start
        m = pipe.m
        lanes = [shared("lane", lambda: Lane(core)) for _ in range(core.lanes)]
        for n, lane in enumerate(lanes):
            m.submodules[f"lane_{n}"] = lane

        rank, running, count = Signal(), Signal(), Signal.like(lanes[0].read_word)
        probe_word = self._split(self.probe.p.index)[1]
        issued, word = start.valid | running, Mux(self.probe.valid, probe_word, count)
        last = count == pipe.register(sweep_words(pipe, core, self.regs.rows) - 1)
        with m.If(issued):
            m.d.sync += [running.eq(~last), count.eq(Mux(last, 0, count + 1))]
        with m.If(start.valid):
            m.d.sync += rank.eq(start.p.rank)

        # Item n of these lists is level with the lanes' stage n.
        words, valids, lasts = [pipe.register(word)], [pipe.event(issued)], [pipe.register(last)]
        for _ in range(SCORE_STAGE + self.lane_bits):
            words.append(pipe.register(words[-1]))
            valids.append(pipe.event(valids[-1]))
            lasts.append(pipe.register(lasts[-1]))

        self._drive_reads(pipe, lanes, word, words, updating=valids[UPDATE_STAGE - 2] & ~rank)
        self._drive_scores(pipe, lanes, rank, words, valids[SCORE_STAGE - 2], lasts[SCORE_STAGE - 2])
        self._probe(pipe, lanes)

        first = pipe.register(words[-2] == 0)
        for winner, scores, wanted in (
            (self.rising, [lane.rise for lane in lanes], valids[-1] & ~rank),
            (self.falling, [lane.fall for lane in lanes], valids[-1]),
        ):
            score, lane_index = _best_lane(pipe, scores)
            best = Signal.like(score, reset_less=True)
            with m.If(wanted & (first | (score > best))):
                m.d.sync += [best.eq(score), winner.index.eq(Cat(lane_index, words[-1]))]
            key = from_score(best)
            m.d.comb += [
                winner.found.eq(best[-1]),
                winner.gradient.eq(key if winner is self.rising else ~key),
            ]
        m.d.sync += [
            self.done.eq(valids[-1] & lasts[-1]),
            self.overflow.eq(~start.valid & (self.overflow | Cat(lane.overflow for lane in lanes).any())),
        ]
        return pipe.finish()

    def _drive_reads(
        self, pipe: Stages, lanes: list[Any], word: Value, words: list[Value], updating: Value
    ) -> None:
        fill = self.fill
        address_a = pipe.register(self.base_a + word)
        address_b = pipe.register(Mux(fill.valid, fill.p.address, self.base_b + word))
        filling = pipe.register(Mux(fill.valid, fill.p.lanes, 0))
        values = [pipe.register(value) for value in fill.p.values]
        read_word = pipe.register(Mux(updating, words[UPDATE_STAGE - 2], words[READ_STAGE - 2]))
        for n, lane in enumerate(lanes):
            pipe.m.d.comb += [
                lane.address_a.eq(address_a),
                lane.address_b.eq(address_b),
                lane.fill.eq(filling[n]),
                lane.fill_value.eq(values[n % len(values)]),
                lane.read_word.eq(read_word),
                lane.digit.eq(self.digit),
                lane.pivot_gradient.eq(self.rising.gradient),
                lane.pivot_diagonal.eq(self.probed.a),
            ]

    def _drive_scores(
        self, pipe: Stages, lanes: list[Any], rank: Value, words: list[Value], valid: Value, last: Value
    ) -> None:
        """`valid` and `last` are two stages before the scores."""
        free, loading, load_value = (
            self.free,
            pipe.event(self.load.valid),
            pipe.register(self.load.p.gradient),
        )
        load_lane, load_word = self._split(pipe.register(self.load.p.index))
        free_lane, free_word = self._split(free.p.index)
        last_lane = pipe.register(self._split(self.regs.rows - 1)[0])
        write_word = pipe.register(Mux(loading, load_word, words[SCORE_STAGE - 1]))
        for n, lane in enumerate(lanes):
            active = pipe.register(valid & (~last | (last_lane >= n)))
            pipe.m.d.comb += [
                lane.rank.eq(pipe.register(rank)),
                lane.score_word.eq(words[SCORE_STAGE - 1]),
                lane.active.eq(active),
                lane.load.eq(loading),
                lane.load_value.eq(load_value),
                lane.write.eq(pipe.register(active & ~rank | loading & (load_lane == n))),
                lane.write_word.eq(write_word),
                lane.free.eq(free.valid & (free_lane == n)),
                lane.free_word.eq(free_word),
                lane.freedom.eq(free.p.freedom),
            ]

    def _probe(self, pipe: Stages, lanes: list[Any]) -> None:
        m = pipe.m
        arrives = pipe.event(self.probe.valid, self.probe_latency - 1)
        chosen = pipe.after(self._split(self.probe.p.index)[0], self.probe_latency - 1)
        with m.If(arrives):
            m.d.sync += self.probed.eq(
                choose(chosen, *(Cat(lane.a, lane.b, lane.gradient) for lane in lanes))
            )


def _best_lane(pipe: Stages, scores: list[Value]) -> tuple[Value, Value]:
    """The highest score and its lane, a cycle later for each halving. The lower lane wins a tie."""
    if len(scores) == 1:
        return scores[0], Const(0, 0)
    low, low_lane = _best_lane(pipe, scores[: len(scores) // 2])
    high, high_lane = _best_lane(pipe, scores[len(scores) // 2 :])
    wins = pipe.wire(high > low)
    return pipe.register(Mux(wins, high, low)), pipe.register(Cat(Mux(wins, high_lane, low_lane), wins))
