"""The AXI shell that every core's datapath sits in."""

from collections.abc import Callable
from typing import Any

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.base import OUTPUT_BITS, Core

from .axi import AXI_LITE, SkidBuffer, axi_stream, packet_stream
from .register_file import RegisterFile, register_signature


def datapath_signature(core: Core) -> wiring.Signature:
    """What the shell expects of a datapath. Each packet on `i` must get exactly one on `o`."""
    return wiring.Signature(
        {
            "regs": Out(register_signature(core.datapath_registers())),
            "i": In(packet_stream(core.input_bits)),
            "o": Out(packet_stream(OUTPUT_BITS)),
            "busy": Out(1),
        }
    )


class Shell(wiring.Component):
    """Registers, a register slice on each stream, counters and the soft reset, round `build(core)`.

    The soft reset reaches the datapath, the streams and the counters. It leaves the bus and the settings
    alone, and discards input meanwhile, so that a DMA which is being reset can finish.
    """

    def __init__(self, core: Core, build: Callable[[Core], Any]) -> None:
        self.core, self.datapath = core, build(core)
        super().__init__(
            {
                "aclk": In(1),
                "aresetn": In(1),
                "s_axi": In(AXI_LITE),
                "s_axis": In(axi_stream(core.input_bits)),
                "m_axis": Out(axi_stream(OUTPUT_BITS)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, core, datapath = Module(), self.core, self.datapath
        m.domains.bus = bus = ClockDomain()
        m.domains.sync = sync = ClockDomain()
        m.submodules.registers = registers = DomainRenamer("bus")(RegisterFile(core.registers))
        m.submodules.inlet = inlet = SkidBuffer(packet_stream(core.input_bits))
        m.submodules.datapath = datapath
        m.submodules.outlet = outlet = SkidBuffer(packet_stream(OUTPUT_BITS))
        regs, s_axis, m_axis = registers.regs, self.s_axis, self.m_axis

        datapath_reset = Signal(init=1)
        m.d.bus += datapath_reset.eq(regs.reset)
        m.d.comb += [ClockSignal(name).eq(self.aclk) for name in ("bus", "sync")]
        m.d.comb += [bus.rst.eq(~self.aresetn), sync.rst.eq(datapath_reset)]

        wiring.connect(m, wiring.flipped(self.s_axi), registers.bus)
        for name, member in datapath.regs.signature.members.items():
            inner, outer = getattr(datapath.regs, name), getattr(regs, name)
            m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)

        wiring.connect(m, inlet.o, datapath.i)
        wiring.connect(m, datapath.o, outlet.i)
        m.d.comb += [
            inlet.i.p.data.eq(s_axis.tdata),
            inlet.i.p.last.eq(s_axis.tlast),
            inlet.i.valid.eq(s_axis.tvalid),
            s_axis.tready.eq(inlet.i.ready | regs.reset),
            m_axis.tdata.eq(outlet.o.p.data),
            m_axis.tkeep.eq(-1),
            m_axis.tlast.eq(outlet.o.p.last),
            m_axis.tvalid.eq(outlet.o.valid),
            outlet.o.ready.eq(m_axis.tready),
        ]

        events = {
            "cycles": datapath.busy,
            "beats_in": inlet.i.valid & inlet.i.ready,
            "beats_out": outlet.o.valid & outlet.o.ready,
        }
        for name, event in events.items():
            counter, counts = getattr(regs, name), Signal(name=f"count_{name}")
            m.d.sync += [counts.eq(event), counter.eq(counter + counts)]
        return m
