"""Tokens: the rows and commands that flow through the filter, one to a stage and always in order."""

from typing import Any

from amaranth import Cat, Mux, Signal, Value, signed
from amaranth.lib import data

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_stream import Op

from ..pipeline import Pipeline, Timed

RING_BITS = 7  # of an index into the ring of waiting tokens


def slot_bits(core: FilterCore) -> int:
    """The address width of the memories that hold pending updates and delayed samples."""
    return max(2, (core.max_delay - 1).bit_length())


def token_layout(core: FilterCore) -> data.StructLayout:
    """A row's data is its target, and a command's is its operand."""
    unsigned_bits = max(core.gain_bits, core.kernel_bits + 3, 10)
    data_bits = max(core.error_bits, core.step_bits, core.feature_bits, unsigned_bits)
    return data.StructLayout(
        {
            "op": Op,
            "entry": range(max(2, core.entries)),
            "age": slot_bits(core),
            "data": signed(data_bits),
            "base": signed(core.raw_bits),
            "x": data.ArrayLayout(signed(core.feature_bits), core.features),
        }
    )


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

    def timed(self, time: int, *ops: Op) -> Timed:
        return Timed(self.when(time, *ops), time)

    def _register(self, value: Value, name: str) -> Signal:
        return self._p.register(
            value if self._flush is None else Mux(self._flush, 0, value), name, reset=True
        )
