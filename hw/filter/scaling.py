"""Turns raw samples into the kernel's features and the linear taps."""

from typing import NamedTuple

from amaranth import Cat, Const, Mux, Value, signed

from pynq_kaf.cores.filter_base import FilterBase

from ..pipeline import Pipeline, Timed, overflows, round_off, wrap
from .registers import Registers


class Checked(NamedTuple):
    value: Timed
    out_of_range: Timed


def previous(p: Pipeline, sample: Checked, present: Timed, place: Timed) -> Checked:
    """The sample that the record before had in the same place."""
    time, bits = sample.value.time, len(sample.value.value)
    write, read = p.ram(bits + 1, 1 << len(place.value))
    p.m.d.comb += [
        write.en.eq(p.at(present, time)),
        write.addr.eq(p.at(place, time)),
        write.data.eq(Cat(sample.value.value, p.at(sample.out_of_range, time))),
        read.addr.eq(write.addr),
    ]
    word = p.register(read.data, "previous")
    return Checked(Timed(word[:bits].as_signed(), time + 1), Timed(word[bits], time + 1))


def centred(p: Pipeline, sample: Checked, before: Checked, differences: Value, offset: Value) -> Checked:
    """The sample less its offset, or less the sample before."""
    return Checked(
        p.step(lambda v, old: v - Mux(differences, old, offset), sample.value, before.value),
        p.step(lambda large, old: large | differences & old, sample.out_of_range, before.out_of_range),
    )


def to_feature(p: Pipeline, core: FilterBase, regs: Registers, sample: Checked) -> Checked:
    """Scaled to where the kernel is `2 ** -distance`, if the core scales its inputs."""
    value, shape, clips = sample.value, signed(core.feature_bits), []
    if core.scales_inputs:
        # Gamma is so large that a value which loses bits here is out of range in the end too.
        bits = core.feature_bits + core.GAMMA_SHIFT - core.GAMMA_BITS + 2
        value, lost = _shifted(p, value, regs.kernel_shift, bits, Const(0, 0))
        product = p.multiply(value, Timed(p.register(regs.gamma, "gamma"), value.time))
        value, clips = p.step(lambda v: round_off(v, core.GAMMA_SHIFT), product), [lost]
    clipped = p.step(lambda v, *early: Cat(overflows(v, shape), *early).any(), value, *clips)
    return _saturated(p, sample, value.map(lambda v: wrap(v, shape)), clipped, Const(0, 0))


def to_tap(p: Pipeline, core: FilterBase, regs: Registers, sample: Checked) -> Checked:
    """Scaled by a power of two, and kept within all but the top `tap_cut` bits."""
    value, clipped = _shifted(p, sample.value, regs.linear_shift, core.tap_bits, regs.tap_cut)
    return _saturated(p, sample, value, clipped, regs.tap_cut)


def _shifted(p: Pipeline, value: Timed, shift: Value, bits: int, cut: Value) -> tuple[Timed, Timed]:
    """That many bits of `value >> shift`, and whether `cut` fewer are too few for it."""
    first = bits - 2 ** len(cut)
    sign_place = p.register(shift - cut + (bits - 1), "sign_place")
    spare = p.register(Cat(sign_place <= bit for bit in range(first, len(value.value) - 1)), "spare")
    lost = p.step(lambda v: ((v ^ v[-1].replicate(len(v)))[first:-1] & spare).any(), value)
    value = p.step(lambda v: wrap(v >> (shift & 0b1100), signed(bits + 3)), value)
    return p.step(lambda v: wrap(v >> shift[:2], signed(bits)), value), lost


def _saturated(p: Pipeline, sample: Checked, value: Timed, clipped: Timed, cut: Value) -> Checked:
    """`value`, or if it is `clipped`, the end of the range that the sample lies beyond."""
    shape = value.value.shape()
    top = (
        p.register(Const(2 ** (shape.width - 1) - 1) >> cut, "top")
        if len(cut)
        else 2 ** (shape.width - 1) - 1
    )

    def choose(value: Value, over: Value, negative: Value) -> Value:
        return Mux(over, wrap(negative.replicate(shape.width) ^ top, shape), value)

    return Checked(
        p.step(choose, value, clipped, sample.value.map(lambda v: v[-1])),
        p.step(Value.__or__, clipped, sample.out_of_range),
    )
