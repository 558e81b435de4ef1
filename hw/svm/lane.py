"""One lane of the solver: its share of the row cache, of the gradients and of the search."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import DIGIT_BYTES, GRADIENT_BITS, KERNEL_BITS, KERNEL_FRACTION, SvmCore

from ..pipeline import choose, overflows
from .arithmetic import LOG_LATENCY, coarse_log, multiply
from .kernel_function import KERNEL
from .stages import Stages

GRADIENT = signed(GRADIENT_BITS)
PLACES = 8 - DIGIT_BYTES + 1  # the bytes of a step at which a digit can start
DIGIT = data.StructLayout({"value": 8 * DIGIT_BYTES, "place": range(PLACES)})
FREEDOM = data.StructLayout({"rise": 1, "fall": 1})
BLOCK_WORDS = 1024  # kernel values in one block RAM

# Cycles after the cache's addresses.
READ_STAGE = 2  # `a`, `b` and, unless it is being updated, `gradient`
UPDATE_STAGE = 6  # `gradient` while it is being updated
SCORE_STAGE = 7  # the scores and `overflow`


def to_score(key: Value, eligible: Value) -> Value:
    """An unsigned number that orders the eligible keys, and puts all others below them."""
    return Cat(key[:-1], ~key[-1], eligible)


def from_score(score: Value) -> Value:
    return Cat(score[:-2], ~score[-2]).as_signed()


class Lane(wiring.Component):
    """Reads two kernel rows, `a` and `b`, and scores one variable per clock.

    To update, it takes digit * (a - b) from the gradient. `rise` is then highest for the largest gradient
    that can rise, and `fall` for the smallest that can fall. To rank, `b` is the diagonal, and `fall` is
    highest for the partner of the pivot that gains most. The sweeper times the inputs.
    """

    def __init__(self, core: SvmCore) -> None:
        self.core = core
        address, word = range(core.bank_words), range(core.sample_words // core.lanes)
        super().__init__(
            {
                "address_a": In(address),
                "address_b": In(address),
                "fill": In(1),  # writes `fill_value` at `address_b`
                "fill_value": In(KERNEL),
                "a": Out(KERNEL),
                "b": Out(KERNEL),
                "read_word": In(word),
                "gradient": Out(GRADIENT),
                "digit": In(DIGIT),
                "rank": In(1),
                "pivot_gradient": In(GRADIENT),
                "pivot_diagonal": In(KERNEL),
                # These three come in the cycle before the scores.
                "score_word": In(word),
                "active": In(1),
                "load": In(1),
                "load_value": In(GRADIENT),
                "write": In(1),  # and these two with them
                "write_word": In(word),
                "free": In(1),  # writes `freedom` at `free_word`
                "free_word": In(word),
                "freedom": In(FREEDOM),
                "rise": Out(GRADIENT_BITS + 1),
                "fall": Out(GRADIENT_BITS + 1),
                "overflow": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        pipe = Stages()
        self._cache(pipe)
        exact, lost = self._update(pipe)
        gain, violates = self._rank(pipe)
        updated = pipe.register(Mux(self.load, self.load_value, exact[:GRADIENT_BITS]))[:GRADIENT_BITS]
        gradient = self._table(pipe, "gradients", self.read_word, self.write, self.write_word, updated)
        freedom = FREEDOM(
            self._table(pipe, "freedoms", self.score_word, self.free, self.free_word, self.freedom)
        )

        falling = pipe.register(Mux(self.rank, gain, ~exact[:GRADIENT_BITS]))[:GRADIENT_BITS]
        can_fall = self.active & freedom.fall & (violates | ~self.rank)
        pipe.m.d.comb += [
            self.gradient.eq(pipe.register(gradient)),
            self.rise.eq(to_score(updated, pipe.register(self.active & freedom.rise))),
            self.fall.eq(to_score(falling, pipe.register(can_fall))),
            self.overflow.eq(pipe.register(self.active & ~self.rank & (lost | overflows(exact, GRADIENT)))),
        ]
        return pipe.finish()

    def _cache(self, pipe: Stages) -> None:
        """Vivado rounds a memory's depth up to a power of two, so the bank is made of such parts."""
        m, blocks = pipe.m, -(-self.core.bank_words // BLOCK_WORDS)
        depths = [BLOCK_WORDS << bit for bit in reversed(range(blocks.bit_length())) if blocks >> bit & 1]
        start, found = 0, [Const(0), Const(0)]
        for depth in depths:
            part = memory.Memory(shape=KERNEL, depth=min(depth, self.core.bank_words), init=[])
            m.submodules[f"bank_{start}"] = part
            write = part.write_port()
            for n, address in enumerate((self.address_a, self.address_b)):
                read, inside = part.read_port(), address[depth.bit_length() - 1 :] == start // depth
                m.d.comb += read.addr.eq(address)
                found[n] = Mux(pipe.register(inside), read.data, found[n]) if start else read.data
            m.d.comb += [
                write.addr.eq(address),
                write.en.eq(self.fill & inside),
                write.data.eq(self.fill_value),
            ]
            start += depth
        m.d.comb += [self.a.eq(pipe.register(found[0])), self.b.eq(pipe.register(found[1]))]

    def _table(self, pipe: Stages, name: str, read: Value, enable: Value, write: Value, value: Any) -> Value:
        """A word for each of this lane's variables, in LUTs, since the block RAM has gone to the cache."""
        depth = self.core.sample_words // self.core.lanes
        table = memory.Memory(
            shape=len(Value.cast(value)), depth=depth, init=[], attrs={"ram_style": "distributed"}
        )
        pipe.m.submodules[name] = table
        writer, reader = table.write_port(), table.read_port(domain="comb")
        pipe.m.d.comb += [
            reader.addr.eq(read),
            writer.en.eq(enable),
            writer.addr.eq(write),
            writer.data.eq(value),
        ]
        return reader.data

    def _update(self, pipe: Stages) -> tuple[Value, Value]:
        """The new gradient, and whether the change alone was too large for it."""
        difference = pipe.register((self.a - self.b)[:KERNEL_BITS].as_signed())
        product = multiply(pipe, pipe.register(self.digit.value), difference, 2)
        # Twice the change, so that one subtraction also rounds it.
        changes = [product.shift_left(8 * place + 1 - KERNEL_FRACTION) for place in range(PLACES)]
        bits, place = GRADIENT_BITS + 2, pipe.register(self.digit.place)
        change = pipe.register(choose(place, *changes))
        exact = pipe.wire((self.gradient.shift_left(1) - change[:bits].as_signed()).shift_right(1))
        return exact, overflows(change, signed(bits))

    def _rank(self, pipe: Stages) -> tuple[Value, Value]:
        """The logarithm of gap ** 2 / curvature, and whether the gap is positive."""
        gap = pipe.register(self.pivot_gradient - self.gradient)
        curvature = pipe.register(self.pivot_diagonal + self.b - self.a.shift_left(1))
        gain = 2 * coarse_log(pipe, gap[:-1]) - curvature_log(pipe, curvature)
        violates = pipe.after(gap[:-1].any() & ~gap[-1], LOG_LATENCY + 1)
        return pipe.register(gain), violates


def curvature_log(pipe: Stages, curvature: Value) -> Value:
    """A curvature that rounding has left at or below zero counts as the smallest positive one."""
    return Mux(pipe.after(curvature[-1], LOG_LATENCY), 0, coarse_log(pipe, curvature[:-1]))
