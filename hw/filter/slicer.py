"""The part of a prediction's miss that is learned: from its target, or from its own decision."""

from amaranth import Cat, Mux, Shape, Value, signed
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.filter import FilterCore

from ..pipeline import Block, Timed, wrap
from .registers import Registers


class Slicer(Block):
    """`miss` is the prediction less the target, which is 0 while `deciding`.

    `clipped` is then the prediction less the nearest level. It is zero unless the row is `learned`.
    """

    def __init__(self, core: FilterCore, regs: Registers, miss: Shape) -> None:
        shape = signed(core.error_bits)
        super().__init__({"miss": In(miss), "learned": In(1), "deciding": In(1), "clipped": Out(shape)})
        p, value = self.p, self.miss
        shifted = p.register((regs.levels - 1).as_unsigned() << regs.level_shift)
        top = p.register(Mux(self.deciding, shifted[: core.target_bits], 0), "top")
        high, deciding = p.register(regs.clip, "high"), p.register(self.deciding, "deciding")
        low, highest, lowest = (p.register(limit, "limit") for limit in (-high, top + high, -top - high))
        below_unit = p.register(Cat(regs.level_shift > bit for bit in range(shape.width)), "below_unit")
        unit = p.register(Cat(regs.level_shift == bit for bit in range(shape.width)), "unit")

        # Between the outer levels the miss is the low bits, less the unit.
        short = p.wire(~(value & unit).any(), "short")
        between = p.wire(value & below_unit | short.replicate(shape.width) & ~below_unit, "between")

        def side(beyond: Value, limit: Value, outside: Value, inside: Value) -> Value:
            return Mux(beyond, limit, Mux(deciding & inside, between, wrap(outside, shape)))

        over, under = p.wire(value - top, "over"), p.wire(value + top, "under")
        positive, negative = (
            side(value > highest, high, over, over[-1]),
            side(value < lowest, low, under, ~under[-1]),
        )
        chosen = Mux(self.learned, wrap(Mux(value[-1], negative, positive), shape), 0)
        self.latency = self.give(self.clipped, p.step(lambda v: v, Timed(chosen)))
