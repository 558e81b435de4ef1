"""The memories that hold pending updates, and the reading of a core's state."""

from typing import Any

from amaranth import Cat, Const, Mux, Signal, Value, unsigned
from amaranth.lib.memory import Memory

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_stream import Op, Word

from ..pipeline import Pipeline, Timed, wrap
from .tokens import Ops, slot_bits


def store(
    p: Pipeline, value: Timed, enable: Value, write_slot: Timed, read_slot: Timed, bypass: bool = False
) -> Timed:
    """Write a value in its own stage, and read one in the stage of `read_slot`, from a small memory.

    With `bypass`, what is being written can be read in the same clock.
    """
    m = p.m
    memory = Memory(shape=value.value.shape(), depth=1 << len(read_slot.value), init=[])
    m.submodules += memory
    write, read = memory.write_port(), memory.read_port(domain="comb")
    m.d.comb += [
        write.en.eq(enable),
        write.addr.eq(p.at(write_slot, value.time)),
        write.data.eq(value.value),
        read.addr.eq(read_slot.value),
    ]
    result = Mux(enable & (write.addr == read.addr), value.value, read.data) if bypass else read.data
    return Timed(result, read_slot.time)


def slots(p: Pipeline, core: FilterCore, ops: Ops, age: Timed, time: int) -> tuple[Timed, Timed]:
    """Where each token writes and reads pending updates. A row writes the next slot and reads an old one."""
    head, learning = Signal(slot_bits(core)), ops.when(time, Op.LEARN)
    p.m.d.sync += head.eq(head + learning)
    aged = p.wire((head - p.at(age, time))[: len(head)], "aged")
    return Timed(Mux(learning, head, aged), time), Timed(aged, time)


def one_hot(core: FilterCore, entry: Value) -> Value:
    return Cat(entry == j for j in range(core.entries))


def pushes(p: Pipeline, core: FilterCore, ops: Ops, entry: Timed, time: int) -> Timed:
    """A bit for each entry that takes a pending kernel value from the token, a stage after `time`."""
    one, every = ops.when(time, Op.KERNEL, Op.WIPE), ops.when(time, Op.LEARN, Op.WIPE_ALL)
    bits = Mux(one, one_hot(core, p.at(entry, time)), 0) | every.replicate(core.entries)
    return Timed(p.register(bits, "push"), time + 1)


def record(p: Pipeline, ops: Ops, op: Op, value: Timed, data: Timed) -> Timed:
    """The value, or the data of a token that sets or wipes it."""
    given = wrap(p.at(data, value.time), value.value.shape())
    return Timed(p.wire(Mux(ops.when(value.time, op, Op.WIPE_ALL), given, value.value), "record"), value.time)


def centre_words(
    p: Pipeline, core: FilterCore, x: Timed, write: Timed, place: Timed, entry: Timed
) -> dict[int, Timed]:
    """A copy of the centres in one memory, which is much cheaper to read than their registers."""
    m = p.m
    memory = Memory(shape=len(x.value), depth=core.entries, init=[], attrs={"no_rw_check": 1})
    m.submodules += memory
    store_port, read = memory.write_port(), memory.read_port()
    m.d.comb += [
        store_port.en.eq(write.value),
        store_port.addr.eq(p.at(place, write.time)),
        store_port.data.eq(p.at(x, write.time)),
        read.addr.eq(entry.value),
    ]
    copy = p.register(read.data, "centre")
    features = (copy.word_select(j, core.feature_bits).as_signed() for j in range(core.features))
    return {Word.CENTRE + j: Timed(feature, entry.time + 2) for j, feature in enumerate(features)}


def entry_words(p: Pipeline, entry: Timed, **columns: list[Timed]) -> dict[int, Timed]:
    """The wait, the pending kernel value and the weight of the entry that a token names."""
    wait, kernel, weight = (p.select(entry, columns[name]) for name in ("waits", "kernels", "weights"))
    wide = weight.map(lambda v: wrap(v, unsigned(64)))
    return {
        Word.WAIT: wait,
        Word.KERNEL: kernel,
        Word.WEIGHT_LOW: wide.map(lambda v: v[:32]),
        Word.WEIGHT_HIGH: wide.map(lambda v: v[32:]),
    }


def read_word(p: Pipeline, data: Timed, words: dict[int, Timed]) -> Timed:
    """The answer to `READ`, extended to 32 bits. A word that the core lacks reads as zero."""
    time = max(word.time for word in words.values())
    nothing = Timed(Const(0), time)
    choices: list[Any] = [p.at(words.get(index, nothing), time) for index in range(max(words) + 1)]
    return p.select(data, [Timed(wrap(choice, unsigned(32)), time) for choice in choices])
