"""The variables' memory, and the step that moves a pair of them."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.svm import COEFFICIENT_BITS, KERNEL_FRACTION, LOG_FRACTION, SvmCore

from ..pipeline import choose
from .arithmetic import LOG_LATENCY, coarse_log, leading
from .kernel_function import KERNEL
from .lane import DIGIT, FREEDOM, GRADIENT, PLACES, curvature_log
from .stages import Stages, pulse

STEP_BITS = COEFFICIENT_BITS - 1
VARIABLE = data.StructLayout({"position": COEFFICIENT_BITS, "width": STEP_BITS})


class Variables(wiring.Component):
    """Each variable lies between 0 and its width. A write also tells its lane which ways it can move."""

    latency = 2  # from `index` to `variable`

    def __init__(self, core: SvmCore) -> None:
        self.core = core
        index = range(core.sample_words)
        super().__init__(
            {
                "index": In(index),
                "variable": Out(VARIABLE),
                "group": Out(COEFFICIENT_BITS).array(
                    core.pipelines
                ),  # its group's positions, a cycle earlier
                "write": In(pulse({"index": index, **VARIABLE.members})),
                "free": Out(pulse({"index": index, "freedom": FREEDOM})),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        pipe = Stages()
        m = pipe.m
        valid, index = pipe.register(self.write.valid), pipe.register(self.write.p.index)
        written = VARIABLE(pipe.register(Cat(self.write.p.position, self.write.p.width)))
        bank_bits, found = self.core.pipelines.bit_length() - 1, []
        for n, position in enumerate(self.group):
            bank = memory.Memory(shape=VARIABLE.size, depth=self.core.groups, init=[])
            m.submodules[f"bank_{n}"] = bank
            writer, reader = bank.write_port(), bank.read_port()
            m.d.comb += [writer.en.eq(valid & (index[:bank_bits] == n)), writer.data.eq(written)]
            m.d.comb += [writer.addr.eq(index[bank_bits:]), reader.addr.eq(self.index[bank_bits:])]
            m.d.comb += position.eq(VARIABLE(reader.data).position)
            found.append(reader.data)
        m.d.comb += self.variable.eq(pipe.register(choose(pipe.register(self.index[:bank_bits]), *found)))
        m.d.sync += [
            self.free.valid.eq(valid),
            self.free.p.index.eq(index),
            self.free.p.freedom.rise.eq(written.position != written.width),
            self.free.p.freedom.fall.eq(written.position != 0),
        ]
        return pipe.finish()


class NewtonStep(wiring.Component):
    """gap / curvature, at most `room`. Logarithms stand in for a divider.

    The quotient is off by -2% to +14%, and SMO descends for any factor between 0 and 2. The kernel values
    and the gradient of the falling variable come in the cycle after those of the rising one.
    """

    latency = 2 + LOG_LATENCY + 3  # from the falling variable

    def __init__(self) -> None:
        super().__init__(
            {
                "a": In(KERNEL),
                "b": In(KERNEL),
                "gradient": In(GRADIENT),
                "room": In(STEP_BITS),
                "step": Out(STEP_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        pipe = Stages()
        difference, gradient = pipe.register(self.a - self.b), pipe.register(self.gradient)
        curvature = pipe.register(pipe.register(difference) - difference)
        gap = pipe.register(pipe.register(gradient) - gradient)
        log = coarse_log(pipe, gap[:-1]) - curvature_log(pipe, curvature) + (KERNEL_FRACTION << LOG_FRACTION)
        log = pipe.register(log)

        exponent = log.shift_right(LOG_FRACTION)
        scaled = Cat(log[:LOG_FRACTION], 1) << exponent[: STEP_BITS.bit_length()]
        bounded = Mux(exponent >= STEP_BITS, (1 << STEP_BITS) - 1, scaled[LOG_FRACTION:][:STEP_BITS])
        quotient = pipe.register(Mux(log < 0, 0, bounded))
        pipe.m.d.comb += self.step.eq(pipe.register(Mux(quotient < self.room, quotient, self.room)))
        return pipe.finish()


class Digits(wiring.Component):
    """Cuts a step into the digits that one sweep each applies, from its leading byte down.

    `digit` follows three cycles after `load` or `next`, and `more` a cycle after that.
    """

    def __init__(self) -> None:
        super().__init__(
            {"load": In(1), "step": In(STEP_BITS), "next": In(1), "digit": Out(DIGIT), "more": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        pipe, bits = Stages(), len(self.digit.value)
        m = pipe.m
        left, places = Signal(STEP_BITS, reset_less=True), range(PLACES)
        place = pipe.register(
            leading([(left[8 * n + bits - 8 :][:8].any(), Const(n, places)) for n in places])
        )
        rest = pipe.register(Cat(Mux(place > n, left.word_select(n, 8), 0) for n in places[:-1]))
        with m.If(self.load | self.next):
            m.d.sync += left.eq(Mux(self.load, self.step, rest))
        m.d.sync += [
            self.digit.value.eq(choose(place, *(left[8 * n :][:bits] for n in places))),
            self.digit.place.eq(place),
            self.more.eq(rest.any()),
        ]
        return pipe.finish()
