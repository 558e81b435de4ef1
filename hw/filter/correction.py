"""The correction terms, which give each row the error that it would have had without the weight delay."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.filter_stream import Op

from ..pipeline import Pipeline, Timed, choose, half, round_off, saturate, tree_levels, wrap
from .tokens import Ops

LOGIC_TERMS = 3  # the newest terms leave no time for a multiplier's own stage
OLD_TERMS_AHEAD = 6  # all older terms start together, this many stages before the error


class HistoryPair(wiring.Component):
    """For each term, two entries' share of the product of this row's kernel vector with an earlier one."""

    def __init__(self, core: FilterCore, count: int) -> None:
        self.core, self.latency = core, 2
        top = 1 << core.kernel_fraction if core.exact_terms else core.coarse_levels[-1]
        super().__init__(
            {
                "codes": In(core.history_bits).array(count),
                "push": In(count),
                "sums": Out(range(count * top * top + 1)).array(core.correction_terms),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        p = Pipeline()
        m, core, shares = p.m, self.core, []
        for code, push in zip(self.codes, self.push):
            earlier = window(m, code, push, core.correction_terms)
            if core.exact_terms:
                shares.append([Timed(p.register(code * old), 1) for old in earlier])
            else:
                levels = [*core.coarse_levels, *[0] * 8][: 1 << core.history_bits]
                table = [a * b for a in levels for b in levels]
                addresses = [Timed(Cat(code, old)) for old in earlier]
                reads = p.table(table, addresses, register=False, style="logic")
                shares.append([p.delay(read, 1) for read in reads])
        for total, products in zip(self.sums, zip(*shares)):
            m.d.comb += total.eq(p.at(p.tree(products), self.latency))
        return p.finish()


def window(m: Module, value: Value, push: Value, length: int) -> list[Signal]:
    """The values last pushed, newest first."""
    held = [Signal(value.shape(), name="earlier", reset_less=True) for _ in range(length)]
    with m.If(push):
        m.d.sync += [older.eq(newer) for older, newer in zip(held, [value, *held])]
    return held


def coefficients(
    p: Pipeline, core: FilterCore, regs: Any, ops: Ops, gain: Timed, sums: list[Timed]
) -> list[Timed]:
    """How much of each earlier row's error has already been corrected for this row."""
    time = max([gain.time, *(total.time for total in sums)])
    gains = window(p.m, p.at(gain, time), ops.when(time, Op.LEARN, Op.GAIN), len(sums))
    shift = core.gain_fraction + 2 * core.level_fraction - core.term_fraction
    results: list[Timed] = []
    for enabled, earlier, total in zip(regs.terms, gains, sums):
        rounded = p.step(lambda v: round_off(v, shift), p.multiply(Timed(earlier, time), total))
        wanted = enabled & ops.when(rounded.time, Op.LEARN)
        limited = Mux(wanted, saturate(rounded.value, unsigned(core.term_bits)), 0)
        term = Timed(p.register(limited, "coefficient"), rounded.time + 1)
        in_logic = len(results) < LOGIC_TERMS and not core.exact_terms
        results.append(p.step(_recode, term) if in_logic else term)
    return results


def _recode(coefficient: Value) -> Value:
    """As digits of two bits, each one more than the -1, 0, 1 or 2 that it stands for."""
    digits = len(coefficient) // 2 + 1
    return (coefficient + int("01" * digits, 2))[: 2 * digits]


def _partial_products(p: Pipeline, recoded: Value, error: Value) -> list[Value]:
    """Rows that add up to the product. Each has room below it for the one that completes a negation."""
    rows, below = [], Const(0, 0)
    for place in range(0, len(recoded), 2):
        digit = recoded[place : place + 2]
        multiple = choose(digit, ~error, Const(0), error, error.shift_left(1))
        rows.append(Cat(below, p.wire(multiple, "multiple")).as_signed())
        below = Cat(Const(0, place), digit == 0, Const(0))
    return rows


def earliest_error(terms: list[Timed]) -> int:
    """The first stage in which the coefficients allow an error to be formed."""
    return max((term.time + min(i, OLD_TERMS_AHEAD) for i, term in enumerate(terms)), default=0)


def corrected_error(
    p: Pipeline, core: FilterCore, ops: Ops, terms: list[Timed], miss: Timed, data: Timed
) -> Timed:
    """`-miss - sum(terms[i] * errors[i])`, at full width and a stage later, where `errors` are its own.

    The recursion is in transposed form, so that the one-clock loop has a single narrow product in it.
    `ERROR` puts its data among the errors, and must have a `miss` of zero.
    """
    m, fraction, now = p.m, core.term_fraction, miss.time
    error_shape = signed(core.error_bits)
    sum_shape = signed(core.error_bits + max(core.term_bits, fraction) + (len(terms) + 1).bit_length())
    newest = Signal(error_shape)

    errors = _recent(p, ops, Timed(newest, now), len(terms))

    # The running total is the complement of the scaled error, so that every product is added.
    first = max(LOGIC_TERMS, min(len(terms), OLD_TERMS_AHEAD + 1)) - 1
    loaded = Mux(ops.when(now - first - 1, Op.ERROR), p.at(data, now - first - 1), 0)
    parts: list[Value] = [
        Cat(Const(half(fraction), fraction), p.register(~wrap(loaded, error_shape))).as_signed()
    ]
    for ahead in range(first, -1, -1):
        starting = [i for i in range(len(terms)) if min(i, OLD_TERMS_AHEAD) == ahead]
        factors = [(p.at(terms[i], now - ahead), errors[i]) for i in starting]
        if ahead >= LOGIC_TERMS:
            sums = [_total(p, parts[start : start + 3], sum_shape) for start in range(0, len(parts), 3)]
            parts = [p.register(part, "part") for part in sums + [term * error for term, error in factors]]
            continue
        if ahead == 0:
            parts.append(miss.value.shift_left(fraction))
        rows = [_total(p, parts, sum_shape)]
        for term, error in factors:
            rows += [term * error] if core.exact_terms else _partial_products(p, term, error)
        total = _total(p, rows, sum_shape)
        parts = [p.register(total, "part")]
    m.d.comb += newest.eq(~total.shift_right(fraction))
    return Timed(p.register(~total.shift_right(fraction), "corrected"), now + 1)


def _recent(p: Pipeline, ops: Ops, newest: Timed, count: int) -> list[Signal]:
    """A row `i` stages before `newest` finds the error of `i + 1` rows back in the i-th of these.

    A value falls through as many of them as have a row passing, so that bubbles between rows change
    nothing. The newest comes late in its clock, and so has a way of its own.
    """
    m, now, pushing = p.m, newest.time, (Op.LEARN, Op.ERROR)
    errors = [Signal.like(newest.value, name="error", reset_less=True) for _ in range(count)]
    older = errors[0] if errors else None
    for i, held in enumerate(errors):
        stages = range(now - min(i, OLD_TERMS_AHEAD), now + 1)
        passing = ops.when(stages[0], *pushing)
        if i > OLD_TERMS_AHEAD:
            m.d.sync += held.eq(Mux(passing, errors[i - 1], held))
            continue
        unbroken = p.register(Cat(ops.when(time - 1, *pushing) for time in stages).all(), "unbroken")
        older = p.wire(Mux(passing, older, held), "older")
        m.d.sync += held.eq(Mux(unbroken, newest.value, older))
    return errors


def _total(p: Pipeline, parts: list[Value], shape: Shape) -> Value:
    """A sum within one stage."""
    total = p.tree([Timed(part) for part in parts], [False] * tree_levels(len(parts)))
    return wrap(total.value, shape)
