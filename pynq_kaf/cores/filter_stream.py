"""The packets that a filter core takes and gives.

A packet is a header beat and then either records or commands. Its reply is a word for each prediction or
`READ`, and then a trailer. Layouts give each field's width, lowest bits first.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

HEADER = {
    "rows": 24,
    "lead": 20,  # records before the one that completes the first row
    "horizon": 8,  # if not 0, a record is the targets at once, and the samples this many records later
    "commands": 1,  # each beat is a command, and the other fields mean nothing
    "targets": 1,  # each record starts with its targets
    "int16": 1,  # or else float32
    "frozen": 1,  # predict without learning
    "decide": 1,  # learn from decisions in place of targets
    "resume": 1,  # the linear taps go on from the last row, and skip the lead
}
COMMAND = {"data": 32, "entry": 16, "age": 8, "op": 7, "bank": 1}
TRAILER = {"done": 29, "halt": 3}  # `done` counts words
SKIPPED = 0x7FC00000  # the prediction for a gap; a frozen row that does not fit adds its `Halt`
WORD_INDEX = 8  # the data of a `READ` has a `Word` in this many bits, and above them a phase's age


class Halt(IntEnum):
    """Why a core stopped at a row. Of two reasons for one row, it gives the earlier in this list."""

    NONE = 0
    INPUT_RANGE = 1  # of a feature of the kernel
    TARGET_RANGE = 2
    TAP_RANGE = 3
    OVERFLOW = 4  # the only halt that leaves the state unusable


class Outcome(NamedTuple):
    """What a core made of some rows."""

    done: int  # rows finished, which is also the index of the row that halted
    halt: int
    skipped: int  # predictions that are NaN
    saturated: int  # rows in which a value was clipped


class Op(IntEnum):
    """What a token in the pipeline does. Commands start at `SHIFT`, and the core ignores any other.

    A row has a token for each output, whose `bank` of weights it names. An age counts such tokens back from
    the next, so that the newest pending update has age 1. `KERNEL`, `GAIN` and `ERROR` also push their data
    into the correction terms' histories, so the oldest goes first.
    """

    IDLE = 0
    LEARN = 1
    PREDICT = 2
    SKIP = 3  # a row that changes nothing; its data is the reason to halt, if any
    GAP = 4  # a row that learns nothing, but makes the pending updates a row older
    END = 5
    WIPE = 6  # zero an entry's weights and one of its pending values
    WIPE_ALL = 7
    SHIFT = 8  # into the linear taps; of a command, the age is a `Shift`
    FEATURE = 9  # shift the data into the kernel's window
    CENTRE = 10  # make the window an entry's centre, masked for `data` rows
    VALUE = 11  # set a slot's pending value, in the unit of a tap
    KERNEL = 12  # the same, with its coarse level above it
    GAIN = 13
    ERROR = 14
    STEP = 15
    APPLY = 16  # add a pending update to the weights, at least `full_rate_delay` tokens after it was set
    SET = 17  # the age is a `Counter`
    READ = 18  # the data is a `Word`


class Shift(IntEnum):
    """The flags of a `SHIFT` command."""

    ONE = 1  # its data enters the taps
    TWO = 2  # with `ONE`: the data of the command before enters first
    LAST = 4  # that completes a record


class Counter(IntEnum):
    """What `SET` writes."""

    POINTER = 0
    SWEEP = 1
    GUARD_LEFT = 2
    USED = 3
    PHASE = 4  # the newest; the others grow a row older
    FREQUENCY = 5


class Word(IntEnum):
    """What `READ` reads. Feature j of a centre is `CENTRE + j`."""

    POINTER = 0
    SWEEP = 1
    GUARD_LEFT = 2
    USED = 3
    WAIT = 4
    WEIGHT_LOW = 5
    WEIGHT_HIGH = 6
    VALUE = 7
    GAIN = 8
    ERROR = 9
    STEP = 10
    PHASE = 11
    FREQUENCY = 12
    CENTRE = 13


class Record(NamedTuple):
    """Where one instant's values lie among the `width` that it takes in a packet."""

    width: int
    targets: slice
    samples: slice  # in the order of the channels


def record_layout(channels: int, targets: int) -> Record:
    """The targets, if any, then padding to whole pairs, and then the samples.

    Two channels go in order, as I and Q do, and more go last first. A lone sample needs no padding.
    """
    used = channels + targets
    width = used + used % 2 if used > 1 else 1
    first = width - channels
    samples = slice(first, width) if channels <= 2 else slice(width - 1, first - 1 if first else None, -1)
    return Record(width, slice(0, targets), samples)


def pack(layout: dict[str, int], **fields: Any) -> np.ndarray:
    """Beats from fields, which broadcast as arrays do. A field that is left out is zero."""
    beats, place = np.zeros((), np.uint64), 0
    for name, width in layout.items():
        if name in fields:
            bits = np.asarray(fields[name], np.int64) & (1 << width) - 1
            beats = beats | bits.astype(np.uint64) << np.uint64(place)
        place += width
    return np.ravel(beats)
