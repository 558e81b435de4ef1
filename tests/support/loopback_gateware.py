from amaranth import Module, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.hw.axi import SkidBuffer, packet_stream
from pynq_kaf.hw.shell import datapath_signature
from pynq_kaf.hw.verilog import shared

WORDS = packet_stream(32)


class Stage(wiring.Component):
    i: In(WORDS)
    o: Out(WORDS)
    offset: In(signed(12))

    def elaborate(self, platform):
        m = Module()
        m.submodules.slice = buffer = shared("slice", lambda: SkidBuffer(WORDS))
        assert buffer.latency == 1
        wiring.connect(m, wiring.flipped(self.i), buffer.i)
        wiring.connect(m, buffer.o, wiring.flipped(self.o))
        m.d.comb += buffer.i.p.data.eq(self.i.p.data + self.offset)
        return m


class Datapath(wiring.Component):
    """One output word for each beat: the sum of its two halves, plus `stages * offset`."""

    def __init__(self, core):
        self.stages = [shared("stage", Stage) for _ in range(core.stages)]
        super().__init__(datapath_signature(core))

    def elaborate(self, platform):
        m, i, o, first = Module(), self.i, self.o, self.stages[0].i
        m.submodules += self.stages
        m.d.comb += [first.p.data.eq(i.p.data[:32] + i.p.data[32:]), first.p.last.eq(i.p.last)]
        m.d.comb += [first.valid.eq(i.valid), i.ready.eq(first.ready), self.busy.eq(i.valid & i.ready)]
        m.d.comb += [stage.offset.eq(self.regs.offset) for stage in self.stages]
        for stage, sink in zip(self.stages, [*(s.i for s in self.stages[1:]), wiring.flipped(o)]):
            wiring.connect(m, stage.o, sink)
        with m.If(o.valid & o.ready):
            m.d.sync += self.regs.total.eq(self.regs.total + o.p.data)
        return m
