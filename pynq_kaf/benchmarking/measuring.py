"""Times one workload on one back end."""

from collections.abc import Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ..board import connect, detect
from ..board.power import Meter, Power
from ..board.power import measure as measure_power
from ..errors import HardwareError
from .workloads import Job, Workload

BATCHES = (1, 16, 256)
LARGER_BATCHES = (4096, 65_536)  # only where there is an FPGA for the CPU to lose to
FEWEST_RUNS, MOST_RUNS = 3, 1000


class BenchSettings(NamedTuple):
    seconds: float
    clock_mhz: float | None
    meter: Meter
    power_seconds: float


class Spread(NamedTuple):
    """The median of some runs, and their quartiles."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread":
        return cls(*np.percentile(list(values), [50, 25, 75]).tolist())


@dataclass(frozen=True)
class Times:
    """Seconds for one call. A simulated board has no end-to-end time, and its others are projected."""

    items: int
    runs: int
    end_to_end: Spread | None
    dma: Spread | None = None
    core: Spread | None = None
    cycles: Spread | None = None

    @property
    def seconds(self) -> Spread:
        longest = self.end_to_end or self.core
        assert longest is not None
        return longest

    @property
    def rate(self) -> Spread:
        median, low, high = self.seconds
        return Spread(self.items / median, self.items / high, self.items / low)


@dataclass(frozen=True)
class Row:
    task: str
    backend: str
    label: str  # "measured" or "projected"
    clock_mhz: float | None
    bulk: Times
    latency: dict[int, Times]
    power: Power


def measure(workload: Workload, backend: str, settings: BenchSettings) -> Row:
    clock_mhz = None
    if backend in ("sim", "fpga"):
        with connect(backend, workload.core) as link:
            clock_mhz = link.clock_mhz if backend == "fpga" else settings.clock_mhz or link.clock_mhz
    job = workload.bulk(backend)
    bulk = _time(job, workload, backend, clock_mhz, settings.seconds)
    sizes = BATCHES + LARGER_BATCHES * (backend in ("cpu", "fpga") and detect() is not None)
    latency = {
        size: _time(workload.batch(backend, size), workload, backend, clock_mhz, settings.seconds / 8)
        for size in sizes
    }
    power = Power("it is measured on a board, for 'fpga' and 'cpu'")
    if backend in ("cpu", "fpga") and detect():
        power = measure_power(job.call, settings.power_seconds, settings.meter)
    label = "projected" if backend == "sim" else "measured"
    return Row(workload.name, backend, label, clock_mhz, bulk, latency, power)


def _time(job: Job, workload: Workload, backend: str, clock_mhz: float | None, seconds: float) -> Times:
    def dma_seconds() -> tuple[float, float]:
        if clock_mhz is None:
            return 0.0, 0.0
        with connect(backend, workload.core) as link:
            return link.counters.dma_seconds, link.clock_mhz / clock_mhz

    walls: list[float] = []
    transfers, cycles = [], []
    deadline = perf_counter() + seconds
    # A simulation repeats itself exactly, so two runs are enough. The first run only warms up.
    while len(walls) <= (1 if backend == "sim" else FEWEST_RUNS) or (
        backend != "sim" and perf_counter() < deadline and len(walls) <= MOST_RUNS
    ):
        before, _ = dma_seconds()
        began = perf_counter()
        answer = job.call()
        walls.append(perf_counter() - began)
        after, stretch = dma_seconds()
        transfers.append((after - before) * stretch)
        cycles.append(job.cycles(answer) or 0)
        if not job.check(answer):
            raise HardwareError(
                f"the {workload.name} gave a wrong answer on {backend!r}; run `pynq-kaf selftest`"
            )
    wall = None if backend == "sim" else Spread.of(walls[1:])
    if clock_mhz is None:
        return Times(job.items, len(walls) - 1, wall)
    core = Spread.of(count / clock_mhz / 1e6 for count in cycles[1:])
    return Times(job.items, len(walls) - 1, wall, Spread.of(transfers[1:]), core, Spread.of(cycles[1:]))


def crossover(fpga: Row, cpu: Row) -> int | None:
    """The smallest batch that was tried from which the FPGA stays ahead, if there is one."""
    ahead = None
    for size in sorted(fpga.latency.keys() & cpu.latency.keys(), reverse=True):
        if fpga.latency[size].seconds.median > cpu.latency[size].seconds.median:
            break
        ahead = size
    return ahead
