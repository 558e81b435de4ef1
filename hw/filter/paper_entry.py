"""The operators of Fraser and Leong's datapath, and the two halves of one of its entries."""

from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal, Value, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.filter_paper import EXPONENT_BITS, Chain, PaperCore, registered

from ..pipeline import Pipeline, Timed, overflows, round_off, wrap
from .state import store
from .tokens import slot_bits, token_layout


class Loop:
    """Builds the operators of one feedback loop, each with a register if the placement gave it one."""

    def __init__(self, p: Pipeline, core: PaperCore, chain: Chain, stages: int) -> None:
        self.p, self.core, self.chain, self.registered = p, core, chain, registered(chain, stages)

    def step(self, name: str, function: Any, *inputs: Timed) -> Timed:
        return self.p.step(function, *inputs, register=name in self.registered)

    def multiply(self, name: str, a: Timed, b: Timed, dropped: int | None = None) -> Timed:
        """A product in the word's format, or else less that many low bits."""
        shift = self.core.kernel_fraction if dropped is None else dropped
        narrow = round_off if self.core.rounding else Value.shift_right
        return self.step(name, lambda x, y: narrow(x * y, shift), a, b)

    def total(self, leaves: list[Timed]) -> Timed:
        return self.p.tree(leaves, [name in self.registered for name in self.chain if name.startswith("sum")])

    def look_up(self, table: np.ndarray, argument: Timed) -> Timed:
        """A falling function of an unsigned argument, whose top bits are the address."""
        core, p = self.core, self.p
        rest, width = len(argument.value) - core.table_bits, int(table.max()).bit_length()
        words = table.astype(np.int64)
        if core.interpolated:
            words |= -np.diff(words, append=words[-1]) << width
        (word,) = p.table(words, [argument.map(lambda v: v[rest:])], register="address" in self.registered)
        word = self.step("look_up", lambda v: v, word)
        value = word.map(lambda v: v[:width])
        if not core.interpolated:
            return value
        fall = self.multiply("slope", word.map(lambda v: v[width:]), argument.map(lambda v: v[:rest]), rest)
        return self.step("interpolate", lambda v, less: (v - less)[:width], value, fall)


class PaperKernel(wiring.Component):
    """A centre and its kernel value. All but `x` and the settings belong to the stage of the decision."""

    def __init__(self, core: PaperCore) -> None:
        self.core, self.latency = core, core.full_rate_dictionary_delay - 1
        features, wait_bits = token_layout(core)["x"].shape, core.max_delay.bit_length()
        super().__init__(
            {
                "x": In(features),
                "gamma": In(core.word_bits - 1),
                "mu0": In(core.word_bits - 1),
                "write": In(1),
                "new_centre": In(features),
                "new_wait": In(wait_bits),
                "count_row": In(1),
                "hit": Out(1),
                "wait": Out(wait_bits),
                "kernel": Out(core.kernel_bits),  # a stage later
            }
        )

    def elaborate(self, platform: Any) -> Module:
        p, core = Pipeline(), self.core
        m, loop = p.m, Loop(p, core, core.dictionary_chain, core.full_rate_dictionary_delay)
        centre = Signal.like(self.x, name="centre", reset_less=True)
        near, word = signed(core.difference_bits), unsigned(core.word_bits - 1)
        span = unsigned(core.kernel_fraction + EXPONENT_BITS)

        differences = [
            loop.step("subtract", Value.__sub__, Timed(x), Timed(c)) for x, c in zip(self.x, centre)
        ]
        narrow = [difference.map(lambda v: wrap(v, near)) for difference in differences]
        squares = [loop.multiply("square", v, v).map(lambda v: v.as_unsigned()[:-1]) for v in narrow]
        distance = loop.total(squares)
        argument = loop.multiply(
            "gamma", distance.map(lambda v: wrap(v, word)), Timed(self.gamma, distance.time)
        )
        kernel = loop.look_up(core.kernel_table, argument.map(lambda v: wrap(v, span)))

        # Where the paper's words would wrap round, the kernel is zero. No operator waits for that test.
        def beyond(timed: Timed, shape: Shape) -> Timed:
            return p.delay(timed, min(timed.time + 1, kernel.time)).map(lambda v: overflows(v, shape))

        wide = p.step(
            lambda *flags: Cat(flags).any(), *(beyond(d, near) for d in differences), register=False
        )
        far = p.step(
            lambda *flags: Cat(flags).any(),
            wide,
            beyond(distance, word),
            beyond(argument, span),
            register=False,
        )
        hit = loop.step("compare", lambda k, far: (k >= self.mu0) & ~far, kernel, far)
        assert hit.time == self.latency

        occupied, visible = Signal(), Signal()
        m.d.comb += self.hit.eq(hit.value & visible)
        m.d.sync += self.kernel.eq(Mux(visible & ~p.at(far, hit.time), p.at(kernel, hit.time), 0))
        with m.If(self.write):
            m.d.sync += [centre.eq(self.new_centre), self.wait.eq(self.new_wait), occupied.eq(1)]
            m.d.sync += [visible.eq(self.new_wait == 0), self.kernel.eq(int(core.kernel_table[0]))]
        with m.Elif(self.count_row & occupied & ~visible):
            m.d.sync += [self.wait.eq(self.wait - 1), visible.eq(self.wait == 1)]
        return p.finish()


class PaperWeight(wiring.Component):
    """A weight and its pending updates. `kernel`, `write` and `write_slot` come as the row reads the weight.

    `read_slot` comes `lead` stages before that, `step` in the update's multiplier, and `clear` one before.
    """

    def __init__(self, core: PaperCore) -> None:
        placed = registered(core.weight_chain, core.full_rate_delay)
        self.core, self.lead = core, 1 + len(placed & {"fetch", "update"})
        super().__init__(
            {
                "kernel": In(core.kernel_bits),
                "step": In(signed(core.word_bits)),
                "read_slot": In(slot_bits(core)),
                "clear": In(1),
                "write": In(1),
                "write_slot": In(slot_bits(core)),
                "pending": Out(core.kernel_bits),  # with `step`
                "weight": Out(signed(core.accumulator_bits)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        p, core, now = Pipeline(), self.core, self.lead
        m, loop = p.m, Loop(p, core, core.weight_chain, core.full_rate_delay)
        at_once = self.lead == core.full_rate_delay
        slots = Timed(self.write_slot, now), Timed(self.read_slot)
        pending = loop.step(
            "fetch", lambda v: v, store(p, Timed(self.kernel, now), self.write, *slots, at_once)
        )
        update = loop.multiply("update", Timed(self.step, pending.time), pending)
        total = Signal.like(self.weight, name="total", reset_less=True)
        m.d.sync += total.eq(Mux(self.clear, 0, total + update.value))
        m.d.comb += [self.pending.eq(pending.value), self.weight.eq(total)]
        return p.finish()
