"""The two jobs that are timed. Each can tell a right answer from a wrong one."""

from collections.abc import Callable
from itertools import cycle
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import datasets
from ..cores.base import Core
from ..cores.boards import resolve_core
from ..cores.filter import FilterCore
from ..cores.svm import SvmCore
from ..filters.estimator import KNLMS
from ..svm.estimators import SVC

BULK_SAMPLES = {"cpu": 1 << 19, "emulator": 1 << 17, "sim": 1 << 17, "fpga": 1 << 22}


class Job(NamedTuple):
    call: Callable[[], Any]
    check: Callable[[Any], bool]  # given what `call` has just returned
    cycles: Callable[[Any], int | None]  # that the same call took
    items: int


class Paper(NamedTuple):
    """A published row, which its authors measured."""

    name: str
    rate: float
    gops: float | None = None
    watts: float | None = None


class Workload(Protocol):
    name: str
    unit: str
    title: str
    operations: int | None  # for each item
    papers: tuple[Paper, ...]

    @property
    def core(self) -> Core: ...

    def bulk(self, backend: str) -> Job:
        """For throughput."""

    def batch(self, backend: str, size: int) -> Job:
        """For latency: `size` samples, or test rows."""


class FilterWorkload:
    name, unit = "filter", "samples"
    papers: tuple[Paper, ...] = (  # Fraser and Leong, Table 4, with 7 features
        Paper("paper: Pynq-Z1, 30 entries", 66.7e6, 58.16, 3.22),
        Paper("paper: Ultra96, 46 entries", 187.4e6, 250.4, 8.38),
        Paper("paper: Cortex-A53, 46 entries", 0.063e6, 0.084, 4.1),
        Paper("paper: i7-4500U, 46 entries", 0.52e6, 0.7, 21.1),
    )
    TRAINING, COMPARED = 5000, 1 << 18

    def __init__(self, board: str | None) -> None:
        self.core = core = resolve_core(board, FilterCore)
        self.operations: int | None = (3 * core.features + 8) * core.entries + 2
        self.title = f"Filter: {core.entries} entries, {core.features} taps, a float32 Mackey-Glass series"
        self._series = datasets.mackey_glass(1 << 16).astype(np.float32)

    def bulk(self, backend: str) -> Job:
        return self.batch(backend, BULK_SAMPLES[backend])

    def batch(self, backend: str, size: int) -> Job:
        """Every run is compared with a twin, until that gets slow, and then judged by its error."""
        exact = backend in ("sim", "fpga")
        model = self._trained(backend=backend)
        twin = self._trained(backend="emulator") if exact else self._trained(backend="cpu", dtype="float64")
        series = np.resize(self._series[self.TRAINING :], max(size, len(self._series)))
        batches = cycle(series[start : start + size] for start in range(0, len(series) - size + 1, size))
        compared, counted = 0, model.cycles_

        def call() -> tuple[np.ndarray, np.ndarray]:
            samples = next(batches)
            return samples, model.learn(samples)

        def check(answer: tuple[np.ndarray, np.ndarray]) -> bool:
            nonlocal compared
            samples, predictions = answer
            count = min(size, self.COMPARED - compared)
            compared += count
            if count:
                tolerance = 0 if exact else 1e-3 if backend == "cpu" else 0.1
                return bool(np.abs(predictions[:count] - twin.learn(samples[:count])).max() <= tolerance)
            return bool(np.mean((predictions - samples) ** 2) < 0.5 * self._series.var())

        def cycles(_: Any) -> int | None:
            nonlocal counted
            before, counted = counted, model.cycles_
            return None if counted is None or before is None else counted - before

        return Job(call, check, cycles, size)

    def _trained(self, **where: Any) -> KNLMS:
        shape: dict[str, Any] = {"taps": self.core.features, "max_size": self.core.entries, "core": self.core}
        model = KNLMS(gamma=1.48, eta=0.15, mu0=0.9, preprocess=None, **shape, **where)
        return model.fit(self._series[: self.TRAINING])


class SvmWorkload:
    name, unit = "svm", "fits"
    title = "SVM: a Gaussian kernel on 513 standardised WDBC rows; latency is for classifying"
    operations: int | None = None
    # Ramadurgam and Perera, Table 4, at 90%: raw features, 1,000 iterations and the test, at 100 MHz.
    papers: tuple[Paper, ...] = (
        Paper("paper: Virtex-6 core", 100e6 / 463_926_221),
        Paper("paper: MicroBlaze", 100e6 / 25_205_111_592),
    )

    def __init__(self, board: str | None) -> None:
        self.core = resolve_core(board, SvmCore)
        rows, labels = datasets.wdbc()
        self._rows, self._labels = ((rows - rows.mean(axis=0)) / rows.std(axis=0))[:513], labels[:513]
        self._reference = SVC(backend="cpu", tol=1e-6).fit(self._rows, self._labels)

    def _fit(self, backend: str) -> SVC:
        return SVC(backend=backend, core=self.core).fit(self._rows, self._labels)

    def bulk(self, backend: str) -> Job:
        def check(model: SVC) -> bool:
            near = abs(model.intercept_[0] - self._reference.intercept_[0]) < 0.01
            return near and model.solved_by_ != "host" and model.gap_ is not None and model.gap_ <= 2e-3

        return Job(lambda: self._fit(backend), check, lambda model: model.cycles_, 1)

    def batch(self, backend: str, size: int) -> Job:
        model, picks = self._fit(backend), np.arange(size) % len(self._rows)
        rows, expected = self._rows[picks], self._reference.predict(self._rows)[picks]
        return Job(
            lambda: model._predict(rows),
            lambda found: np.array_equal(found.values, expected),
            lambda found: found.cycles,
            size,
        )


WORKLOADS: dict[str, Callable[[str | None], Workload]] = {"filter": FilterWorkload, "svm": SvmWorkload}
