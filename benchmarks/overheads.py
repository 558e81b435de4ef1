"""The fixed costs of a filter on "cpu": importing, short calls, memory on a long series, and a search.

python -m benchmarks.overheads
"""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

import pynq_kaf

GIVEN: dict[str, Any] = {"taps": 7, "gamma": 1.48, "eta": 0.15, "mu0": 0.69, "preprocess": None}

IMPORT = """
import time, numpy
start = time.perf_counter()
import pynq_kaf
{}
print(time.perf_counter() - start)
"""
MEMORY = """
import resource, numpy, pynq_kaf
series = numpy.resize(pynq_kaf.datasets.mackey_glass(100_000).astype("float32"), 100_000_000)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
result = pynq_kaf.run(series, {})
str(result)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 - result.predictions.nbytes)
"""


def in_new_process(script: str) -> float:
    return float(subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE).stdout)


def best(call: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(call, number=number, repeat=9)) / number


class Recorder(Executor):
    """Runs a search's batches at once, and keeps their candidates."""

    def __init__(self) -> None:
        self.candidates: list[Any] = []

    def submit(self, function: Callable[..., Any], /, *args: Any, **_: Any) -> Future[Any]:
        self.candidates += args[0]
        future: Future[Any] = Future()
        future.set_result(function(*args))
        return future


def search_over_bare_runs(series: np.ndarray) -> tuple[float, float]:
    """A bare run is `learn` on a new model with a trial's parameters, and nothing else."""
    options: dict[str, Any] = {"taps": 7, "preprocess": None}
    pynq_kaf.tune(series, trials=1000, executor=(recorder := Recorder()), **options)
    names = ("gamma", "eta", "mu0", "max_size")
    trials = [
        {"eps": it.eps, **{name: getattr(it.choice.design, name) for name in names}}
        for it in recorder.candidates
    ]
    bare = best(lambda: [pynq_kaf.KNLMS(**options, **trial).learn(series)[0] for trial in trials], 1)
    return best(lambda: pynq_kaf.tune(series, trials=1000, **options), 1), bare / (os.cpu_count() or 1)


def main() -> None:
    def show(name: str, figure: str) -> None:
        print(f"  {name:<42}{figure}", flush=True)

    series = pynq_kaf.datasets.mackey_glass(5000)
    print("Measured, best of 9")
    first_call = f"pynq_kaf.run(numpy.sin(numpy.arange(100)), **{GIVEN})"
    for name, statement in [("import, beyond NumPy's", ""), ("import and a first run()", first_call)]:
        show(name, f"{1e3 * min(in_new_process(IMPORT.format(statement)) for _ in range(9)):.1f} ms")
    show("run() on 100 samples", f"{1e6 * best(lambda: pynq_kaf.run(series[:100], **GIVEN), 100):.0f} us")
    for name, options in [("given", GIVEN), ("chosen", {})]:
        model, samples = pynq_kaf.KNLMS(**options).fit(series), iter(np.tile(series, 2)[:, None])
        seconds = best(lambda: model.learn(next(samples)), 1000)  # noqa: B023
        show(f"learn() on one sample, parameters {name}", f"{1e6 * seconds:.1f} us")
        extra = in_new_process(MEMORY.format(f"**{options}"))
        show(f"100 M samples, parameters {name}", f"{extra / 1e6:.0f} MB beyond the input and output")
    search, bare = search_over_bare_runs(series)
    show("1,000 trials on 5,000 samples", f"{1e3 * search:.0f} ms, {search / bare:.2f} of bare runs / cores")


if __name__ == "__main__":
    main()
