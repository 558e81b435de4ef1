"""How long the shipped cores take to build for the simulated board, and how fast they then run.

python -m benchmarks.simulation
"""

import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from pynq_kaf import KNLMS, SVC, datasets
from pynq_kaf.board import connect
from pynq_kaf.cache import verilog_file
from pynq_kaf.cores.boards import KINDS, core_class, resolve_core
from pynq_kaf.sim.verilator import library_file


def cpu_seconds(work: Callable[..., object], *arguments: Any) -> float:
    """Of this process and its children."""
    before = sum(os.times()[2:4]) + time.process_time()
    work(*arguments)
    return sum(os.times()[2:4]) + time.process_time() - before


def main() -> None:
    series, (X, y) = datasets.mackey_glass(50_000).astype(np.float32), datasets.ionosphere()
    jobs = {
        "filter": lambda: KNLMS(taps=8, gamma=1.48, eta=0.05, mu0=0.9, preprocess=None, backend="sim").fit(
            series
        ),
        "svm": lambda: SVC(backend="sim").fit(X, y),
    }
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["XDG_CACHE_HOME"] = empty_cache
        for kind in KINDS:
            core = resolve_core("pynq-z1", core_class(kind))
            generating, compiling = cpu_seconds(verilog_file, core), cpu_seconds(library_file, core)
            with connect("sim", core) as link:
                counters, hertz = link.counters, link.clock_mhz * 1e6
            jobs_seconds = []
            for _ in range(3):
                before = counters.dma_seconds
                jobs_seconds.append(cpu_seconds(jobs[kind]))
            cycles = (counters.dma_seconds - before) * hertz
            print(
                f"{kind}: {generating:.1f} s of CPU to generate, {compiling:.1f} s to compile, "
                f"{cycles / min(jobs_seconds):,.0f} cycles/s"
            )


if __name__ == "__main__":
    main()
