"""Tokens: the rows and commands that flow through the filter, one to a stage and always in order."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In

from pynq_kaf.cores.filter_base import FilterBase
from pynq_kaf.cores.filter_stream import COMMAND, Op

from ..pipeline import Pipeline, Timed

RING_BITS = 7  # of an index into the ring of waiting tokens
LANES = 2  # the values that come in one clock: a newer, from an even channel, and an older

ROWS = (Op.LEARN, Op.PREDICT, Op.SKIP, Op.GAP)
AGEING = (Op.LEARN, Op.GAP)  # the rows that apply the oldest pending update, and add one

# Which lanes hold a sample, and whether they complete a record. The bits are those of `Shift`.
SHIFT = data.StructLayout({"one": 1, "two": 1, "last": 1})


def slot_bits(core: FilterBase) -> int:
    """The address width of the memories that hold pending updates and delayed samples."""
    return max(2, (core.max_delay - 1).bit_length())


def token_layout(core: FilterBase) -> data.StructLayout:
    """A row's data is its target, and its base is what the prediction counts from.

    A command has its operand in both. Only the base holds all of it.
    """
    kernel_bits = int(core.history_codes(core.kernel_table).max()).bit_length()
    widths = core.saturated_target_bits, core.error_bits, core.step_bits, core.feature_bits, core.tap_bits
    return data.StructLayout(
        {
            "op": Op,
            "bank": 1,
            "entry": range(max(2, core.slots)),
            "age": max(slot_bits(core), SHIFT.size),
            "data": signed(max(*widths, core.gain_bits, kernel_bits, 10)),
            "base": signed(max(core.raw_bits, COMMAND["data"])),
            "x": data.ArrayLayout(signed(core.feature_bits), core.features),
            "shift": SHIFT,
            "taps": data.ArrayLayout(signed(core.tap_bits), LANES if core.linear_taps else 0),
        }
    )


def token_ports(core: FilterBase, *names: str) -> dict[str, Any]:
    """Input ports for those fields of a token."""
    return {name: In(token_layout(core)[name].shape) for name in names}


def shift_flag(shift: Timed, name: str) -> Timed:
    return shift.map(lambda bits: SHIFT(Value.cast(bits))[name])


def place_in_record(m: Module, core: FilterBase, shift: Value) -> Signal:
    """Counts the clocks in which the record that is arriving has brought samples so far."""
    flags, place = SHIFT(shift), Signal(range(core.max_channels // LANES), name="place")
    with m.If(flags.one):
        m.d.sync += place.eq(Mux(flags.last, 0, place + 1))
    return place


def token_fields(token: Any) -> dict[str, Timed]:
    """The fields apart, so that each is delayed only as far as it is needed."""
    return {name: Timed(Value.cast(token[name])) for name, _ in token.shape()}


class Ops:
    """The op of the token in each stage. Unlike data, ops are cleared by reset, and by `flush`."""

    def __init__(self, p: Pipeline, op: Any, time: int = 0, flush: Value | None = None) -> None:
        self._p, self.start, self._flush = p, time, flush
        self._line = [Value.cast(op)]
        self._strobes: dict[tuple[int, tuple[Op, ...]], Value] = {}

    def at(self, time: int) -> Value:
        assert time >= self.start
        while len(self._line) <= time - self.start:
            self._line.append(self._register(self._line[-1], "op"))
        return self._line[time - self.start]

    def when(self, time: int, *ops: Op) -> Value:
        """Whether the token in a stage is one of `ops`. It is decoded a stage early if it can be."""
        if (time, ops) not in self._strobes:
            early = time > self.start
            found = Cat(self.at(time - early) == op for op in ops).any()
            name = f"is_{ops[0].name.lower()}"
            self._strobes[time, ops] = self._register(found, name) if early else self._p.wire(found, name)
        return self._strobes[time, ops]

    def stage(self, time: int) -> Timed:
        return Timed(self.at(time), time)

    def timed(self, time: int, *ops: Op) -> Timed:
        return Timed(self.when(time, *ops), time)

    def _register(self, value: Value, name: str) -> Signal:
        return self._p.register(
            value if self._flush is None else Mux(self._flush, 0, value), name, reset=True
        )
