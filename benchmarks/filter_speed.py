"""Race the C filters against a plain C KNLMS and, where Numba is installed, against Numba loops.

Both sides run in turn on one thread, the best CPU time of each counts, and their answers must agree. The
peers get their rows ready-made, while an engine is built and reads the series within its time.
PYNQ_KAF_ISA=avx2 or sse2 holds both C sides to that instruction set, and NUMBA_CPU_NAME=haswell does the
same for Numba.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import pynq_kaf
from pynq_kaf._native import ffi, lib
from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.datasets import mackey_glass
from pynq_kaf.filters.emulator import EmulatorEngine
from pynq_kaf.filters.engine import CoreSettings, Engine, FloatSettings, Halt, Rows, Schedule
from pynq_kaf.filters.native import FloatEngine

from .timing import best_cpu_times

SIZES = [(30, 7), (46, 7), (96, 8), (256, 16)]
MARCH = {"avx2": ["-march=native", "-mno-avx512f"], "sse2": ["-march=x86-64"]}
Contestant = Callable[[], np.ndarray]


def race(rows: int, repeats: int, *contestants: Contestant) -> tuple[list[float], list[np.ndarray]]:
    """The best nanoseconds a row of each, and their answers."""
    answers = [contestant() for contestant in contestants]
    return [1e9 * seconds / rows for seconds in best_cpu_times(contestants, repeats)], answers


def check(name: str, answer: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    gap = np.sqrt(np.mean((answer - expected) ** 2)) / expected.std()
    if not gap < tolerance:
        raise SystemExit(f"{name}: the two sides differ by {gap:.1e} of the signal's deviation")


def embed(series: np.ndarray, taps: int) -> tuple[np.ndarray, np.ndarray]:
    return np.lib.stride_tricks.sliding_window_view(series[:-1], taps)[:, ::-1].copy(), series[taps:]


def forecast(
    build: Callable[[], Engine], series: np.ndarray, window: int, frozen: bool = False
) -> np.ndarray:
    out = np.empty(len(series) - window, series.dtype)
    if (
        build().run(Rows(series[:-1], None if frozen else series[window:], len(out), 1), out).halt
        != Halt.NONE
    ):
        raise SystemExit("an engine halted")
    return out


def knlms(entries: int, taps: int, **schedule: Any) -> FloatSettings:
    """Settings with which the dictionary fills early."""
    plan = Schedule(features=taps, max_size=entries, skip_gaps=True, **schedule)
    return FloatSettings(schedule=plan, gamma=10 / taps, eta=0.05, mu0=0.9 if entries < 90 else 0.97)


def as_codes(settings: FloatSettings, core: FilterCore) -> CoreSettings:
    """The same filter on a core, for a signal within +-2."""
    mantissa, exponent = np.frexp(np.sqrt(settings.gamma * np.log2(np.e)))
    return CoreSettings(
        schedule=settings.schedule,
        input_exponent=core.GAMMA_BITS - core.GAMMA_SHIFT - core.feature_fraction - int(exponent),
        input_offset=0,
        gamma=int(mantissa * 2**core.GAMMA_BITS),
        target_exponent=2 - core.target_bits,
        target_offset=0,
        eta=round(settings.eta * 2**core.ETA_FRACTION),
        eps=round(settings.eps * 2**core.norm_fraction),
        mu0=int(-np.log2(settings.mu0) * 2**core.distance_fraction),
        clip=2 ** (core.error_bits - 1) - 1,
        saturate_inputs=False,
        saturate_targets=False,
    )


def build_yardstick(source: Path, folder: str, series: np.ndarray, settings: FloatSettings) -> Contestant:
    entries, taps = settings.schedule.max_size, settings.schedule.features
    library = f"{folder}/knlms_{entries}_{taps}.so"
    march = MARCH.get(os.environ.get("PYNQ_KAF_ISA", ""), ["-march=native"])
    flags = ["-O3", *march, "-ffast-math", f"-DN={entries}", f"-DM={taps}", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, str(source), "-o", library, "-lmvec", "-lm"], check=True)
    function, (X, y) = ctypes.CDLL(library).knlms, embed(series, taps)
    numbers = [ctypes.c_float(v) for v in (settings.gamma, settings.eta, settings.eps, settings.mu0)]

    def run() -> np.ndarray:
        out = np.empty_like(y)
        if function(X.ctypes, y.ctypes, out.ctypes, ctypes.c_long(len(y)), *numbers) != entries:
            raise SystemExit(f"the dictionary of {entries} did not fill")
        return out

    return run


def through_run(series: np.ndarray, settings: FloatSettings) -> np.ndarray:
    numbers = {name: getattr(settings, name) for name in ("gamma", "eta", "eps", "mu0")}
    sizes = {"taps": settings.schedule.features, "max_size": settings.schedule.max_size}
    return pynq_kaf.run(
        series, algorithm="knlms", preprocess=None, backend="cpu", **sizes, **numbers
    ).predictions


def against_yardstick(source: Path, series: np.ndarray, repeats: int) -> None:
    names = ["engine", "run()", "emulator", "emulator, 15 terms"]
    print(f"\n{'ns a row (speed-up)':20}{'plain C':>8}", *(f"{name:>19}" for name in names))
    ratios = []
    for entries, taps in SIZES:
        settings, core = knlms(entries, taps), FilterCore(entries=entries, features=taps, correction_terms=15)
        corrected = knlms(entries, taps, weight_delay=16, terms=2**15 - 1)
        builders: list[Callable[[], Engine]] = [
            partial(FloatEngine, settings, np.float32),
            *(partial(EmulatorEngine, as_codes(each, core), core) for each in (settings, corrected)),
        ]
        ours: list[Contestant] = [partial(forecast, build, series, taps) for build in builders]
        ours.insert(1, partial(through_run, series, settings))
        with tempfile.TemporaryDirectory() as folder:
            plain = build_yardstick(source, folder, series, settings)
            (theirs, *times), (expected, *answers) = race(len(series) - taps, repeats, plain, *ours)
        for name, answer in zip(names, answers):
            check(name, answer, expected, 0.2 if "emulator" in name else 1e-4)
        ratios.append([theirs / each for each in times])
        print(f"{f'{entries} x {taps}':20}{theirs:8.1f}", *(f"{t:11.1f} ({theirs / t:4.2f}x)" for t in times))
    print(f"{'geometric mean':28}", *(f"{statistics.geometric_mean(each):17.2f}x " for each in zip(*ratios)))


def numba_cases(series: np.ndarray) -> dict[str, tuple[FloatSettings, np.ndarray]]:
    double, usual = series.astype(np.float64), knlms(60, 8)
    noise = np.random.default_rng(0).normal(0, 0.3, len(series)).cumsum().astype(np.float32)
    terms = knlms(60, 8, weight_delay=16, terms=2**15 - 1)

    def adaptive(taps: int) -> FloatSettings:
        flags = {"replace": True, "difference_inputs": True, "difference_target": True}
        return replace(knlms(60, taps, **flags), gamma=20 / taps, clip=0.5)

    return {
        "KNLMS 60 x 8": (usual, series),
        "  float64": (usual, double),
        "  500 rows": (usual, series[:508]),
        "KNLMS 4 x 2": (knlms(4, 2), series),
        **{f"replacement 60 x {taps}": (adaptive(taps), series) for taps in (2, 8, 16)},
        "  a random walk": (adaptive(8), noise),
        "  500 rows of it": (adaptive(8), noise[:509]),
        "DKNLMS, 8": (knlms(60, 8, dictionary_delay=8, weight_delay=8), series),
        "DKNLMS-DG, 8 and 2": (knlms(60, 8, dictionary_delay=8, weight_delay=2, guard=8), series),
        "DKNLMS-CT, 16": (terms, series),
        "  coarse": (replace(terms, coarse_terms=True), series),
        **{
            f"{method.upper()} {taps} {data.dtype}": (
                replace(knlms(1, taps), method=method, eta=0.1 / taps),
                data,
            )
            for method, taps in [("lms", 2), ("lms", 7), ("lms", 64), ("nlms", 7)]
            for data in (series, double)
        },
        **{f"KRLS {n} x 7": (replace(knlms(n, 7), method="krls"), double[:5000]) for n in (20, 130)},
    }


def against_numba(series: np.ndarray, repeats: int) -> None:
    from . import filter_peers

    def report(name: str, ours: Contestant, peer: Contestant, base: Any) -> None:
        (theirs, time_taken), (expected, answer) = race(len(ours()), repeats, peer, ours)
        check(name, answer, expected + base, 1e-2)
        print(f"{name:24}{theirs:9.1f}{time_taken:9.1f}{theirs / time_taken:9.1f}x")

    print(f"\n{'ns a row':24}{'Numba':>9}{'engine':>9}{'speed-up':>10}")
    for name, (settings, data) in numba_cases(series).items():
        differences, taps = settings.schedule.difference_inputs, settings.schedule.features
        X, y = embed(np.diff(data) if differences else data, taps)
        ours = partial(forecast, partial(FloatEngine, settings, data.dtype), data, taps + differences)
        report(name, ours, partial(filter_peers.learn, X, y, settings), data[taps:-1] if differences else 0)

    settings = knlms(60, 8)
    engine = FloatEngine(settings, np.float32)
    forecast(lambda: engine, series, 8)
    state = engine.save()
    model = (
        state.centres.T.astype(np.float32, order="C"),
        np.float32(state.weights),
        np.float32(settings.gamma),
    )
    peer = partial(filter_peers.predict, embed(series, 8)[0], *model)
    report("frozen 60 x 8", partial(forecast, lambda: engine, series, 8, frozen=True), peer, 0)


def per_call(series: np.ndarray, repeats: int) -> None:
    settings, core = knlms(60, 8), FilterCore()
    row, out, calls = Rows(series[:8], series[8:9], 1, 1), np.empty(1, np.float32), 2000
    print(f"\n{'microseconds':24}{'building':>9}{'mark and one row':>18}")
    builders: dict[str, Callable[[], Engine]] = {
        "engine": partial(FloatEngine, settings, np.float32),
        "emulator": partial(EmulatorEngine, as_codes(settings, core), core),
    }

    def build_many(build: Callable[[], Engine]) -> np.ndarray:
        for _ in range(calls):
            build()
        return out

    def step_many(engine: Engine) -> np.ndarray:
        for _ in range(calls):
            engine.mark()
            engine.run(row, out)
        return out

    for name, build in builders.items():
        engine = build()
        engine.run(Rows(series[:-1], series[8:], len(series) - 8), np.empty_like(series))
        times, _ = race(calls * 1000, repeats, partial(build_many, build), partial(step_many, engine))
        print(f"{name:24}{times[0]:9.1f}{times[1]:18.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yardstick", type=Path, default=Path("../shared/examples/plain_knlms.c"))
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", choices=["yardstick", "numba", "calls"])
    args = parser.parse_args()
    series = np.asarray(mackey_glass(args.rows), np.float32)
    print(f"Measured on this CPU with {ffi.string(lib.kaf_isa_name()).decode()}, over {args.rows:,} rows")
    if args.only in (None, "calls"):
        per_call(series, args.repeats)
    if args.only in (None, "numba"):
        if find_spec("numba"):
            against_numba(series, args.repeats)
        else:
            print("\nInstall numba to race the other filters.")
    # Last, as loading a library linked with -ffast-math turns on flush-to-zero for the process.
    if args.only in (None, "yardstick"):
        if not args.yardstick.is_file():
            parser.error(f"there is no {args.yardstick}; give the plain C filter's path with --yardstick")
        np.finfo(np.float32), np.finfo(np.float64)  # cached now, or NumPy would warn of that
        against_yardstick(args.yardstick, series, args.repeats)


if __name__ == "__main__":
    main()
