"""Squared distances. A square comes from block RAM, a multiplier or logic, as the part has room."""

import operator
from itertools import combinations

import numpy as np
from amaranth import Cat, Const, Value

from pynq_kaf.cores.filter import FilterCore

from ..pipeline import Pipeline, Timed, half, tree_levels

DIGIT = 3  # bits, so that a product of two digits is one LUT deep


def index_shift(core: FilterCore) -> int:
    """The low bits of a distance that the kernel table does not see."""
    return core.distance_bits - core.exponential_bits


def distances(
    p: Pipeline, core: FilterCore, differences: list[list[Timed]], rams: int, multipliers: int
) -> list[Timed]:
    """For one or two entries, the sum of the rounded squares, plus the half that rounds the table's index.

    A sum may be too small only where it is already beyond the table's range.
    """
    shift = 2 * core.feature_fraction - core.distance_fraction
    offsets = [half(shift) + (half(index_shift(core)) << shift)] + [half(shift)] * (core.features - 1)
    stored = [
        _from_ram(p, core, list(values), offset, shift)
        for values, offset in list(zip(zip(*differences), offsets))[:rams]
    ]

    def add_square(product: Value, addend: Value) -> Value:
        return (product + addend)[shift : shift + core.distance_bits + 2]

    totals = []
    for j, values in enumerate(differences):
        early, late = [squares[j] for squares in stored], []
        for feature, (value, offset) in list(enumerate(zip(values, offsets)))[rams:]:
            if feature >= rams + multipliers:
                late.append(_from_logic(p, value, offset, shift))
                continue
            # A hard multiplier comes with an adder, which does for one node of the tree.
            addend = Timed(Const(offset))
            if early:
                addend = early.pop().map(lambda v: Cat(Const(half(shift), shift), v))
            factor = p.register(value.value, "factor")
            product = Timed(p.product(factor, factor), value.time + 2)
            late.append(p.step(add_square, product, addend))
        totals.append(_sum_earliest_first(p, early + late))
    return totals


def _from_ram(
    p: Pipeline, core: FilterCore, differences: list[Timed], offset: int, shift: int
) -> list[Timed]:
    size = 1 << core.difference_bits
    values = (np.arange(size, dtype=np.int64) + size // 2) % size - size // 2
    table = np.minimum(values**2 + offset >> shift, 2**core.distance_bits - 1)
    return [p.step(lambda v: v, read) for read in p.table(table, differences, style="block")]


def _from_logic(p: Pipeline, difference: Timed, offset: int, shift: int) -> Timed:
    """Long multiplication, with a small table for each two digits of the magnitude."""

    def absolute(v: Value) -> Value:  # but for the most negative value, which is taken for the next one
        return ((v[:-1] ^ v[-1].replicate(len(v) - 1)) + (v[-1] & v[:-1].any()))[:-1]

    magnitude = p.step(absolute, difference)
    bits, parts = len(magnitude.value), []
    exact = min(shift, 2 * DIGIT + 1)  # only the lowest table has bits below this
    for low, high in combinations(range(0, bits, DIGIT), 2):
        address = Cat(magnitude.value[low : low + DIGIT], magnitude.value[high : high + DIGIT])
        b, a = np.divmod(np.arange(1 << len(address)), 1 << DIGIT)
        a, b = a << low, b << high
        table = 2 * a * b + (b * b if high == low + DIGIT else 0) + (a * a + offset if high == DIGIT else 0)
        zeros = exact if high == DIGIT else low + high + 1
        (part,) = p.table(table >> zeros, [Timed(address, magnitude.time)], register=False, style="logic")
        parts.append(part.map(operator.methodcaller("shift_left", zeros - exact)))
    levels = tree_levels(len(parts))
    total = p.tree(parts, [level >= levels - 2 for level in range(levels)])
    return total.map(lambda v: v[shift - exact : 2 * bits + 1 - exact])


def _sum_earliest_first(p: Pipeline, terms: list[Timed]) -> Timed:
    while len(terms) > 1:
        first, second, *rest = sorted(terms, key=lambda term: term.time)
        terms = [*rest, p.step(operator.add, first, second)]
    return terms[0]
