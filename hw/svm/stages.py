"""Registers between stages, and the streams that run through them."""

from typing import Any

from amaranth import Value
from amaranth.lib import data, stream

from ..pipeline import Pipeline, Timed


class Stages(Pipeline):
    """Counts each delay from the value itself, as the solver's loops have no first stage."""

    def after(self, value: Any, cycles: int) -> Value:
        return self.at(Timed(value), cycles)

    def event(self, bit: Value, cycles: int = 1) -> Value:
        """Delay a bit that starts something, through registers that a reset empties."""
        for _ in range(cycles):
            bit = self.register(bit, "event", reset=True)
        return bit


def pulse(fields: dict[str, Any]) -> stream.Signature:
    """A stream that cannot be held up."""
    return stream.Signature(data.StructLayout(fields), always_ready=True)
