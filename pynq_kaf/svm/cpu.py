"""The "cpu" back end: the C library's float64 solver. It also checks and finishes a core's fits."""

import os
import sys
from typing import Any

import numpy as np

from .._native import ffi, lib
from ..checks import whole
from .solver import Advance, Decisions, Kernel, Machines, Need, Problem, Settings, Solution, Solver, Status

KINDS = ("linear", "poly", "rbf", "sigmoid", "precomputed")  # in the order of kaf_svm_kind
STATUSES: tuple[Status, ...] = ("converged", "cap", "stalled", "overflow")
LEAST_CAP = 10_000_000  # iterations, or CAP_PER_VARIABLE times the variables if that is more
CAP_PER_VARIABLE = 1000
MAX_THREADS = 1024
FLOAT32_ERROR = 1e-4  # at most, as a share of the spread of a machine's values at the probed vectors
PROBED_VECTORS = 32


class CpuSolver(Solver):
    """With `float32`, decisions use kernel values of that type wherever a model is precise enough in it."""

    def __init__(self, threads: int | None = None, float32: bool = False) -> None:
        self.threads, self.float32 = threads or _available_cores(), float32

    def train(self, problem: Problem, settings: Settings, advance: Advance | None = None) -> Solution:
        return self.train_parts(problem, np.array([0, len(problem.rows)], np.int64), settings, advance)[0]

    def train_parts(
        self, problem: Problem, edges: np.ndarray, settings: Settings, advance: Advance | None = None
    ) -> list[Solution]:
        raised: list[BaseException] = []

        # Python runs its signal handlers here too, so this is where Ctrl-C surfaces.
        @ffi.callback("int(int64_t)", error=1, onerror=lambda kind, error, trace: raised.append(error))
        def poll(iterations: int) -> int:
            if advance:
                advance(iterations)
            return 0

        cap = settings.max_iter
        if cap is None:
            cap = max(LEAST_CAP, CAP_PER_VARIABLE * len(problem.rows))
        cap, cache_bytes = min(cap, 2**62), min(settings.cache_bytes, sys.maxsize)
        options = (
            settings.tol,
            cap,
            settings.second_order,
            settings.shrinking,
            self.threads,
            cache_bytes,
            poll,
        )
        coef = problem.start.copy()
        samples = (_doubles(problem.samples), problem.samples.shape[1], _indices(problem.rows))
        terms = [_doubles(values) for values in (problem.linear, problem.lower, problem.upper, coef)]
        found = ffi.new("kaf_svm_solution[]", len(edges) - 1)
        error = lib.kaf_svm_train(
            ffi.new("kaf_svm_problem *", (_kernel(problem.kernel), *samples, *terms)),
            _indices(edges),
            len(found),
            ffi.new("kaf_svm_settings *", options),
            found,
        )
        if raised:
            raise raised.pop()
        _check_memory(error)
        ends = edges.tolist()
        return [
            Solution(coef[a:b], part.bias, STATUSES[part.status], part.iterations, None, part.gap)
            for part, a, b in zip(found, ends, ends[1:])
        ]

    def decide(self, machines: Machines, rows: np.ndarray, need: Need = Need.BOTH) -> Decisions:
        rows = np.ascontiguousarray(rows, np.float64)
        if self.float32 and self._suits_float32(machines):
            values = self._values(machines, rows, float32=True)
            if np.isfinite(values).all():
                return Decisions(values)
        return Decisions(self._values(machines, rows, float32=False))

    def _suits_float32(self, machines: Machines) -> bool:
        if machines.kernel.kind == "linear" or not len(machines.vectors):
            return False
        if "suits float32" not in machines.prepared:
            vectors, offsets = machines.vectors, machines.vectors - machines.vectors.mean(axis=0)
            usual = vectors[:: -(-len(vectors) // PROBED_VECTORS)]
            farthest = vectors[np.einsum("ij,ij->i", offsets, offsets).argsort()[-PROBED_VECTORS // 4 :]]
            probes = np.ascontiguousarray(np.vstack([usual, farthest]))
            rough, exact = (self._values(machines, probes, float32) for float32 in (True, False))
            allowed = FLOAT32_ERROR * np.ptp(exact[: len(usual)], axis=0)
            machines.prepared["suits float32"] = (np.abs(rough - exact) <= allowed).all()
        return machines.prepared["suits float32"]

    def _values(self, machines: Machines, rows: np.ndarray, float32: bool) -> np.ndarray:
        if float32 not in machines.prepared:
            machines.prepared[float32] = _prepare(machines, float32)
        model, values = machines.prepared[float32], np.empty((len(rows), len(machines.bias)))
        _check_memory(lib.kaf_svm_decide(model[0], _doubles(rows), len(rows), self.threads, _doubles(values)))
        return values


def check_threads(threads: Any) -> int | None:
    return None if threads is None else whole("threads", threads, 1, MAX_THREADS)


def kkt_gap(problem: Problem, coef: np.ndarray) -> float:
    """How far `coef` is from optimal, in float64 on the original samples."""
    return CpuSolver().train(problem._replace(start=coef), Settings(max_iter=0)).gap or 0.0


def vote(values: np.ndarray, classes: int) -> np.ndarray:
    """A score for each class from the values of each pair: its votes, with the values to break ties."""
    values = np.ascontiguousarray(values)
    scores = np.empty((len(values), classes))
    lib.kaf_svm_vote(_doubles(values), len(values), classes, _doubles(scores))
    return scores


def _prepare(machines: Machines, float32: bool) -> tuple[Any, Any]:
    """The C model, and the arrays that it borrows."""
    coef: np.ndarray | None = machines.coef
    vectors, counts = machines.vectors, machines.counts
    if machines.kernel.kind == "linear" and len(vectors):
        vectors, coef, counts = machines.weights(), None, None
    arrays = [
        ffi.NULL if a is None else _doubles(np.ascontiguousarray(a)) for a in (vectors, coef, machines.bias)
    ]
    groups = (0, ffi.NULL) if counts is None else (len(counts), _indices(counts.astype(np.int64)))
    fields = (_kernel(machines.kernel), *arrays, *vectors.shape, len(machines.bias), *groups, float32)
    model = lib.kaf_svm_model_new(ffi.new("kaf_svm_machines *", fields))
    _check_memory(model == ffi.NULL)
    return ffi.gc(model, lib.kaf_svm_model_free), (arrays[1:], groups)


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _kernel(kernel: Kernel) -> tuple[int, float, float, int]:
    return (KINDS.index(kernel.kind), *kernel[1:])


def _doubles(array: np.ndarray) -> Any:
    return ffi.from_buffer("double[]", array)


def _indices(array: np.ndarray) -> Any:
    return ffi.from_buffer("int64_t[]", array)


def _check_memory(failed: int) -> None:
    if failed:
        raise MemoryError("the SVM solver ran out of memory; lower cache_size, or use fewer rows")
