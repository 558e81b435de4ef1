"""From a dot product or a squared distance to a kernel value."""

from typing import Any

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import (
    DEGREE_BITS,
    KERNEL_BITS,
    KERNEL_FRACTION,
    TABLE_BITS,
    TABLES,
    exponential_tables,
)

from ..pipeline import round_off, saturate
from .arithmetic import multiply
from .stages import Stages

KERNEL = signed(KERNEL_BITS)
ONE = 1 << KERNEL_FRACTION
SCALED_BITS = 38  # an exponent of up to 64, with a sign and a bit for rounding
PRODUCT_LATENCY = 4  # three cycles to multiply, one to round and select


class KernelFunction(wiring.Component):
    """Takes one sum per clock. `regs` holds the kernel's settings.

    Both kernels are a product of factors: the polynomial's are the squares of its base that the degree's
    bits select, and the Gaussian's come from a table for each field of its exponent.
    """

    latency = 3 + 1 + DEGREE_BITS * PRODUCT_LATENCY + 2

    def __init__(self, regs: Any, sum_bits: int) -> None:
        self.regs = regs
        super().__init__({"sum": In(signed(sum_bits)), "value": Out(KERNEL), "saturated": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        pipe, regs = Stages(), self.regs
        gaussian, degree = pipe.register(regs.gaussian), pipe.register(regs.degree)
        scaled = self._scale(pipe)

        too_high, too_low = pipe.wire(scaled > ONE), pipe.wire(scaled <= -ONE)
        power = _kernel_register(pipe, Mux(too_high, ONE, Mux(too_low, 1 - ONE, scaled)))
        pipe.m.d.comb += self.saturated.eq(pipe.after((too_high | too_low) & ~gaussian, self.latency - 3))

        # Each factor is ready one product after the one before. The first waits for the second.
        powers = [pipe.after(power, PRODUCT_LATENCY - 1)]
        for _ in range(1, DEGREE_BITS):
            powers.append(_product(pipe, power, power))
            power = _kernel_register(pipe, powers[-1])
        factors = []
        for bit, power in enumerate(powers):
            entry = self._entry(pipe, scaled, bit, max(bit, 1) * PRODUCT_LATENCY) if bit < TABLES else ONE
            factors.append(_kernel_register(pipe, Mux(gaussian, entry, Mux(degree[bit], power, ONE))))
        product = factors[0]
        for factor in factors[1:]:
            product = _kernel_register(pipe, _product(pipe, product, factor))

        whole = Mux(gaussian, scaled[TABLES * TABLE_BITS : SCALED_BITS - 1], 0)
        doubled = pipe.register(product.shift_left(1) >> pipe.after(whole, self.latency - 5))
        pipe.m.d.comb += self.value.eq(_kernel_register(pipe, round_off(doubled, 1)))
        return pipe.finish()

    def _scale(self, pipe: Stages) -> Value:
        """sum / 2 ** shift + offset, in three cycles."""
        regs = self.regs
        coarse = pipe.register(self.sum.shift_left(KERNEL_FRACTION + 1) >> regs.shift[3:].shift_left(3))
        doubled = pipe.register(saturate(coarse, signed(SCALED_BITS + 7)) >> regs.shift[:3])
        rounding = pipe.register(Mux(regs.gaussian, 0, regs.offset).shift_left(1) | 1)
        return pipe.register((saturate(doubled, signed(SCALED_BITS)) + rounding).shift_right(1))

    def _entry(self, pipe: Stages, exponent: Value, table: int, latency: int) -> Value:
        entries = exponential_tables()[table].tolist()
        rom = memory.Memory(shape=KERNEL_FRACTION + 1, depth=len(entries), init=entries)
        pipe.m.submodules[f"table_{table}"] = rom
        port = rom.read_port()
        pipe.m.d.comb += port.addr.eq(
            pipe.after(exponent.word_select(TABLES - 1 - table, TABLE_BITS), latency - 1)
        )
        return port.data


def _product(pipe: Stages, a: Value, b: Value) -> Value:
    return round_off(multiply(pipe, a, b, PRODUCT_LATENCY - 1), KERNEL_FRACTION)


def _kernel_register(pipe: Stages, value: Value) -> Value:
    """No value here leaves (-1, 1], so nothing is lost."""
    kept = Signal(KERNEL, reset_less=True)
    pipe.m.d.sync += kept.eq(value)
    return kept
