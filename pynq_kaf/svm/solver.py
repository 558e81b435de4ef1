"""What the estimators ask of a back end: plain data, and the solver that takes it.

Arrays of numbers are finite, C-contiguous float64 in the user's units, and indices are int64.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Flag
from itertools import combinations, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

Status = Literal["converged", "cap", "stalled", "overflow"]
Advance = Callable[[int], None]  # takes the iterations made since its last call; may raise to stop the work
ROUNDED_TOTAL = 1e-6  # of the coefficients' sizes: a smaller sum of them stands for 0


class Kernel(NamedTuple):
    """Of kind "linear": x.z; "poly": (gamma x.z + coef0)^degree; "rbf": exp(-gamma |x - z|^2);
    "sigmoid": tanh(gamma x.z + coef0); "precomputed": the samples are the symmetric matrix K itself."""

    kind: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


class Problem(NamedTuple):
    """Minimise b'Kb / 2 + linear'b, with lower <= b <= upper and sum(b) = sum(start).

    Variable s stands for `samples[rows[s]]`, so a problem may use some of the samples, or one twice.
    Unless the kernel is precomputed, one end of each box is 0.
    """

    kernel: Kernel
    samples: np.ndarray
    rows: np.ndarray
    linear: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray

    def part(self, span: slice) -> "Problem":
        return Problem(self.kernel, self.samples, *(values[span] for values in self[2:]))


class Settings(NamedTuple):
    tol: float = 1e-3  # the KKT gap at which to stop
    max_iter: int | None = None  # None leaves the cap to the solver
    second_order: bool = True
    shrinking: bool = True  # this and the next concern the CPU alone
    cache_bytes: int = 200 << 20


class Solution(NamedTuple):
    """`coef` is feasible whatever the status, and one on a bound equals that bound exactly."""

    coef: np.ndarray
    bias: float
    status: Status
    iterations: int
    cycles: int | None = None  # the core's own counter, where there is one
    gap: float | None = None  # the KKT gap, if the solver has it in float64 from the original samples


@dataclass(eq=False)
class Machines:
    """Decision functions, sum(coef * K(vectors, row)) + bias, that share their support vectors.

    Without `counts`, each row of `coef` is one machine. With it, the layout is LIBSVM's: the vectors are
    grouped by class, `counts` gives the groups' sizes, and there is a machine for each pair of classes.
    There may be no vectors. No solver gets a precomputed kernel.
    """

    kernel: Kernel
    vectors: np.ndarray
    coef: np.ndarray
    bias: np.ndarray
    counts: np.ndarray | None = None
    prepared: dict[Any, Any] = field(default_factory=dict)  # the CPU solver's forms of it, made on first use

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "prepared": {}}

    def each(self) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """For each machine in order: its vectors' indices, their nonzero coefficients, and its bias."""
        if self.counts is None:
            for coef, bias in zip(self.coef, self.bias):
                yield np.flatnonzero(coef), coef[coef != 0], bias
            return
        groups = np.split(np.arange(len(self.vectors)), np.cumsum(self.counts)[:-1])
        for (a, b), bias in zip(combinations(range(len(groups)), 2), self.bias):
            coef = np.concatenate([self.coef[b - 1, groups[a]], self.coef[a, groups[b]]])
            yield np.concatenate([groups[a], groups[b]])[coef != 0], coef[coef != 0], bias

    def weights(self) -> np.ndarray:
        """(machines, features): the linear kernel's weight vectors."""
        if not len(self.vectors):
            return np.zeros((len(self.bias), self.vectors.shape[1]))
        # Offsets from one of the vectors cancel least. Most machines' coefficients sum to 0 but for rounding.
        totals = self.combine(np.ones((len(self.vectors), 1)))
        totals[np.abs(totals) <= ROUNDED_TOTAL * np.abs(self.coef).sum()] = 0
        return self.combine(self.vectors - self.vectors[0]) + totals * self.vectors[0]

    def combine(self, terms: np.ndarray) -> np.ndarray:
        """For each machine, the sum of its coefficients times `terms`, which has a row for each vector."""
        if self.counts is None:
            return self.coef @ terms
        ends = np.cumsum(self.counts)
        halves = np.stack([self.coef[:, a:b] @ terms[a:b] for a, b in zip(ends - self.counts, ends)])
        first, second = np.triu_indices(len(ends), 1)
        return halves[first, second - 1] + halves[second, first]


class Need(Flag):
    """What must be right in a decision value. A core passes a row to the CPU if it cannot be sure of that."""

    SIGN = 1
    SIZE = 2
    BOTH = 3


class Decisions(NamedTuple):
    values: np.ndarray  # (rows, machines)
    cycles: int | None = None
    host_rows: int = 0  # rows that a core could not hold, and passed to the CPU


class Solver(ABC):
    """One back end. It holds no model, and takes no board until it is called.

    A kernel that it lacks is a ValueError, and data that its numbers cannot hold a RangeError.
    """

    @abstractmethod
    def train(self, problem: Problem, settings: Settings, advance: Advance | None = None) -> Solution:
        """Solve a problem of any size. The caller checks the solution in float64, and finishes it."""

    @abstractmethod
    def decide(self, machines: Machines, rows: np.ndarray, need: Need = Need.BOTH) -> Decisions:
        """The decision values of any number of rows. They are right even outside the training range, and
        for a model that was trained elsewhere: a row that the solver cannot hold goes to `CpuSolver`."""

    def train_parts(
        self, problem: Problem, edges: np.ndarray, settings: Settings, advance: Advance | None = None
    ) -> list[Solution]:
        """Solve the variables between each two neighbouring `edges` as a problem of their own."""
        return [self.train(problem.part(slice(a, b)), settings, advance) for a, b in pairwise(edges)]


def make_solver(backend: str, core: Any, threads: int | None = None, float32: bool = False) -> Solver:
    """The solver for a back end that `backends.choose` returned."""
    if backend == "cpu":
        from .cpu import CpuSolver

        return CpuSolver(threads, float32)
    from ..cores.boards import resolve_core
    from ..cores.svm import SvmCore
    from .core import CoreSolver

    return CoreSolver(resolve_core(core, SvmCore), backend)
