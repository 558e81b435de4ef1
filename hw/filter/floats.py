"""Conversions between the host's numbers and the core's integers."""

from typing import NamedTuple

from amaranth import Cat, Const, Mux, Value, signed

from ..pipeline import Pipeline, Timed, wrap

FRACTION_BITS = 23
BIAS = 127


class Raw(NamedTuple):
    value: Timed
    not_finite: Timed
    out_of_range: Timed


def to_integer(p: Pipeline, word: Timed, int16: Value, exponent: Value, bits: int) -> Raw:
    """A float32 or an int16 in units of `2 ** exponent`, rounded half away from zero and saturated.

    One that is not finite gives 0.
    """
    field, whole = word.value[FRACTION_BITS:31], word.value[:16].as_signed()
    negative = p.step(lambda w: Mux(int16, w[15], w[31]), word)
    not_finite = p.step(lambda _: ~int16 & field.all(), word)
    mantissa = p.step(
        lambda w: Mux(int16, abs(whole), Mux(field.any() & ~field.all(), Cat(w[:FRACTION_BITS], 1), 0)), word
    )

    # The mantissa starts above the result's top bit, and ends with one bit to spare below it.
    origin = p.register(exponent + (bits - 1 + BIAS + FRACTION_BITS))
    places = p.step(lambda _: origin - Mux(int16, BIAS + FRACTION_BITS, field), word)
    place_bits = (bits + FRACTION_BITS).bit_length()
    mantissa = p.step(lambda v, n: Mux(~n[-1] & n[place_bits:].any(), 0, v), mantissa, places)
    places = p.step(lambda n: Mux(n[-1], 0, n[:place_bits]), places)
    twice = p.shift_right(mantissa.map(lambda v: v.shift_left(bits)), places, spreads=True)

    large = p.step(lambda v: v[bits:].any() | v[:bits].all(), twice)
    twice = twice.map(lambda v: v[:bits])
    flipped = p.step(
        lambda v, over, sign: Mux(over, 2**bits - 2, v) ^ sign.replicate(bits), twice, large, negative
    )
    value = p.step(lambda v, sign: wrap(Cat(v[1:], sign) + v[0], signed(bits)), flipped, negative)
    return Raw(value, p.delay(not_finite, value.time), p.delay(large, value.time))


def to_float(p: Pipeline, number: Timed, exponent: Value) -> Timed:
    """The float32 nearest to a signed integer times `2 ** exponent`, which must be in the normal range."""
    bits = len(number.value)
    negative = number.map(lambda v: v[-1])
    magnitude = p.step(lambda v: ((v ^ v[-1].replicate(bits)) + v[-1])[:bits], number)
    normal, places = p.normalise(magnitude)
    normal = normal.map(lambda v: Cat(Const(0, max(0, FRACTION_BITS + 3 - bits)), v))
    rest = len(normal.value) - 1 - FRACTION_BITS

    top = p.register(exponent + (BIAS + bits - 1))
    packed = p.step(lambda v, n: Cat(v[rest:-1], Mux(v[-1], (top - n)[:8], 0)), normal, places)
    up = p.step(lambda v: v[rest - 1] & (v[rest] | v[: rest - 1].any()), normal)
    return p.step(lambda v, carry, sign: Cat((v + carry)[:31], sign), packed, up, negative)
