"""Wide arithmetic, cut to the size of the DSP blocks and pipelined."""

from amaranth import Cat, Const, Mux, Value

from pynq_kaf.cores.svm import LOG_FRACTION

from .stages import Stages

LOG_LATENCY = 2
_LIMB_BITS = (24, 17)  # a DSP48 multiplies 25 by 18 signed bits


def _limbs(value: Value, bits: int) -> list[Value]:
    """Unsigned pieces from the low end up, and a top piece that keeps the sign."""
    if len(value) <= bits + value.shape().signed:
        return [value]
    return [value[:bits], *_limbs(value.shift_right(bits), bits)]


def _join(pipe: Stages, parts: list[Value], bits: int) -> Value:
    """The registered sum of parts that are each `bits` higher than the one before."""
    if len(parts) == 1:
        return parts[0]
    upper = sum((part.shift_left(bits * n) for n, part in enumerate(parts[1:])), parts[0].shift_right(bits))
    return Cat(pipe.register(parts[0][:bits]), pipe.register(upper)).as_signed()


def multiply(pipe: Stages, a: Value, b: Value, latency: int) -> Value:
    """The exact signed product of two registers. It takes a cycle, and one more for each that is split."""
    a_bits, b_bits = _LIMB_BITS
    a_limbs, b_limbs = _limbs(a, a_bits), _limbs(b, b_bits)
    assert latency == 1 + (len(a_limbs) > 1) + (len(b_limbs) > 1)
    rows = [_join(pipe, [pipe.register(x * y) for y in b_limbs], b_bits) for x in a_limbs]
    return _join(pipe, rows, a_bits)[: len(a) + len(b)].as_signed()


def leading(choices: list[tuple[Value, Value]]) -> Value:
    """The value of the last choice whose condition holds, or else the first, by a balanced tree."""
    if len(choices) == 1:
        return choices[0][1]
    low, high = choices[: len(choices) // 2], choices[len(choices) // 2 :]
    return Mux(Cat(condition for condition, _ in high).any(), leading(high), leading(low))


def coarse_log(pipe: Stages, value: Value) -> Value:
    """The position of the leading one above the six bits that follow it. Zero counts as one."""
    group, window_bits = 8, 8 + LOG_FRACTION
    padded = Cat(Const(0, LOG_FRACTION), value, Const(0, -len(value) % group))
    groups = [
        (value[low : low + group].any(), Cat(padded[low : low + window_bits], Const(low // group)))
        for low in range(0, len(value), group)
    ]
    found = pipe.register(leading(groups))
    bits = [
        (found[bit + LOG_FRACTION], Cat(found[bit : bit + LOG_FRACTION], Const(bit, range(group))))
        for bit in range(group)
    ]
    return pipe.register(Cat(leading(bits), found[window_bits:]))
