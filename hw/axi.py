"""AXI4-Lite and AXI4-Stream signatures, and the register slice that sits on each stream."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

ADDRESS_BITS = 16

# As a manager sees it. The members have the names that Vivado and other AXI tools look for.
AXI_LITE = wiring.Signature(
    {
        "awaddr": Out(ADDRESS_BITS),
        "awvalid": Out(1),
        "awready": In(1),
        "wdata": Out(32),
        "wstrb": Out(4),
        "wvalid": Out(1),
        "wready": In(1),
        "bresp": In(2),
        "bvalid": In(1),
        "bready": Out(1),
        "araddr": Out(ADDRESS_BITS),
        "arvalid": Out(1),
        "arready": In(1),
        "rdata": In(32),
        "rresp": In(2),
        "rvalid": In(1),
        "rready": Out(1),
    }
)


def axi_stream(bits: int) -> wiring.Signature:
    """AXI4-Stream as a transmitter sees it."""
    return wiring.Signature(
        {"tdata": Out(bits), "tkeep": Out(bits // 8), "tlast": Out(1), "tvalid": Out(1), "tready": In(1)}
    )


def packet_stream(bits: int) -> stream.Signature:
    """A stream of beats, in which `last` ends a packet."""
    return stream.Signature(data.StructLayout({"data": bits, "last": 1}))


class SkidBuffer(wiring.Component):
    """Passes one beat per clock, with every output straight from a register."""

    latency = 1

    def __init__(self, signature: stream.Signature) -> None:
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m, i, o = Module(), self.i, self.o
        spare, held = (Signal(len(i.payload.as_value()), name=n, reset_less=True) for n in ("spare", "held"))
        spare_valid = Signal()
        arrives = i.valid & i.ready

        with m.If(~spare_valid):
            m.d.sync += spare.eq(i.payload)
        with m.If(o.ready | ~o.valid):
            m.d.sync += [o.valid.eq(spare_valid | arrives), spare_valid.eq(0), i.ready.eq(1)]
            with m.If(spare_valid):
                m.d.sync += held.eq(spare)
            with m.Else():
                m.d.sync += held.eq(i.payload)
        with m.Elif(arrives):
            m.d.sync += [spare_valid.eq(1), i.ready.eq(0)]
        m.d.comb += o.payload.eq(held)
        return m
