"""From a dot product or a squared distance to a kernel value."""

from typing import Any, ClassVar

from amaranth import Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import (
    DEGREE_BITS,
    KERNEL_BITS,
    KERNEL_FRACTION,
    LAPS,
    SHIFT_BITS,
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
LAP = 2 * PRODUCT_LATENCY  # no multiple of LAPS, so values that enter LAPS cycles apart never meet


def takes_laps(regs: Any) -> Value:
    """Whether the kernel is a polynomial of degree 4 or more."""
    return ~regs.gaussian & regs.degree[2:].any()


def after_laps(pipe: Stages, regs: Any, bit: Value) -> Value:
    """A bit that keeps level with a value, if that goes round again."""
    laps = pipe.register(takes_laps(regs))
    return Mux(laps, pipe.event(bit & laps, (LAPS - 1) * LAP), bit)


class KernelFunction(wiring.Component):
    """Takes one sum per clock, on two multipliers.

    The Gaussian is the product of a table's entry for each field of its exponent. For the polynomial, the
    first multiplier squares and the second multiplies by the base, if a bit of the degree says so. Above
    degree 3 a value goes round LAPS times, so sums must come a multiple of LAPS cycles apart.
    """

    latency = 3 + 1 + 1 + LAP + 2
    settings: ClassVar = {"gaussian": 1, "degree": DEGREE_BITS, "shift": SHIFT_BITS, "offset": KERNEL}

    def __init__(self, sum_shape: Shape) -> None:
        ports = {"sum": In(sum_shape), "valid": In(1), "value": Out(KERNEL), "saturated": Out(1)}
        super().__init__(ports | {name: In(shape) for name, shape in self.settings.items()})

    def elaborate(self, platform: Any) -> Module:
        pipe = Stages()
        m = pipe.m
        gaussian, degree, laps = (
            pipe.register(bits) for bits in (self.gaussian, self.degree, takes_laps(self))
        )
        scaled = self._scale(pipe)

        too_high, too_low = pipe.wire(scaled > ONE), pipe.wire(scaled <= -ONE)
        clamped = _kernel_register(pipe, Mux(too_high, ONE, Mux(too_low, 1 - ONE, scaled)))
        saturated = pipe.after((too_high | too_low) & ~gaussian, self.latency - 4)
        m.d.comb += self.saturated.eq(pipe.register(after_laps(pipe, self, saturated)))

        enters, product, lapped_base = pipe.after(self.valid, 4), Signal(KERNEL), Signal(KERNEL)
        base = _kernel_register(pipe, Mux(enters, clamped, lapped_base))
        power = pipe.wire(Mux(enters, Mux(Mux(laps, degree[3], degree[1]), clamped, ONE), product))
        pair = [
            _kernel_register(pipe, Mux(gaussian, self._entry(pipe, scaled, n, 1), power)) for n in range(2)
        ]
        square = _kernel_register(pipe, _product(pipe, *pair))

        first_lap = pipe.after(enters & laps, PRODUCT_LATENCY)
        multiplies = Mux(first_lap, degree[2], Mux(pipe.after(first_lap, LAP), degree[1], degree[0]))
        late_base = pipe.after(base, PRODUCT_LATENCY - 1)
        entry = self._entry(pipe, scaled, 2, 1 + PRODUCT_LATENCY)
        factor = _kernel_register(pipe, Mux(gaussian, entry, Mux(multiplies, late_base, ONE)))
        m.d.comb += product.eq(_product(pipe, square, factor))
        m.d.comb += lapped_base.eq(pipe.after(late_base, PRODUCT_LATENCY))

        whole = Mux(gaussian, scaled[TABLES * TABLE_BITS : SCALED_BITS - 1], 0)
        doubled = pipe.register(pipe.register(product).shift_left(1) >> pipe.after(whole, self.latency - 5))
        m.d.comb += self.value.eq(_kernel_register(pipe, round_off(doubled, 1)))
        return pipe.finish()

    def _scale(self, pipe: Stages) -> Value:
        """sum / 2 ** shift + offset, in three cycles."""
        coarse = pipe.register(self.sum.shift_left(KERNEL_FRACTION + 1) >> self.shift[3:].shift_left(3))
        doubled = pipe.register(saturate(coarse, signed(SCALED_BITS + 7)) >> self.shift[:3])
        rounding = pipe.register(Mux(self.gaussian, 0, self.offset).shift_left(1) | 1)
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
