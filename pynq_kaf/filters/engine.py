"""What the estimator hands to an engine, and gets back. Each back end has one engine."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np


class Halt(IntEnum):
    """Why an engine stopped at a row. Of two reasons for one row, it gives the earlier in this list."""

    NONE = 0
    NOT_FINITE = 1
    INPUT_RANGE = 2
    TARGET_RANGE = 3
    OVERFLOW = 4  # the only halt that leaves the state unusable until `rollback` or `load`


class Rows(NamedTuple):
    """Consecutive training rows. Both arrays are C-contiguous and share one type: float32, int16 or,
    for the floating-point engine alone, float64.

    A two-dimensional `x` has the features of one row in each line. A one-dimensional `x` is a signal that
    feeds the taps: it starts with `len(x) - length` older samples, and then each row brings one more.
    `y` has one target for each row, or is None for prediction with learning frozen. With `horizon` above
    zero, `y` is a view of the same signal that many samples later, so that a core needs it only once.
    """

    x: np.ndarray
    y: np.ndarray | None
    length: int
    horizon: int = 0

    def part(self, start: int, stop: int) -> "Rows":
        older = len(self.x) - self.length
        targets = None if self.y is None else self.y[start:stop]
        return Rows(self.x[start : stop + older], targets, stop - start, self.horizon)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The settings that mean the same to every engine."""

    features: int
    max_size: int | None = None  # None, for the floating-point engine alone, is no limit
    dictionary_delay: int = 1
    weight_delay: int = 1
    guard: int = 1  # an admission blocks the next guard - 1 rows
    terms: int = 0  # bit i - 1 enables the correction term for the row i samples back
    replace: bool = False  # second-chance replacement once the dictionary is full
    difference_inputs: bool = False  # taps hold differences, and the signal starts one sample earlier
    difference_target: bool = False  # the target is learned relative to the row's newest sample
    skip_gaps: bool = False  # a row that is not finite predicts NaN and changes nothing, and does not halt


@dataclass(frozen=True, kw_only=True)
class FloatSettings:
    """For the floating-point engine, in the user's units. A feature is `(x - offset) * scale`."""

    schedule: Schedule
    method: str = "knlms"  # or "lms", "nlms" or "krls"
    kernel: str = "rbf"  # or "laplacian", "poly" or "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    eta: float = 0.1
    eps: float = 0.05
    mu0: float = 0.9
    nu: float = 5e-3
    coarse_terms: bool = False
    clip: float = float("inf")
    input_offset: tuple[float, ...] = ()  # one for each feature, all equal for taps; () is zeros
    input_scale: tuple[float, ...] = ()  # likewise; () is ones
    target_offset: float = 0.0


@dataclass(frozen=True, kw_only=True)
class CoreSettings:
    """For the emulator and the gateware, as the codes that the registers of the same names hold."""

    schedule: Schedule
    input_exponent: int
    input_offset: int
    gamma: int
    target_exponent: int
    target_offset: int
    eta: int
    eps: int
    mu0: int
    clip: int
    saturate_inputs: bool  # a value out of range is clipped, and does not halt
    saturate_targets: bool


@dataclass
class State:
    """All that a filter has learned: float64 for the floating-point engine, and int64 codes for the others.

    `weights` are those that the next row reads. The `weight_delay - 1` updates that are still pending come
    newest first, and update i adds `steps[i] * kernels[i]` to the weights.
    """

    centres: np.ndarray  # (size, features), after offset and scale; LMS has none
    weights: np.ndarray  # (size,), or (features,) for LMS
    waits: np.ndarray  # (size,) int64: rows for which each entry stays masked
    used: np.ndarray  # (size,) bool: the second-chance bits
    kernels: np.ndarray  # (pending, size)
    errors: np.ndarray  # (pending,)
    gains: np.ndarray  # (pending,)
    steps: np.ndarray  # (pending,)
    pointer: int = 0  # the entry that is next in line for replacement
    phase: int = 0  # rows learned, modulo 4
    guard_left: int = 0
    replacements: int = 0
    peak: float = 0.0  # the largest target so far, by which the floating-point engine judges divergence
    matrices: dict[str, np.ndarray] = field(default_factory=dict)  # KRLS only


class Outcome(NamedTuple):
    done: int  # rows finished, which is also the index of the row that halted
    halt: Halt
    skipped: int  # of the rows finished


class Engine(Protocol):
    """Built as `Engine(settings, ...)`, with an empty dictionary."""

    cycles: int | None  # the core's own count over this engine's life; None where no core runs

    def run(self, rows: Rows, out: np.ndarray) -> Outcome:
        """Write a-priori predictions to `out[:done]`: float32 for a core, and either float otherwise."""

    def configure(self, settings: FloatSettings | CoreSettings) -> None:
        """Change settings and keep the state. The features and the weight delay stay as they are."""

    def save(self) -> State: ...

    def load(self, state: State) -> None: ...

    def mark(self) -> None:
        """Remember the state, cheaply."""

    def rollback(self) -> None:
        """Return to the state at the last `mark`."""
