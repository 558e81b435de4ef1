"""The filter proper: kernels, admission, prediction, correction and update."""

from collections.abc import Callable
from functools import partial
from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_stream import Op, Word

from ..pipeline import Pipeline, Timed, half, overflows, round_off, saturate, wrap
from ..verilog import shared
from . import state
from .admission import admission
from .correction import HistoryPair, coefficients, corrected_error, earliest_error
from .gain import gain
from .kernels import KernelPair
from .queue import Queue
from .reply import Results
from .squares import index_shift
from .tokens import Ops, token_fields
from .weights import Weight

BROADCAST = 1  # the stage in which the entries see a row


def learner(p: Pipeline, core: FilterCore, regs: Any, queue: Queue) -> Results:
    return _Learner(p, core, regs, queue).build()


def _pairs(m: Module, core: FilterCore, make: Callable[[int, int], Any]) -> list[tuple[Any, slice]]:
    """`make(first, count)` for every two entries, with the entries that it serves."""
    pairs = []
    for first in range(0, core.entries, 2):
        count = min(2, core.entries - first)
        pairs.append((make(first, count), slice(first, first + count)))
        m.submodules += pairs[-1][0]
    return pairs


def _kernel_pair(core: FilterCore, first: int, count: int) -> Any:
    rams = core.square_rams + (first // 2 >= (core.entries + 1) // 2 - core.spare_rams)
    multipliers = core.square_multipliers + (first + count <= core.spare_multipliers)
    return shared(f"kernels{count}_{rams}_{multipliers}", partial(KernelPair, core, count, rams, multipliers))


def _history_pair(core: FilterCore, first: int, count: int) -> Any:
    return shared(f"history{count}", partial(HistoryPair, core, count))


class _Learner:
    def __init__(self, p: Pipeline, core: FilterCore, regs: Any, queue: Queue) -> None:
        self.p, self.core, self.regs, self.queue = p, core, regs, queue
        self.token = token_fields(queue.o) | {"index": Timed(queue.index), "fresh": Timed(queue.fresh)}
        self.early_ops = Ops(p, queue.o.op, flush=queue.replay.valid)  # of tokens that may yet be flushed

    def build(self) -> Results:
        p, core, token = self.p, self.core, self.token
        data, entry = token["data"], token["entry"]
        pairs, words = self._dictionary()
        ops = self.ops

        # From here on, a command's data stands in for the kernel values.
        looked_up = [Timed(word, BROADCAST + pair.latency) for pair, _ in pairs for word in pair.words]
        time = max(looked_up[0].time, ops.start + 1)
        codes = [word.map(lambda v: v.code) for word in looked_up]
        while codes[0].time < time:  # with a reset, or this short delay would take LUTs as a shift register
            codes = [Timed(p.register(code.value, "code", reset=True), code.time + 1) for code in codes]
        given, command = (
            p.at(data, time)[: len(codes[0].value)],
            ops.when(time, Op.KERNEL, Op.WIPE, Op.WIPE_ALL),
        )
        codes = [Timed(p.register(Mux(command, given, p.at(code, time)), "code"), time + 1) for code in codes]
        push = state.pushes(p, core, ops, entry, time)
        write_slot, read_slot = state.slots(p, core, ops, token["age"], time)

        def remember(op: Op, value: Timed, read_time: int) -> Timed:
            enable = ops.when(value.time, Op.LEARN, Op.WIPE_ALL, op)
            return state.store(p, value, enable, write_slot, p.delay(read_slot, read_time))

        row_gain = gain(p, core, self.regs, [word.map(lambda v: v.norm) for word in looked_up])
        row_gain = p.step(lambda v: v, state.record(p, ops, Op.GAIN, row_gain, data))
        terms = coefficients(p, core, self.regs, ops, row_gain, self._overlaps(codes, push))

        # The weight loop starts as late as the gain and the coefficients need.
        error_time = max(earliest_error(terms), row_gain.time - 1)
        weight_time = max(error_time - (core.full_rate_delay - 7), push.time + Weight.UPDATE_STAGES + 1)
        applied = Signal(signed(core.step_bits), reset_less=True)
        weights = self._weights(codes, push, applied, write_slot, read_slot, weight_time)
        miss, plain = self._predict([Timed(weight.product, weight_time + 2) for weight in weights])
        error = corrected_error(p, core, ops, terms, miss, data)
        narrow_error = error.map(lambda v: wrap(v, signed(core.error_bits)))
        product = p.step(lambda g, e: g * e, row_gain, narrow_error)
        rounded = product.map(lambda v: p.wire(round_off(v, core.gain_fraction - core.step_fraction)))
        step = state.record(p, ops, Op.STEP, rounded.map(lambda v: saturate(v, applied.shape())), data)
        due = remember(Op.STEP, step, weight_time - Weight.UPDATE_STAGES - 1)
        p.m.d.sync += applied.eq(Mux(ops.when(due.time, Op.LEARN, Op.APPLY), due.value, 0))
        assert step.time + 1 - due.time == core.full_rate_delay

        read_time = weight_time + 1
        written = self.early_ops.timed(BROADCAST, Op.CENTRE)
        words |= state.centre_words(p, core, token["x"], written, entry, p.delay(entry, read_time))
        words |= state.entry_words(
            p,
            p.delay(entry, weight_time - 2),
            waits=[Timed(wait, weight_time) for pair, _ in pairs for wait in pair.waits],
            kernels=[Timed(weight.pending, weight_time - 2) for weight in weights],
            weights=[Timed(weight.weight, weight_time) for weight in weights],
        )
        words[Word.STEP] = due
        words[Word.GAIN] = remember(Op.GAIN, row_gain, read_time)
        words[Word.ERROR] = remember(Op.ERROR, narrow_error, read_time)

        shape = signed(core.error_bits)
        overflow = p.step(
            lambda weight, plain, error: weight | overflows(plain, shape) | overflows(error, shape),
            p.any(Timed(weight.overflow, weight_time) for weight in weights),
            plain,
            error,
        )
        correction = p.step(lambda miss, error: -miss - error, miss, narrow_error)
        change = p.step(lambda plain, correction: wrap(plain, shape) + correction, plain, correction)
        prediction = p.step(lambda base, change: base + change, token["base"], change)
        return Results(ops, prediction, overflow, data, state.read_word(p, data, words))

    def _dictionary(self) -> tuple[list[tuple[Any, slice]], dict[int, Timed]]:
        """The entries and the admission of new ones. Sets `ops`, those of the tokens that stand."""
        p, m, core, token, early = self.p, self.p.m, self.core, self.token, self.early_ops
        pairs = _pairs(m, core, partial(_kernel_pair, core))
        mask_time, hit_time = (BROADCAST + time for time in (pairs[0][0].mask_time, pairs[0][0].hit_time))
        hits = Timed(Cat(pair.hits for pair, _ in pairs), hit_time)
        self.ops, words = admission(p, core, self.regs, early, token, hits, self.queue.replay)

        chosen = Signal(core.entries)
        with m.If(early.when(BROADCAST - 1, Op.CENTRE)):
            m.d.sync += chosen.eq(state.one_hot(core, p.at(token["entry"], BROADCAST - 1)))
        stands = self.ops.start
        rows = [early.when(time, Op.LEARN) for time in range(mask_time, stands)]
        ahead = p.register(sum(rows, self.ops.when(stands, Op.LEARN)), "ahead")
        threshold = p.register(self.regs.mu0 + half(index_shift(core)), "threshold")
        for pair, served in pairs:
            m.d.comb += [
                pair.x.eq(p.at(token["x"], BROADCAST)),
                pair.write.eq(early.when(BROADCAST, Op.CENTRE)),
                pair.chosen.eq(chosen[served]),
                pair.wait.eq(p.at(token["data"], BROADCAST)),
                pair.count_row.eq(self.ops.when(stands + 1, Op.LEARN)),
                pair.ahead.eq(ahead),
                pair.fresh.eq(p.at(token["fresh"], mask_time)),
                pair.threshold.eq(threshold),
            ]
        return pairs, words

    def _overlaps(self, codes: list[Timed], push: Timed) -> list[Timed]:
        """The product of the row's kernel vector with each of the earlier ones that has a term."""
        p, core = self.p, self.core
        if not core.correction_terms:
            return []
        pairs = _pairs(p.m, core, partial(_history_pair, core))
        for pair, served in pairs:
            p.m.d.comb += pair.push.eq(push.value[served])
            for port, code in zip(pair.codes, codes[served]):
                p.m.d.comb += port.eq(code.value[-core.history_bits :])
        shares = zip(*([Timed(total, push.time + pair.latency) for total in pair.sums] for pair, _ in pairs))
        return [p.tree(share) for share in shares]

    def _weights(
        self, codes: list[Timed], push: Timed, step: Signal, write_slot: Timed, read_slot: Timed, time: int
    ) -> list[Any]:
        p, core = self.p, self.core
        clear = p.register(
            Mux(self.ops.when(time - 2, Op.WIPE, Op.WIPE_ALL), p.at(push, time - 2), 0), "clear"
        )
        weights = []
        for j, code in enumerate(codes):
            weight = p.m.submodules[f"weight_{j}"] = shared("weight", partial(Weight, core, time - code.time))
            p.m.d.comb += [
                weight.kernel.eq(code.value),
                weight.step.eq(step),
                weight.read_slot.eq(p.at(read_slot, time - Weight.UPDATE_STAGES)),
                weight.clear.eq(clear[j]),
                weight.write.eq(p.at(push, time)[j]),
                weight.write_slot.eq(p.at(write_slot, time)),
            ]
            weights.append(weight)
        return weights

    def _predict(self, products: list[Timed]) -> tuple[Timed, Timed]:
        """The prediction less the target, clipped and zero unless the row is learned; and the prediction."""
        p, core = self.p, self.core
        shift = core.kernel_fraction + core.weight_fraction
        target = self.token["data"].map(lambda v: wrap(v, signed(core.target_bits)))
        seed = p.step(lambda y: half(shift) - y.shift_left(shift), p.delay(target, products[0].time - 1))
        miss = p.tree([*products, seed], 2).map(lambda v: v.shift_right(shift))

        high = p.register(self.regs.clip, "high")
        low = p.register(-high, "low")
        shape = signed(core.error_bits)

        def clamp(value: Any, learning: Any) -> Any:
            far, near = overflows(value, shape), wrap(value, shape)
            outside = far | (near > high) | (near < low)
            return wrap(Mux(learning, Mux(outside, Mux(value[-1], low, high), near), 0), shape)

        clipped = p.step(clamp, miss, self.ops.timed(miss.time, Op.LEARN))
        return clipped, p.step(lambda miss, y: miss + y, miss, target)
