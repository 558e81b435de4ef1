"""The SVM core's sizes, number formats, commands and registers."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from .base import Core
from .registers import Register

# The formats are fixed: they follow the DSP and block RAM widths. host_c/svm/core.h repeats them.
SAMPLE_BITS = 24
KERNEL_BITS, KERNEL_FRACTION = 35, 33  # values in (-1, 1], so that a difference fits the same width
GRADIENT_BITS, FRACTION = 48, 32  # coefficients and decision values have this fraction too
COEFFICIENT_BITS = 64
SHIFT_BITS = 7
DEGREE_BITS = 4
TABLES, TABLE_BITS = 3, 10  # the fraction of the Gaussian kernel's exponent is one index for each table
DIGIT_BYTES = 3  # of a step, which one sweep applies
LOG_FRACTION = 6
LAPS = 3  # of the kernel function's multipliers, for a polynomial of degree 4 or more
MOST_PIPELINES = 4

MAX_FEATURES = 1024
MAX_DEGREE = (1 << DEGREE_BITS) - 1
OUT_OF_RANGE = -(1 << COEFFICIENT_BITS - 1)  # in place of a decision value


class Command(IntEnum):
    """What the next packet is."""

    LOAD_SAMPLES = 0
    LOAD_MATRIX = 1
    LOAD_STATE = 2
    TRAIN = 3
    DECIDE = 4
    READ_POSITIONS = 5
    READ_GRADIENTS = 6


class StopReason(IntEnum):
    """Why training stopped."""

    CONVERGED = 0
    CAP = 1
    STALLED = 2
    OVERFLOW = 3


@cache
def exponential_tables() -> np.ndarray:
    """Row t holds 2 ** -f in the kernel's format, where f is field t of the exponent's fraction."""
    weights = 2.0 ** (-TABLE_BITS * np.arange(1, TABLES + 1))
    return np.rint(np.exp2(KERNEL_FRACTION - np.outer(weights, np.arange(1 << TABLE_BITS)))).astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class SvmCore(Core):
    """The sizes of an SVM core. They set its speed and capacity, and change no bit of a result that fits.

    In each clock cycle `lanes` gradients are updated, and each of the `pipelines` multiplies `feature_lanes`
    features. A sample takes one of the `sample_words` for each `feature_lanes` of its features. The row
    cache holds `cache_words` kernel values.
    """

    kind: ClassVar[str] = "svm"
    identity: ClassVar[int] = int.from_bytes(b"KAFS", "big")
    version: ClassVar[int] = 2
    input_bits: ClassVar[int] = 64

    lanes: int = 16
    feature_lanes: int = 30
    sample_words: int = 2048
    cache_words: int = 49152

    def __post_init__(self) -> None:
        rules = {
            "lanes": (self.lanes in (1, 2, 4, 8, 16, 32, 64), "a power of two from 1 to 64"),
            "feature_lanes": (self.feature_lanes in range(2, 129, 2), "an even number from 2 to 128"),
            "sample_words": (
                self.sample_words in range(8, 8193) and self.sample_words % max(self.lanes, 1) == 0,
                "a multiple of lanes, from 8 to 8192",
            ),
            "cache_words": (
                self.cache_words in range(3 * int(self.sample_words), (1 << 19) + 1)
                and self.cache_words % max(self.lanes, 1) == 0,
                "a multiple of lanes, from 3 * sample_words (the diagonal and two rows) to 524288",
            ),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise ValueError(f"{name} is {getattr(self, name)!r}; make it {rule}")

    @property
    def pipelines(self) -> int:
        """The samples in a group, whose kernel values are computed together."""
        return min(self.lanes, MOST_PIPELINES)

    @property
    def groups(self) -> int:
        """The depth of each pipeline's part of the sample memory."""
        return self.sample_words // self.pipelines

    @property
    def max_features(self) -> int:
        return min(MAX_FEATURES, self.sample_words // 4 * self.feature_lanes)

    def row_words(self, features: int) -> int:
        return -(-features // self.feature_lanes)

    def capacity(self, features: int) -> int:
        """The samples that the core holds at once."""
        return self.groups // self.row_words(features) * self.pipelines

    @property
    def bank_words(self) -> int:
        """The depth of each lane's part of the cache."""
        return self.cache_words // self.lanes

    def sweep_words(self, rows: int) -> int:
        return -(-rows // self.lanes)

    def iteration_cycles(self, rows: int) -> int:
        """Of a first-order iteration that finds both its rows in the cache, and has a step of one digit."""
        return self.sweep_words(rows) + self.lanes.bit_length() + 22

    @cached_property
    def matrix_capacity(self) -> int:
        """The order of the largest matrix that the cache holds whole, with its diagonal."""
        orders = range(2, self.sample_words + 1)
        return max(order for order in orders if (order + 1) * self.sweep_words(order) <= self.bank_words)

    def cached_rows(self, rows: int) -> int:
        """The kernel rows that the cache holds beside the diagonal."""
        return min(self.matrix_capacity, self.bank_words // self.sweep_words(rows) - 1)

    def datapath_registers(self) -> list[Register]:
        sizes = {
            "lanes": "Gradients updated per clock",
            "feature_lanes": "Features multiplied per clock in each pipeline",
            "sample_words": "Words of sample memory",
            "cache_words": "Kernel values in the row cache",
        }
        beats, words = -(-self.max_features // 2), self.row_words(self.max_features)
        group_bits = (self.groups - 1).bit_length()
        return [
            *(Register(name, "constant", text, value=getattr(self, name)) for name, text in sizes.items()),
            Register("command", "setting", "What the next packet is", width=3),
            Register("rows", "setting", "Samples, or order of the matrix", self.sample_words.bit_length(), 1),
            Register("row_beats", "setting", "ceil(features / 2)", beats.bit_length(), 1),
            Register("row_words", "setting", "ceil(features / feature_lanes)", words.bit_length(), 1),
            Register("gaussian", "setting", "1 for the Gaussian kernel, 0 for the polynomial", width=1),
            Register("degree", "setting", "Of the polynomial; 1 is the linear kernel", DEGREE_BITS, 1),
            Register("shift", "setting", "Dot products and distances are divided by 2 ** shift", SHIFT_BITS),
            Register("offset", "setting", "The polynomial's constant term", KERNEL_BITS, signed=True),
            Register("tolerance", "setting", "The KKT gap at which training stops", GRADIENT_BITS),
            Register("limit", "setting", "Iterations that one TRAIN may make"),
            Register("second_order", "setting", "1 picks the second variable by its gain", width=1),
            Register("intercept", "setting", "Added to each decision value", COEFFICIENT_BITS, signed=True),
            Register("iterations", "status", "Iterations made by the last TRAIN"),
            Register("bias", "status", "The bias when the last TRAIN stopped", GRADIENT_BITS, signed=True),
            Register("misses", "status", "Kernel rows computed by the last TRAIN"),
            Register("sweeps", "status", "Passes over the gradients made by the last TRAIN"),
            Register("first_group", "setting", "The group of samples at which DECIDE starts", group_bits),
        ]
