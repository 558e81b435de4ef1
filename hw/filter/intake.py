"""Turns records into tokens: the kernel's window, the linear taps, the targets and the range checks."""

from collections.abc import Callable

from amaranth import Cat, Const, Mux, Signal, Value, signed

from pynq_kaf.cores.filter_base import FilterBase
from pynq_kaf.cores.filter_stream import Halt, Op

from ..pipeline import Pipeline, Timed, overflows, saturate
from .floats import Raw, to_integer
from .packets import PacketReader
from .registers import Registers
from .scaling import Checked, centred, previous, to_feature, to_tap
from .tokens import Ops, place_in_record, shift_flag, token_layout
from .window import delayed_lanes, tap_line

Turn = Callable[[list[Checked], Timed], list[Checked]]  # of both lanes, given their `shift`


class Intake:
    """Makes `token`. In a packet that learns, rows become `SKIP` from a halt until the next commands."""

    def __init__(
        self, p: Pipeline, core: FilterBase, regs: Registers, reader: PacketReader, turn: Turn
    ) -> None:
        self.p, self.core, self.regs, self.header = p, core, regs, reader.header
        self.ops, self.bank, self.shift = (
            Ops(p, reader.op),
            Timed(reader.bank),
            Timed(reader.shift.as_value()),
        )
        self.present = [shift_flag(self.shift, name) for name in ("one", "two")]
        self.operand = Timed(reader.command.data.as_signed())

        raws = [self._convert(word, regs.input_exponent) for word in reader.samples]
        features, taps = self._scale(turn([Checked(raw.value, raw.out_of_range) for raw in raws], self.shift))
        window, outside = self._window(features)
        base, target, no_target = self._target(reader)
        ranges = {
            Halt.INPUT_RANGE: (outside, regs.saturate_inputs),
            Halt.TARGET_RANGE: (self._either_output(target.out_of_range), regs.saturate_targets),
        }
        if taps:
            clipped = self._recently([tap.out_of_range for tap in taps], regs.tapped_records)
            ranges[Halt.TAP_RANGE] = (
                p.step(lambda v: v & (regs.active_taps != 0), clipped),
                regs.saturate_taps,
            )
        no_sample = self._recently([raw.not_finite for raw in raws], regs.taps)
        gap = p.step(Value.__or__, no_sample, self._either_output(no_target))

        self.now = now = max(timed.time for timed in (gap, *(flag for flag, _ in ranges.values()))) + 1
        self._token = token = Signal(token_layout(core))
        self.token = Timed(token, now + 1)
        commands, operand = self.header.commands, p.at(self.operand, now)
        p.m.d.sync += [
            token.op.eq(self.ops.at(now)),
            token.bank.eq(p.at(self.bank, now)),
            token.entry.eq(p.at(Timed(reader.command.entry[: len(token.entry)]), now)),
            token.age.eq(p.register(regs.token_delay, "token_delay")),
            token.data.eq(Mux(commands, operand, p.at(target.value, now))),
            token.base.eq(Mux(commands, operand, p.at(base, now))),
            token.x.eq(p.at(window, now)),
        ]
        age = p.at(Timed(reader.command.age[: len(token.age)]), now)
        with p.m.If(commands):
            p.m.d.sync += token.age.eq(age)
        if taps:
            self._pass_taps(taps, Timed(reader.known), age)
        self._judge(gap, ranges)

    def _convert(self, word: Value, exponent: Value) -> Raw:
        return to_integer(self.p, Timed(word), self.header.int16, exponent, self.core.raw_bits)

    def _scale(self, samples: list[Checked]) -> tuple[list[Checked], list[Checked]]:
        """Each lane as a feature of the kernel, and as a linear tap if the core has any."""
        p, core, regs, time = self.p, self.core, self.regs, samples[0].value.time
        place = Timed(place_in_record(p.m, core, p.at(self.shift, time)), time)
        features, taps = [], []
        for sample, offset in zip(samples, (regs.input_offset, regs.odd_input_offset)):
            before = previous(p, sample, self.present[0], place)
            feature = centred(p, sample, before, regs.kernel_differences, offset)
            features.append(to_feature(p, core, regs, feature))
            if core.linear_taps:
                tap = centred(p, sample, before, regs.linear_differences, offset)
                taps.append(to_tap(p, core, regs, tap))
        return features, taps

    def _window(self, features: list[Checked]) -> tuple[Timed, Timed]:
        """The features that the kernel sees, and whether any is out of range."""
        p, core, regs = self.p, self.core, self.regs
        flagged = [p.step(Cat, *feature, register=False) for feature in features]
        newer, older = delayed_lanes(p, core, flagged, self.shift, regs.kernel_offset)
        time, (one, two) = newer.time, self.present
        loading = self.ops.when(time, Op.FEATURE)
        entering = p.wire(
            Mux(loading, p.at(self.operand, time)[: core.feature_bits], newer.value), "entering"
        )
        line = tap_line(
            p.m, [entering, older.value], loading | p.at(one, time), p.at(two, time), core.features
        )
        shown = [p.register(Mux(seen, tap, 0), "shown") for seen, tap in zip(regs.kernel_mask, line)]
        outside = Cat(seen & tap[-1] for seen, tap in zip(regs.kernel_mask, line)).any()
        return Timed(Cat(tap[:-1] for tap in shown), time + 2), Timed(p.register(outside), time + 2)

    def _target(self, reader: PacketReader) -> tuple[Timed, Checked, Timed]:
        """What the output adds back, the target less that, and whether the target is not finite."""
        p, core, regs = self.p, self.core, self.regs
        newest, target = (
            self._convert(word, regs.target_exponent) for word in (reader.newest, reader.target)
        )
        relative, used = regs.difference_target, p.register(~self.header.frozen & ~self.header.decide, "used")
        narrow, wide = signed(core.target_bits), signed(core.saturated_target_bits)

        def origin(sample: Value, bank: Value) -> Value:
            return Mux(relative, sample, Mux(bank, regs.second_target_offset, regs.target_offset))

        base = p.step(origin, newest.value, self.bank)
        difference = p.step(Value.__sub__, target.value, base)
        beyond = p.step(
            lambda v: Mux(regs.saturate_targets, overflows(v, wide), overflows(v, narrow)), difference
        )
        out_of_range = p.step(
            lambda beyond, large, base_large: used & (large | beyond) | relative & base_large,
            beyond,
            target.out_of_range,
            newest.out_of_range,
        )
        value = p.step(lambda v: Mux(used, saturate(v, wide), 0), difference)
        return base, Checked(value, out_of_range), p.step(lambda v: v & used, target.not_finite)

    def _either_output(self, flag: Timed) -> Timed:
        """For a row's first token, whether it has the flag or the second does, which is right behind it."""
        later = self.p.at(flag, flag.time + 1)
        return Timed(self.p.register(later | self.regs.two_outputs & flag.value), flag.time + 2)

    def _recently(self, flags: list[Timed], records: Value) -> Timed:
        """Whether a lane has had its flag within that many records."""
        p, (one, two) = self.p, self.present
        raised = p.step(lambda newer, older, one, two: one & newer | two & older, *flags, one, two)
        time, reach = raised.time, p.register(records - 1, "reach")
        left, ended = Signal(signed(len(self.regs.taps) + 1), init=-1), Signal()
        with p.m.If(p.at(one, time)):
            p.m.d.sync += ended.eq(p.at(shift_flag(self.shift, "last"), time))
            with p.m.If(raised.value):
                p.m.d.sync += left.eq(reach)
            with p.m.Elif(ended & ~left[-1]):
                p.m.d.sync += left.eq(left - 1)
        return Timed(~left[-1], time + 1)

    def _pass_taps(self, taps: list[Checked], known: Timed, age: Value) -> None:
        """Samples that complete no row get a token of their own, if the linear taps need them."""
        p, m, now, token = self.p, self.p.m, self.now, self._token
        linear = p.register(self.regs.active_taps != 0, "linear")
        shift = p.step(lambda v, known: Mux(linear & ~known, v, 0), p.delay(self.shift, now - 1), known)
        with m.If(~self.header.commands):
            m.d.sync += [
                token.shift.eq(shift.value),
                token.taps.eq(Cat(p.at(tap.value, now) for tap in taps)),
            ]
            with m.If(shift_flag(shift, "one").value & self.ops.when(now, Op.IDLE)):
                m.d.sync += token.op.eq(Op.SHIFT)
        with m.Elif(self.ops.when(now, Op.SHIFT)):
            m.d.sync += [token.shift.eq(age), token.taps[0].eq(p.at(self.operand, now))]
            m.d.sync += token.taps[1].eq(token.taps[0])

    def _judge(self, gap: Timed, ranges: dict[Halt, tuple[Timed, Value]]) -> None:
        """Turn a row that cannot be used into a `GAP` or a `SKIP`. A second token follows its first."""
        p, m, regs, now, token = self.p, self.p.m, self.regs, self.now, self._token
        missing, reason, clipped, halted = Signal(), Signal(Halt), Signal(), Signal()
        flags = {halt: (p.at(flag, now - 1), tolerated) for halt, (flag, tolerated) in ranges.items()}
        first: Value = Const(Halt.NONE)
        for halt, (flag, tolerated) in reversed(flags.items()):
            first = Mux(flag & ~tolerated, halt, first)
        m.d.sync += clipped.eq(0)
        with m.If(~p.at(self.bank, now - 1)):
            m.d.sync += [missing.eq(p.at(gap, now - 1)), reason.eq(Mux(p.at(gap, now - 1), Halt.NONE, first))]
            m.d.sync += clipped.eq(Cat(flag for flag, _ in flags.values()).any())

        # Running sums and the phase loop count on a row for every record, so a gap must take its turn.
        ages = p.register(((regs.active_taps != 0) | (regs.phase_gain != 0)) & ~self.header.frozen, "ages")
        counts = Signal()
        m.d.sync += [counts.eq(0), regs.saturated.eq(regs.saturated + counts)]
        with m.If(self.header.commands):
            m.d.sync += halted.eq(0)
        with m.Elif(self.ops.when(now, Op.LEARN, Op.PREDICT)):
            with m.If(halted | missing | (reason != Halt.NONE)):
                m.d.sync += [
                    token.op.eq(Mux(missing & ages & ~halted, Op.GAP, Op.SKIP)),
                    token.data.eq(reason),
                ]
                m.d.sync += halted.eq(halted | ~missing & ~self.header.frozen)
            with m.Else():
                m.d.sync += counts.eq(clipped)
