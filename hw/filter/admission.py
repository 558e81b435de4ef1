"""Decides which rows enter the dictionary, and which entries they replace."""

from typing import Any

from amaranth import Cat, Mux, Signal, Value

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_base import FilterBase
from pynq_kaf.cores.filter_stream import Counter, Op, Word

from ..pipeline import Pipeline, Timed, choose
from .registers import Registers
from .state import sets
from .tokens import Ops


class SecondChance:
    """An entry's bit is set when a row comes near it, and cleared by a pointer that passes every fourth row.

    `stale` says that the pointed entry's bit is clear. A novel row, which comes again, has no hits and
    cannot move the pointer, so only the sweep waits for that verdict.
    """

    def __init__(self, core: FilterCore, regs: Registers) -> None:
        self.core, self.regs = core, regs
        self.pointer = Signal(range(max(2, core.entries)))
        self.sweep = Signal(2)
        self.used = Signal(core.entries)
        self.stale = Signal()

    def build(
        self, p: Pipeline, ops: Ops, token: dict[str, Timed], hits: Timed, row: Value, novel: Value
    ) -> None:
        m, regs, time = p.m, self.regs, hits.time
        pointer, used = self.pointer, self.used
        # The pointer rests for at least three clocks, which leaves time to prepare its next move.
        last = p.register(regs.max_size - 1)
        following = p.register(Mux(pointer >= last, 0, pointer + 1)[: len(pointer)], "following")
        pointed = p.register(Cat(pointer == j for j in range(len(used))), "pointed")
        turning = p.register(regs.replace & (regs.size == regs.max_size), "turning")
        alone = p.register(regs.max_size == 1)
        marking = p.wire(row & regs.replace, "marking")
        advance = p.wire(row & turning & (self.sweep == 3) & ~self.stale, "advance")

        def marked(index: Value, forget: Value | int) -> Value:
            return choose(index, *used) & ~Value.cast(forget) | marking & choose(index, *hits.value)

        m.d.sync += [
            used.eq(Mux(advance, used & ~pointed, used) | Mux(marking, hits.value, 0)),
            self.stale.eq(~Mux(advance, marked(following, alone), marked(pointer, 0))),
            pointer.eq(Mux(advance, following, pointer)),
            self.sweep.eq(self.sweep + (row & ~novel)),
        ]
        value, age = p.at(token["data"], time), token["age"]
        with m.If(sets(p, ops, age, time, Counter.POINTER)):
            m.d.sync += pointer.eq(value)
        with m.If(sets(p, ops, age, time, Counter.SWEEP)):
            m.d.sync += self.sweep.eq(value)
        with m.If(sets(p, ops, age, time, Counter.USED)):
            m.d.sync += used.eq(Cat(value[0], used))

    def words(self, p: Pipeline, entry: Timed) -> dict[int, Timed]:
        used = p.select(entry, [Timed(bit, entry.time) for bit in self.used])
        counters = {Word.POINTER: self.pointer, Word.SWEEP: self.sweep}
        return {Word.USED: used} | {word: Timed(value, used.time) for word, value in counters.items()}


def guard(p: Pipeline, core: FilterBase, ops: Ops, token: dict[str, Timed], time: int, row: Value) -> Signal:
    """The number of rows that may not yet be admitted. Whoever admits one reloads it."""
    m, left = p.m, Signal(range(core.max_delay + 1), name="guard_left")
    with m.If(sets(p, ops, token["age"], time, Counter.GUARD_LEFT)):
        m.d.sync += left.eq(p.at(token["data"], time))
    with m.Elif(row & (left != 0)):
        m.d.sync += left.eq(left - 1)
    return left


def admission(
    p: Pipeline,
    core: FilterCore,
    regs: Registers,
    ops: Ops,
    token: dict[str, Timed],
    hits: Timed,
    replay: Any,
) -> tuple[Ops, dict[int, Timed]]:
    """Drive `replay`. Returns the ops of the tokens that stand, and the words to read.

    Every row is assumed not to be novel. One that is gets flushed, with all the tokens behind it.
    """
    m = p.m
    known = p.any(hits.map(lambda v, j=j: v[j]) for j in range(core.entries))  # type: ignore[misc]
    time = max(known.time, hits.time + 1)
    row, novel = Signal(), Signal()
    first = ops.when(time - 1, Op.LEARN) & ~p.at(token["bank"], time - 1)  # of its row's tokens
    m.d.sync += row.eq(first & ~novel & ~replay.valid)
    chance = SecondChance(core, regs)
    chance.build(p, ops, token, p.delay(hits, time), row, novel)
    guard_left = guard(p, core, ops, token, time, row)

    with m.If(ops.when(1, Op.CENTRE) & (p.at(token["entry"], 1) == regs.size)):
        m.d.sync += regs.size.eq(regs.size + 1)
    full = p.register(regs.size >= regs.max_size, "full")
    growing, replacing = (
        p.register(regs.admitting & kind) for kind in (regs.size < regs.max_size, regs.replace)
    )
    wanted = (guard_left == 0) & (growing | replacing & chance.stale)
    m.d.comb += novel.eq(row & ~p.at(known, time) & wanted)
    m.d.sync += [
        replay.valid.eq(novel),
        replay.replacing.eq(full),
        replay.entry.eq(Mux(full, chance.pointer, regs.size)),
        replay.index.eq(p.at(token["index"], time)),
        regs.replacements.eq(regs.replacements + (replay.valid & replay.replacing)),
    ]
    with m.If(replay.valid):
        m.d.sync += guard_left.eq(regs.guard)

    standing = Signal(Op)
    m.d.sync += standing.eq(Mux(novel | replay.valid, Op.IDLE, ops.at(time)))
    words = chance.words(p, p.delay(token["entry"], time + 1))
    return Ops(p, standing, time + 1), words | {Word.GUARD_LEFT: Timed(guard_left, time + 1)}
