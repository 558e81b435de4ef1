"""The normalised step size, which does not depend on the weights and so is outside their loop."""

from typing import Any

from amaranth import unsigned

from pynq_kaf.cores.filter import FilterCore

from ..pipeline import Pipeline, Timed, round_off, saturate, wrap


def gain(p: Pipeline, core: FilterCore, regs: Any, norms: list[Timed]) -> Timed:
    """`eta / (eps + sum(norms))`, from a table of reciprocals between 1 and 2."""
    largest = 2 ** len(regs.eps) - 1 + (core.entries << core.norm_fraction)
    bits = largest.bit_length()
    total = p.tree([*norms, Timed(regs.eps, norms[0].time)], 2)
    normal, places = p.normalise(total.map(lambda v: wrap(v, unsigned(bits))))
    index = normal.map(lambda v: v[-1 - core.reciprocal_bits : -1])
    (reciprocal,) = p.table(core.reciprocal_table, [index], style="logic")
    product = p.multiply(reciprocal, Timed(p.register(regs.eta), reciprocal.time))

    # Shifting right by the leading bit's place leaves `excess` fraction bits, of which one is for rounding.
    excess = core.ETA_FRACTION + core.reciprocal_fraction - core.norm_fraction - core.gain_fraction
    lead = p.step(lambda n: (bits - 1 - n)[: len(n)], places)
    twice = p.shift_right(product.map(lambda v: v.shift_right(excess - 1)), lead)
    rounded = p.step(lambda v: round_off(v, 1), twice)
    return p.step(lambda v: saturate(v, unsigned(core.gain_bits)), rounded)
