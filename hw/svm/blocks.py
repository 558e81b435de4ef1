"""The blocks that the commands share. A command drives their inputs only while it runs."""

from typing import Any

from amaranth import Module, Value
from amaranth.lib import wiring

from pynq_kaf.cores.svm import SvmCore

from .directory import Directory
from .engine import KernelEngine
from .reply import Reply
from .sweeper import Sweeper
from .variables import Variables


class Blocks:
    def __init__(self, m: Module, core: SvmCore, regs: Any) -> None:
        self.m, self.core, self.regs = m, core, regs
        m.submodules.engine = self.engine = KernelEngine(core, regs)
        m.submodules.directory = self.directory = Directory(core, regs)
        m.submodules.sweeper = self.sweeper = Sweeper(core, regs)
        m.submodules.variables = self.variables = Variables(core)
        m.submodules.reply = self.reply = Reply()

        fill = self.sweeper.fill
        wiring.connect(m, self.variables.free, self.sweeper.free)
        m.d.comb += [
            fill.p.address.eq(self.directory.address),
            fill.p.lanes.eq(self.directory.lanes),
            self.directory.advance.eq(fill.valid),
        ]

    def send(self, port: Any, valid: Value | int = 1, **fields: Any) -> None:
        """Offer a payload on one of the blocks' streams."""
        self.m.d.comb += [port.valid.eq(valid), *(port.p[name].eq(value) for name, value in fields.items())]
