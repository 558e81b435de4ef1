"""The packets that a filter core takes and gives.

A packet is a header beat and then either samples or commands. Its reply is a word for each prediction or
`READ`, and then a trailer. Layouts give each field's width, lowest bits first.
"""

from enum import IntEnum
from typing import Any

import numpy as np

HEADER = {
    "rows": 24,
    "lead": 20,  # items before the one that completes the first row
    "gap": 8,  # items between those that complete rows
    "horizon": 8,  # an item is the target at once, and enters the taps this many items later
    "commands": 1,  # each beat is a command, and the other fields mean nothing
    "pairs": 1,  # an item is a sample for the taps and then a target
    "int16": 1,  # or else float32
    "frozen": 1,  # predict without learning
}
COMMAND = {"data": 32, "entry": 16, "age": 8, "op": 8}
TRAILER = {"done": 29, "halt": 3}
SKIPPED = 0x7FC00000  # the prediction for a row with a gap


class Op(IntEnum):
    """What a token in the pipeline does. Commands start at `FEATURE`, and the core ignores any other.

    An age counts back from the next row, so that the newest pending update has age 1. `KERNEL`, `GAIN` and
    `ERROR` also push their data into the correction terms' histories, so the oldest goes first.
    """

    IDLE = 0
    LEARN = 1
    PREDICT = 2
    SKIP = 3  # a row that changes nothing; its data is the reason to halt, if any
    END = 4
    WIPE = 5  # zero an entry's weight and one of its pending kernel values
    WIPE_ALL = 6
    FEATURE = 7  # shift the data into the taps
    CENTRE = 8  # make the taps an entry's centre, masked for `data` rows
    KERNEL = 9  # set a pending kernel value, which has its coarse index above it
    GAIN = 10
    ERROR = 11
    STEP = 12
    APPLY = 13  # add a pending update to the weights, at least `full_rate_delay` tokens after it was set
    SET = 14  # the age is a `Counter`
    READ = 15  # the data is a `Word`


class Counter(IntEnum):
    """What `SET` writes."""

    POINTER = 0
    PHASE = 1
    GUARD_LEFT = 2
    USED = 3


class Word(IntEnum):
    """What `READ` reads. Feature j of a centre is `CENTRE + j`."""

    POINTER = 0
    PHASE = 1
    GUARD_LEFT = 2
    USED = 3
    WAIT = 4
    WEIGHT_LOW = 5
    WEIGHT_HIGH = 6
    KERNEL = 7
    GAIN = 8
    ERROR = 9
    STEP = 10
    CENTRE = 11


def pack(layout: dict[str, int], **fields: Any) -> np.ndarray:
    """Beats from fields, which broadcast as arrays do. A field that is left out is zero."""
    beats, place = np.zeros((), np.uint64), 0
    for name, width in layout.items():
        if name in fields:
            bits = np.asarray(fields[name], np.int64) & (1 << width) - 1
            beats = beats | bits.astype(np.uint64) << np.uint64(place)
        place += width
    return np.ravel(beats)
