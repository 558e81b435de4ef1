"""The dictionary's entries: centres, masks and Gaussian kernel values."""

from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.filter import FilterCore

from ..pipeline import Pipeline, Timed, half, overflows, tree_levels, wrap
from .tokens import token_layout


def index_shift(core: FilterCore) -> int:
    """The low bits of a distance that the kernel table does not see."""
    return core.distance_bits - core.exponential_bits


class KernelPair(wiring.Component):
    """Two entries, which share their tables because a block RAM has two ports. The last pair may have one.

    `write` makes `x` the centre of the `chosen` entry. `count` marks each row that is learned, some stages
    after it has passed `mask_time`, and `ahead` is the number of rows between those two points.
    """

    def __init__(self, core: FilterCore, count: int) -> None:
        self.core, self.count = core, count
        self.mask_time = 2 + tree_levels(core.features)
        self.hit_time = self.mask_time + 2
        self.latency = self.hit_time + 2
        wait_bits = core.max_delay.bit_length()
        code_bits = int(core.history_codes(core.kernel_table).max()).bit_length()
        super().__init__(
            {
                "x": In(token_layout(core)["x"].shape),
                "write": In(1),
                "chosen": In(count),
                "wait": In(wait_bits),
                "count_row": In(1),
                "ahead": In(3),
                "fresh": In(1),  # at `mask_time`: the chosen entry was made from this row
                "threshold": In(core.distance_bits),  # mu0, with the bias that distances carry
                "hits": Out(count),
                "words": Out(data.StructLayout({"code": code_bits, "norm": core.norm_fraction + 1})).array(
                    count
                ),
                "waits": Out(wait_bits).array(count),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        p = Pipeline()
        m, core = p.m, self.core
        near = signed(core.difference_bits)
        differences, blocked = [], []
        for j in range(self.count):
            centre, visible = self._entry(p, j)
            whole = [p.register(x - c, "difference") for x, c in zip(self.x, centre)]
            differences.append([Timed(wrap(value, near), 1) for value in whole])
            # Where a difference would saturate the kernel is zero, so the entry is masked instead.
            far = Timed(p.register(Cat(overflows(value, near) for value in whole).any(), "far"), 2)
            blocked.append(p.step(lambda far, seen: far | ~seen, far, Timed(visible, self.mask_time)))

        squares = [self._squares(p, feature, values) for feature, values in enumerate(zip(*differences))]
        indices = []
        for j, parts in enumerate(zip(*squares)):
            distance = p.tree(parts)
            assert distance.time == blocked[j].time
            masked = p.wire(blocked[j].value | distance.value[core.distance_bits :].any(), "masked")
            distance = distance.map(lambda v: wrap(v, unsigned(core.distance_bits)))
            m.d.sync += self.hits[j].eq(~masked & (distance.value <= self.threshold))
            index = Mux(masked, 2**core.exponential_bits - 1, distance.value[index_shift(core) :])
            indices.append(Timed(p.register(index, "index"), self.hit_time))

        table = core.norm_table.astype(np.int64) << len(self.words[0].code) | core.history_codes(
            core.kernel_table
        )
        for word, read in zip(self.words, p.table(table, indices, style="block")):
            m.d.comb += word.eq(p.at(read, self.latency))
        return p.finish()

    def _entry(self, p: Pipeline, j: int) -> tuple[Any, Value]:
        """An entry's centre, and whether the row at `mask_time` may see it."""
        m, wait = p.m, self.waits[j]
        centre, occupied = Signal.like(self.x, name="centre", reset_less=True), Signal()
        with m.If(self.write & self.chosen[j]):
            m.d.sync += [centre.eq(self.x), occupied.eq(1), wait.eq(self.wait)]
        with m.Elif(self.count_row & (wait != 0)):
            m.d.sync += wait.eq(wait - 1)
        return centre, occupied & (wait <= self.ahead) | self.fresh & self.chosen[j]

    def _squares(self, p: Pipeline, feature: int, differences: tuple[Timed, ...]) -> list[Timed]:
        """One feature's rounded squares, two stages later. The first carries the table index's rounding."""
        core = self.core
        shift = 2 * core.feature_fraction - core.distance_fraction
        offset = half(shift) + (half(index_shift(core)) << shift if feature == 0 else 0)
        if 0 <= feature - core.square_rams < core.square_multipliers:
            products = [p.step(lambda v: v * v, difference) for difference in differences]
            sums = [p.step(lambda v: v + offset, product) for product in products]
            return [total.map(lambda v: v[shift : shift + core.distance_bits + 1]) for total in sums]

        size = 1 << core.difference_bits
        signed_values = (np.arange(size, dtype=np.int64) + size // 2) % size - size // 2
        table = np.minimum(signed_values**2 + offset >> shift, 2**core.distance_bits - 1)
        if feature < core.square_rams:
            return [p.step(lambda v: v, read) for read in p.table(table, differences, style="block")]

        # Half the table will do for magnitudes. The most negative difference is as far as the next one.
        def magnitude(v: Value) -> Value:
            return Mux(v[-1] & (v[:-1] == 0), size // 2 - 1, abs(v)[:-1])

        return p.table(table[: size // 2], [p.step(magnitude, value) for value in differences], style="logic")
