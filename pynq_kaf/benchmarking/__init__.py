"""`pynq_kaf.bench()`: is the FPGA worth it, on this machine?"""

import os
from collections.abc import Iterable

from ..backends import BACKENDS
from ..board import detect
from ..board.power import Meter
from ..checks import number, one_of
from ..errors import BackendError
from ..progress import Progress
from .measuring import BenchSettings, measure
from .report import BenchReport
from .workloads import WORKLOADS


def bench(
    backends: str | Iterable[str] | None = None,
    *,
    tasks: str | Iterable[str] = ("filter", "svm"),
    core: str | None = None,
    seconds: float = 2.0,
    clock_mhz: float | None = None,
    meter: Meter = None,
    power_seconds: float = 5.0,
) -> BenchReport:
    """Measure throughput, latency and power, and return a report to print, plot or turn into JSON.

    backends       Left out, every one that can run here. One that is named must run.
    tasks          "filter", "svm" or both.
    core           The board whose shipped cores are used. Left out, the one we are on, or the Pynq-Z1.
    seconds        For each throughput figure.
    clock_mhz      The clock at which simulated cycles are projected. Left out, the simulated board's.
    meter          For a board without sensors: the path of a meter's log, or watts read off one.
    power_seconds  For each idle and each loaded power figure.
    """
    named = [one_of("a back end", name, BACKENDS) for name in _listed(backends or ())]
    workloads = [WORKLOADS[one_of("a task", name, WORKLOADS)](core) for name in _listed(tasks)]
    settings = BenchSettings(
        number("seconds", seconds, 0, 3600),
        None if clock_mhz is None else number("clock_mhz", clock_mhz, 0),
        meter,
        number("power_seconds", power_seconds, 0, 3600),
    )
    if not isinstance(meter, str | os.PathLike | None) and len(named) * len(workloads) != 1:
        raise ValueError("typed watts belong to one load, so name one back end and one task with them")
    if meter is not None and not detect():
        raise ValueError("a meter measures a board, and this computer is not one")
    rows, absent = [], {}
    with Progress("benchmarking", len(workloads) * len(named or BACKENDS), "back ends") as progress:
        for workload in workloads:
            for backend in named or BACKENDS:
                try:
                    rows.append(measure(workload, backend, settings))
                except BackendError as error:
                    if named:
                        raise
                    absent[f"{workload.name} on {backend}"] = str(error)
                progress.advance()
    return BenchReport(workloads, rows, absent)


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
