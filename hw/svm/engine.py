"""The sample memory, and the pipelines that turn its contents into kernel values."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import LAPS, SvmCore

from ..pipeline import choose
from ..verilog import shared
from .distance import Distance, word_layout
from .gatherer import Gatherer
from .kernel_function import KERNEL, KernelFunction, after_laps, takes_laps
from .stages import Stages, pulse

QUERIES = 4  # in the queue at once
READ_LATENCY = 3  # the address's register, the memory, and a register after it
NOTICE = 2  # cycles from `ahead` to `o`


class KernelEngine(wiring.Component):
    """Gives the kernel values of each query against every sample, a group of samples at a time.

    Sample s is in bank s mod `core.pipelines`, and each bank has a pipeline. Queries wait in a queue. While
    `deciding` they come from `beats`, which otherwise are samples. `ask` copies sample `index` to the queue.
    """

    def __init__(self, core: SvmCore, regs: Any) -> None:
        self.core, self.regs = core, regs
        values = data.ArrayLayout(KERNEL, core.pipelines)
        super().__init__(
            {
                "restart": In(1),  # before each command
                "deciding": In(1),
                "beats": In(pulse({"data": core.input_bits, "last": 1})),
                "row_ends": Out(1),  # with this beat
                "room": Out(1),  # for the beats of a query
                "index": In(range(core.sample_words)),  # from the cycle before `ask` to the last value
                "ask": In(1),
                "diagonal": In(1),  # each sample is its own query
                "ahead": Out(pulse({"last": 1})),
                "o": Out(pulse({"values": values, "saturated": core.pipelines, "last": 1})),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        pipe, core, layout = Stages(), self.core, word_layout(self.core)
        m = pipe.m
        m.submodules.gatherer = gatherer = Gatherer(core, self.regs)
        wiring.connect(m, wiring.flipped(self.beats), gatherer.beats)
        m.d.comb += self.row_ends.eq(gatherer.row_ends)

        queued, copying = Signal(), Signal()
        issued, word, last_word, last_group, sample, slot = self._sequence(pipe, queued, copying)

        # Words arrive from the stream or from a bank. Those of a row count from 1.
        copied, coming = pipe.event(copying, READ_LATENCY), gatherer.coming
        arrives = copied | coming.valid
        row_ends = pipe.wire(Mux(copied, pipe.after(last_word, READ_LATENCY), coming.p.row_ends))
        is_query, is_sample = pipe.wire(copied | coming.valid & self.deciding), coming.valid & ~self.deciding
        place, free_slot = Signal.like(word), Signal.like(slot)
        turn, base = Signal(core.pipelines, init=1), Signal.like(sample)
        m.d.comb += queued.eq(is_query & row_ends)
        m.d.sync += free_slot.eq(free_slot + queued)
        with m.If(arrives):
            m.d.sync += place.eq(Mux(row_ends, 1, place + 1))
        with m.If(self.restart):
            m.d.sync += [turn.eq(1), base.eq(0)]
        with m.Elif(is_sample & row_ends):
            m.d.sync += [turn.eq(turn.rotate_left(1)), base.eq(base + Mux(turn[-1], self.regs.row_words, 0))]

        def store(name: str, depth: int, read: Value, enable: Value, write: Value, value: Any) -> Any:
            m.submodules[name] = words = memory.Memory(shape=layout.size, depth=depth, init=[])
            reader, writer = words.read_port(), words.write_port()
            m.d.comb += [reader.addr.eq(read), writer.addr.eq(write)]
            m.d.comb += [writer.en.eq(pipe.register(enable)), writer.data.eq(value)]
            return pipe.register(reader.data)

        read, write = pipe.register(sample), pipe.register(base + place - 1)
        samples = [
            store(f"bank_{n}", core.groups, read, is_sample & turn[n], write, gatherer.word)
            for n in range(core.pipelines)
        ]
        read, write = pipe.register(Cat(word, slot)), pipe.register(Cat(place, free_slot))
        incoming = Mux(self.deciding, gatherer.word, pipe.register(choose(self.index, *samples)))
        query = store("queries", QUERIES << len(word), read, is_query, write, incoming)

        valid, first = (pipe.after(bit, READ_LATENCY) for bit in (issued, word == 1))
        latency = self._compute(
            pipe, samples, query, valid, first, pipe.event(issued & last_word, READ_LATENCY)
        )
        early = READ_LATENCY + latency - NOTICE - 1
        for port, bit in ((self.ahead.valid, issued & last_word), (self.ahead.p.last, last_group)):
            m.d.comb += port.eq(pipe.event(after_laps(pipe, self.regs, pipe.event(bit, early))))
        m.d.comb += self.o.valid.eq(pipe.event(self.ahead.valid, NOTICE))
        m.d.comb += self.o.p.last.eq(pipe.after(self.ahead.p.last, NOTICE))
        return pipe.finish()

    def _compute(
        self, pipe: Stages, samples: list[Value], query: Value, valid: Value, first: Value, ends: Value
    ) -> int:
        """Drives the values from the words that the memories gave, and returns the latency."""
        m, regs = pipe.m, self.regs
        gaussian, diagonal = pipe.register(regs.gaussian), pipe.register(self.diagonal)
        for n, sample in enumerate(samples):
            m.submodules[f"distance_{n}"] = distance = Distance(self.core)
            function = shared("kernel_function", lambda: KernelFunction(distance.sum.shape()))  # noqa: B023
            m.submodules[f"function_{n}"] = function
            m.d.comb += [
                distance.x.eq(sample),
                distance.z.eq(query),
                distance.valid.eq(valid),
                distance.first.eq(first),
                distance.gaussian.eq(gaussian),
                distance.diagonal.eq(diagonal),
                *(getattr(function, name).eq(getattr(regs, name)) for name in function.settings),
                function.sum.eq(distance.sum),
                function.valid.eq(pipe.after(ends, distance.latency)),
                self.o.p.values[n].eq(function.value),
                self.o.p.saturated[n].eq(function.saturated),
            ]
        return distance.latency + function.latency

    def _sequence(self, pipe: Stages, queued: Value, copying: Signal) -> tuple[Value, ...]:
        """Steps through every word of every group for each query, or through the words of sample `index`."""
        m, core, regs = pipe.m, self.core, self.regs
        bank_bits = core.pipelines.bit_length() - 1
        start = pipe.register(Mux(self.deciding, pipe.register(regs.first_group * regs.row_words), 0))
        source = pipe.register(self.index[bank_bits:] * regs.row_words)
        groups = pipe.register((regs.rows + core.pipelines - 1).shift_right(bank_bits))

        waiting, claimed = Signal(range(QUERIES + 1)), Signal(range(QUERIES + 1))
        sample, slot, phase = Signal(range(core.groups)), Signal(range(QUERIES)), Signal(range(LAPS))
        word, group = Signal.like(regs.row_words, init=1), Signal.like(regs.rows, init=1)
        last_word, last_group = pipe.wire(word == regs.row_words), pipe.wire(group == groups)
        issued = pipe.wire(waiting.any() & ~(last_word & phase.any()))
        finished = pipe.wire(issued & last_word & last_group)

        resting = self.restart | (phase == LAPS - 1) | pipe.register(~takes_laps(regs))
        claims = self.ask | self.deciding & self.beats.valid & self.row_ends
        m.d.comb += self.room.eq(claimed < QUERIES)
        m.d.sync += [
            phase.eq(Mux(resting, 0, phase + 1)),
            waiting.eq(waiting + queued - finished),
            claimed.eq(claimed + claims - finished),
            slot.eq(slot + finished),
            copying.eq(self.ask | copying & ~last_word),
        ]
        with m.If(issued | copying):
            m.d.sync += [sample.eq(Mux(finished, start, sample + 1)), word.eq(Mux(last_word, 1, word + 1))]
        with m.Elif(~waiting.any()):
            m.d.sync += sample.eq(Mux(self.ask, source, start))
        with m.If(issued & last_word):
            m.d.sync += group.eq(Mux(last_group, 1, group + 1))
        return issued, word, last_word, last_group, sample, slot
