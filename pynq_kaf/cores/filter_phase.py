"""The number formats of the phase loop. Angles count in turns, and wrap."""

import math

import numpy as np

from ..filters.engines.protocol import FREQUENCY_GAIN, PHASE_GAIN

PHASE_BITS = 26
FREQUENCY_BITS = 32
FREQUENCY_SHIFT = round(math.log2(PHASE_GAIN / FREQUENCY_GAIN))  # its bits below a phase's last
PHASE_GAIN_BITS = 9
SYMBOL_BITS, SYMBOL_FRACTION = 11, 6  # of an output in level units, as the phase detector sees it
TURNED_BITS, TURNED_SHIFT = 18, 6  # the bits of a raw sample that are turned, and those below them
COSINE_BITS, COSINE_FRACTION = 10, 16  # the table's address, and its values
COSINES = np.rint(
    np.cos(np.arange(1 << COSINE_BITS) * math.tau / 2**COSINE_BITS) * 2**COSINE_FRACTION
).astype(np.int32)


def phase_gain(levels: int) -> int:
    """What turns the detector's code into a step of phase."""
    return round(PHASE_GAIN * 2 ** (PHASE_BITS - SYMBOL_FRACTION) / (math.pi * levels**2))
