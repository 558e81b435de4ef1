"""The sample memory, and the pipeline that turns its contents into kernel values."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import SAMPLE_BITS, SvmCore

from ..pipeline import Timed
from ..verilog import shared
from .arithmetic import multiply
from .kernel_function import KERNEL, KernelFunction
from .stages import Stages, pulse

SAMPLE = signed(SAMPLE_BITS)


class FeatureLane(wiring.Component):
    """x * z, or (x - z) ** 2 for the Gaussian kernel."""

    latency = 4

    def __init__(self) -> None:
        super().__init__(
            {"x": In(SAMPLE), "z": In(SAMPLE), "gaussian": In(1), "term": Out(signed(2 * SAMPLE_BITS + 1))}
        )

    def elaborate(self, platform: Any) -> Module:
        pipe = Stages()
        x, z, gaussian = (pipe.register(port) for port in (self.x, self.z, self.gaussian))
        first = pipe.wire(x - Mux(gaussian, z, 0))
        a, b = pipe.register(first), pipe.register(Mux(gaussian, first, z))
        pipe.m.d.comb += self.term.eq(multiply(pipe, a, b, 2))
        return pipe.finish()


class KernelEngine(wiring.Component):
    """For each `job`, gives the kernel value of a query against every sample, one per `row_words` cycles.

    The query is a row of the same memory, or for the diagonal each sample itself. `beats` are pairs of
    features, which go to consecutive words from the address that `seek` last gave. A write takes its
    cycle from the job that is running.
    """

    def __init__(self, core: SvmCore, regs: Any) -> None:
        self.core, self.regs = core, regs
        address = range(core.sample_words)
        super().__init__(
            {
                "beats": In(pulse({"data": core.input_bits, "last": 1})),
                "row_ends": Out(1),  # with this beat
                "seek": In(stream.Signature(address, always_ready=True)),
                "job": In(stream.Signature(data.StructLayout({"query": address, "diagonal": 1}))),
                "o": Out(pulse({"value": KERNEL, "saturated": 1, "last": 1})),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        pipe, core = Stages(), self.core
        m = pipe.m
        layout = data.ArrayLayout(SAMPLE, core.feature_lanes)
        m.submodules.samples = samples = memory.Memory(shape=layout.size, depth=core.sample_words, init=[])
        write, sample_port, query_port = samples.write_port(), samples.read_port(), samples.read_port()
        word, word_ends, word_address = self._pack(pipe, layout)
        issued, first_word, last_word, last_row, sample, query = self._sequence(pipe, hold=word_ends)

        # A block RAM has two ports, so the write and the query share an address.
        second_address = pipe.register(Mux(word_ends, word_address, query))
        m.d.comb += [
            sample_port.addr.eq(pipe.register(sample)),
            query_port.addr.eq(second_address),
            write.addr.eq(second_address),
            write.en.eq(pipe.register(word_ends)),
            write.data.eq(word),
        ]

        terms = []
        for n, (x, z) in enumerate(zip(layout(sample_port.data), layout(query_port.data))):
            m.submodules[f"lane_{n}"] = lane = shared("feature_lane", FeatureLane)
            m.d.comb += [lane.x.eq(x), lane.z.eq(z), lane.gaussian.eq(self.regs.gaussian)]
            terms.append(Timed(lane.term, 2 + lane.latency))  # after the address and the memory
        summed = pipe.tree(terms)
        partial, latency = summed.value, summed.time

        sum_bits = len(terms[0].value) + (core.max_features - 1).bit_length()
        m.submodules.function = function = KernelFunction(self.regs, sum_bits)
        total = Signal(signed(sum_bits), reset_less=True)
        restarts = pipe.after(first_word, latency)
        with m.If(pipe.after(issued, latency)):
            m.d.sync += total.eq(partial + Mux(restarts, 0, total))

        latency += 1 + function.latency
        m.d.comb += [
            function.sum.eq(total),
            self.o.valid.eq(pipe.event(issued & last_word, latency)),
            self.o.p.last.eq(pipe.after(last_row, latency)),
            self.o.p.value.eq(function.value),
            self.o.p.saturated.eq(function.saturated),
        ]
        return pipe.finish()

    def _pack(self, pipe: Stages, layout: data.ArrayLayout) -> tuple[Value, Value, Value]:
        """The word being gathered, whether it is complete in the next cycle, and its address."""
        m = pipe.m
        beats, pairs = self.beats, layout.length // 2
        word = Signal(layout, reset_less=True)
        turn, address = Signal(pairs, init=1), Signal.like(self.seek.p)
        beat = Signal.like(self.regs.row_beats, init=1)
        m.d.comb += self.row_ends.eq((beat == self.regs.row_beats) | beats.p.last)
        with m.If(beats.valid):
            m.d.sync += beat.eq(Mux(self.row_ends, 1, beat + 1))

        # The rest is a cycle later, which keeps the stream's handshake away from the wide enables.
        valid, row_ends = pipe.event(beats.valid), pipe.register(self.row_ends)
        features = pipe.register(Cat(beats.p.data.word_select(half, 32)[:SAMPLE_BITS] for half in range(2)))
        word_ends = pipe.wire(valid & (turn[-1] | row_ends))
        with m.If(valid):
            for n in range(pairs):
                pair = word.as_value().word_select(n, len(features))
                with m.If(turn[n]):
                    m.d.sync += pair.eq(features)
                with m.Elif(turn[0]):
                    m.d.sync += pair.eq(0)
            m.d.sync += turn.eq(Mux(word_ends, 1, turn << 1))
        with m.If(pipe.event(self.seek.valid)):
            m.d.sync += address.eq(pipe.register(self.seek.p))
        with m.Elif(word_ends):
            m.d.sync += address.eq(address + 1)
        return word.as_value(), word_ends, address

    def _sequence(self, pipe: Stages, hold: Value) -> tuple[Value, ...]:
        """Steps through every word of every sample."""
        m = pipe.m
        job, regs = self.job, self.regs
        running, taken = Signal(), Signal.like(job.p)
        sample, query = Signal.like(job.p.query), Signal.like(job.p.query)
        word, row = Signal.like(regs.row_words), Signal.like(regs.rows)
        last_word, last_row, issued = word == regs.row_words, row == regs.rows, running & ~hold

        m.d.comb += job.ready.eq(~running)
        with m.If(~running):
            m.d.sync += [running.eq(job.valid), taken.eq(job.p), query.eq(job.p.query)]
            m.d.sync += [sample.eq(0), word.eq(1), row.eq(1)]
        with m.Elif(issued):
            m.d.sync += [sample.eq(sample + 1), query.eq(query + 1), word.eq(word + 1)]
            with m.If(last_word):
                m.d.sync += [query.eq(taken.query), word.eq(1), row.eq(row + 1), running.eq(~last_row)]
        return issued, word == 1, last_word, last_row, sample, Mux(taken.diagonal, sample, query)
