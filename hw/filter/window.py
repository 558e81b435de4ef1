"""The kernel's window on the row, which takes one or two values a clock."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value

from pynq_kaf.cores.filter_base import FilterBase

from ..pipeline import Pipeline, Timed
from .tokens import shift_flag


def tap_line(m: Module, lanes: Sequence[Value], one: Value, two: Value, length: int) -> list[Signal]:
    """The latest values, newest first."""
    line = [Signal(lanes[0].shape(), name="tap", reset_less=True) for _ in range(length)]
    with m.If(one):
        for tap, by_one, by_two in zip(line, [lanes[0], *line], [*lanes, *line]):
            m.d.sync += tap.eq(by_one if by_one is by_two else Mux(two, by_two, by_one))
    return line


def delayed_lanes(
    p: Pipeline, core: FilterBase, lanes: list[Timed], shift: Timed, offset: Value
) -> list[Timed]:
    """The values that came `offset` values before these. Even and odd ones have a memory each."""
    m, time = p.m, lanes[0].time
    one, two = (shift_flag(shift, name) for name in ("one", "two"))
    newest = Signal(range(core.max_row), reset_less=True)
    m.d.sync += newest.eq(newest + Cat(p.at(one, time - 1) & ~p.at(two, time - 1), p.at(two, time - 1)))
    written = Timed(newest, time)
    wanted = p.step(lambda v: (v - offset)[: len(v)], written)

    def address(index: Timed, bank: int) -> Timed:
        return p.step(lambda v: (v - bank)[1 : len(v)], index)

    banks = []
    for bank in range(2):
        write, read = p.ram(len(lanes[0].value), core.max_row // 2)
        takes_newer = newest[0] == bank
        m.d.comb += [
            write.en.eq(p.register(Mux(takes_newer, p.at(one, time), p.at(two, time)))),
            write.data.eq(p.register(Mux(takes_newer, lanes[0].value, lanes[1].value))),
            write.addr.eq(address(written, bank).value),
            read.addr.eq(address(wanted, bank).value),
        ]
        banks.append(Timed(p.register(read.data, "banked"), time + 3))
    odd = wanted.map(lambda v: v[0])
    return [p.step(Mux, odd, *banks[::-1]), p.step(Mux, odd, *banks)]
