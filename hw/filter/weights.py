"""An entry's weight: its pending updates, its accumulator and its share of the prediction."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.filter import FilterCore

from ..pipeline import Pipeline, Timed, overflows, wrap
from .state import store
from .tokens import slot_bits


class Weight(wiring.Component):
    """`kernel` arrives `hold` stages before the row reads the weight, and `product` leaves two stages after.

    `step` and `read_slot` name the update that the row applies first, and come `UPDATE_STAGES` before the
    weight is read. `clear` comes one stage before it, and `write` and `write_slot` with it.
    """

    UPDATE_STAGES = 3  # the multiplier's input and output registers, and the accumulator

    def __init__(self, core: FilterCore, hold: int) -> None:
        self.core, self.hold = core, hold
        super().__init__(
            {
                "kernel": In(core.kernel_bits),
                "step": In(signed(core.step_bits)),
                "read_slot": In(slot_bits(core)),
                "clear": In(1),
                "write": In(1),
                "write_slot": In(slot_bits(core)),
                "product": Out(signed(core.weight_bits + core.kernel_fraction)),
                "overflow": Out(1),
                "pending": Out(core.kernel_bits),  # a stage after `read_slot`
                "weight": Out(signed(core.accumulator_bits)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        p = Pipeline()
        m, core, now = p.m, self.core, self.hold
        kernel = p.delay(Timed(self.kernel), now)
        read_slot = Timed(self.read_slot, now - self.UPDATE_STAGES)
        pending = store(p, kernel, self.write, Timed(self.write_slot, now), read_slot)
        m.d.comb += self.pending.eq(p.register(pending.value, "pending"))

        # Clearing the step changes nothing, but stops synthesis from merging all entries' copies of it.
        step = p.register(Mux(self.clear, 0, self.step), "step")
        update = p.register(step * self.pending, "update")
        total = Signal.like(self.weight, name="total", reset_less=True)
        m.d.sync += total.eq(Mux(self.clear, 0, total + update))
        m.d.comb += self.weight.eq(total)
        weight = self.weight.shift_right(core.weight_shift)
        shape = signed(core.weight_bits)
        operands = p.register(wrap(weight, shape), "operand"), p.register(kernel.value, "operand")
        m.d.comb += self.product.eq(p.register(operands[0] * operands[1], "product"))
        m.d.comb += self.overflow.eq(overflows(weight, shape))
        return p.finish()
