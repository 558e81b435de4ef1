"""Times each feature through the estimator, run() and the command line, beside its fastest peer.

python -m benchmarks.interfaces [FEATURE ...]

It prints a Markdown table. Each time is the best CPU time of alternating turns on "cpu", and the command's
includes starting Python. Peers are timed warm, with Numba's loops compiled and their rows ready-made.
"""

import argparse
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import padasip
import pandas as pd
from sklearn import datasets, svm

import pynq_kaf
from pynq_kaf import KNLMS
from pynq_kaf.cli.keywords import as_options
from pynq_kaf.files import read_series

from . import filter_peers
from .filter_speed import amplifier_signals, build_yardstick, check, embed, forecast_rows, memory_polynomial
from .svm_speed import classification, qp_peers, regression
from .timing import best_cpu_times

Call = Callable[[], Any]
SERIES = pynq_kaf.datasets.mackey_glass(1_000_000).astype(np.float32)
KERNEL = {"taps": 8, "gamma": 1.25, "eta": 0.05, "mu0": 0.9, "max_size": 60, "preprocess": None}
FILTERS: dict[str, dict[str, Any]] = {
    "knlms": KERNEL,
    "dknlms": {**KERNEL, "delay": 8},
    "mdknlms": {**KERNEL, "delay": (8, 8)},
    "dknlms-dg": {**KERNEL, "delay": (8, 8)},
    "dknlms-ct": {**KERNEL, "delay": (1, 13), "terms": "coarse"},
    "lms": {"taps": 8, "eta": 0.01, "preprocess": None},
    "krls": {"taps": 8, "gamma": 1.25, "max_size": 60, "preprocess": None},
}


class Case(NamedTuple):
    size: str
    estimator: Call | None
    run: Call | None
    command: str | None
    peers: dict[str, Call]


def series_file(series: np.ndarray) -> str:
    np.save("series.npy", series)
    return "series.npy"


def filter_cases(name: str) -> Iterator[Case]:
    options = FILTERS[name]
    for count in (100, 100_000, 1_000_000):
        series = SERIES[:count].astype(np.float64 if name == "krls" else np.float32)
        result = pynq_kaf.run(series, algorithm=name, **options)
        settings, (X, y) = result.model.settings_, embed(series, 8)
        peers: dict[str, Call] = {"Numba": partial(filter_peers.learn, X, y, settings)}
        if name == "knlms" and count > 100:
            peers["plain C"] = build_yardstick(".", forecast_rows(series, 8), settings)
        if name == "lms" and count <= 100_000:
            peers["padasip"] = lambda X=X, y=y: padasip.filters.FilterLMS(8, 0.01, w="zeros").run(y, X)[0]  # type: ignore[misc]
        for peer in peers.values():
            check(name, result.predictions, peer(), 1e-2)
        yield Case(
            f"{count:,}",
            partial(lambda values: KNLMS(name, **options).learn(values), series),
            partial(pynq_kaf.run, series, algorithm=name, **options),
            f"run {series_file(series)} --algorithm {name} {as_options(options)}",
            peers,
        )


def automatic_cases() -> Iterator[Case]:
    for count in (100, 100_000, 1_000_000):
        series = SERIES[:count]
        learn = partial(lambda values: KNLMS().learn(values), series)
        yield Case(f"{count:,}", learn, partial(pynq_kaf.run, series), f"run {series_file(series)}", {})


def amplifier_cases(train: float | None) -> Iterator[Case]:
    """The peer solves a memory polynomial of 20 taps and 5 orders, and predicts nothing."""
    for count in (1000, 1_000_000):
        x, y = amplifier_signals(count)
        x.tofile("tx.cf32")
        y.tofile("rx.cf32")
        yield Case(
            f"{count:,}",
            partial(lambda x, y: (KNLMS().fit if train else KNLMS().learn)(x, y), x, y),
            partial(pynq_kaf.run, x, y, train=train),
            f"run tx.cf32 --target rx.cf32 --train {train} --output out.cf32",
            {"polynomial": partial(memory_polynomial, x, y)},
        )


def equaliser_cases() -> Iterator[Case]:
    def equalised(heard: np.ndarray, sent: np.ndarray) -> np.ndarray:
        return KNLMS().fit(heard[:2000], sent[:2000]).equalise(heard[2000:], "qam16")

    for count in (3000, 1_000_000):
        heard, sent = (it.astype(np.complex64) for it in pynq_kaf.datasets.qam16_link(count))
        (8000 * heard).view(np.float32).astype(np.int16).tofile("heard.cs16")
        sent.tofile("sent.cf32")
        yield Case(
            f"{count:,}",
            partial(equalised, heard, sent),
            partial(pynq_kaf.run, heard, sent, train=2000, constellation="qam16"),
            "run heard.cs16 --target sent.cf32 --train 2000 --constellation qam16",
            {},
        )


def forecast_cases() -> Iterator[Case]:
    model = KNLMS().fit(SERIES[:5000])
    model.save("model.npz")
    for steps in (10, 100_000):
        command = f"predict model.npz {series_file(SERIES[:100])} --forecast {steps}"
        yield Case(f"{steps:,}", partial(model.forecast, steps), None, command, {})


def frozen_cases() -> Iterator[Case]:
    model = KNLMS(**KERNEL).fit(SERIES[:5000])
    model.save("model.npz")
    fitted = model.dictionary_.T.astype(np.float32, order="C"), np.float32(model.weights_), np.float32(1.25)
    for count in (100, 100_000, 1_000_000):
        peer = partial(filter_peers.predict, embed(SERIES[:count], 8)[0], *fitted)
        check("predict", model.predict(SERIES[: count - 1]), peer(), 1e-3)
        command = f"predict model.npz {series_file(SERIES[:count])}"
        yield Case(f"{count:,}", partial(model.predict, SERIES[: count - 1]), None, command, {"Numba": peer})


def svm_cases(name: str) -> Iterator[Case]:
    """Fit on 70% of the rows and predict the rest, as run() does."""

    def fit_and_test(estimator: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        cut = len(X) * 7 // 10
        return estimator(gamma=0.05).fit(X[:cut], y[:cut]).predict(X[cut:])

    for count in (50, 1000, 10_000):
        X, y = (classification(count, 20) if name == "svc" else regression(count, 20, "rbf"))[3:5]
        datasets.dump_svmlight_file(X, y, "table.txt", zero_based=False)
        ours, theirs = (partial(fit_and_test, getattr(it, name.upper()), X, y) for it in (pynq_kaf, svm))
        if np.mean(np.abs(ours() - theirs()) < 0.02) < 0.98:
            raise SystemExit(f"{name} disagrees with scikit-learn")
        peers: dict[str, Call] = {"scikit-learn": theirs}
        if shutil.which("svm-train"):  # it only trains, which favours it
            cut = count * 7 // 10
            datasets.dump_svmlight_file(X[:cut], y[:cut], "train.txt", zero_based=False)
            words = ["svm-train", "-q", "-g", "0.05", "-s", "0" if name == "svc" else "3", "train.txt"]
            peers["LIBSVM"] = partial(subprocess.run, words, check=True)
        run = partial(pynq_kaf.run, X, y, algorithm=name, gamma=0.05)
        yield Case(f"{count:,} x 20", ours, run, f"run table.txt --algorithm {name} --gamma 0.05", peers)


def qp_cases() -> Iterator[Case]:
    for size in (10, 100, 1000):
        rng = np.random.default_rng(size)
        factor, q = rng.normal(size=(size, size // 2)), rng.normal(size=size)
        P = factor @ factor.T / size + 1e-3 * np.eye(size)
        solve = partial(pynq_kaf.solve_qp, P, q, lb=0, ub=1, A=np.ones(size), b=size / 4)
        yield Case(f"{size:,}", solve, None, None, dict(qp_peers(P, q, True)))


def tuning_cases() -> Iterator[Case]:
    """The peer is a Numba loop over the same number of trials."""
    options = {"taps": 8, "preprocess": None}
    for trials, count in ((20, 500), (1000, 5000)):
        series = SERIES[:count]
        settings = KNLMS(**KERNEL).fit(series).settings_
        one = partial(filter_peers.learn, *embed(series, 8), settings)
        yield Case(
            f"{trials:,} x {count:,}",
            None,
            partial(pynq_kaf.tune, series, trials=trials, **options),
            f"tune {series_file(series)} --trials {trials} {as_options(options)}",
            {"Numba": partial(lambda run, times: [run()[0] for _ in range(times)], one, trials)},
        )


def saving_cases() -> Iterator[Case]:
    def with_pickle(model: Any) -> Any:
        with open("model.pickle", "wb") as file:
            pickle.dump(model, file)
            file.flush()
            os.fsync(file.fileno())
        return pickle.loads(Path("model.pickle").read_bytes())

    for count in (50, 1000, 10_000):
        X, y = classification(count, 20)[3:5]
        ours = partial(
            lambda model: (model.save("model.npz"), pynq_kaf.load("model.npz")), pynq_kaf.SVC().fit(X, y)
        )
        yield Case(
            f"SVC, {count:,} x 20", ours, None, None, {"pickle": partial(with_pickle, svm.SVC().fit(X, y))}
        )


def reading_cases() -> Iterator[Case]:
    for count in (100, 100_000, 1_000_000):
        dates = np.datetime_as_string(np.datetime64("2020-01-01T00:00:00") + 60 * np.arange(count))
        pd.DataFrame({"time": dates, "flow": SERIES[:count].round(4)}).to_csv("flow.csv", index=False)
        yield Case(
            f"{count:,}",
            partial(read_series, "flow.csv"),
            None,
            f"run flow.csv {as_options(KERNEL)}",
            {"pandas": partial(pd.read_csv, "flow.csv")},
        )


FEATURES: dict[str, Callable[[], Iterator[Case]]] = {
    **{name: partial(filter_cases, name) for name in FILTERS},
    "no parameters": automatic_cases,
    "complex": partial(amplifier_cases, None),
    "complex, frozen": partial(amplifier_cases, 0.9),
    "equaliser": equaliser_cases,
    "predict": frozen_cases,
    "forecast": forecast_cases,
    **{name: partial(svm_cases, name) for name in ("svc", "svr")},
    "solve_qp": qp_cases,
    "tune": tuning_cases,
    "save, load": saving_cases,
    "read CSV": reading_cases,
}


def line(feature: str, case: Case) -> str:
    command = None
    if case.command:
        words = [sys.executable, "-m", "pynq_kaf", *case.command.split()]
        command = partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)
    calls = [call for call in (case.estimator, case.run, command, *case.peers.values()) if call]
    best = dict(zip(calls, best_cpu_times(calls, 2)))
    quick = [call for call in calls if best[call] < 0.06]
    turns = int(min(200, 3 + 0.2 / (sum(best[call] for call in quick) or 1)))
    best |= {call: min(best[call], time) for call, time in zip(quick, best_cpu_times(quick, turns))}
    times = [call and best[call] for call in (case.estimator, case.run, command)]
    cells = [
        f"{1e3 * time:.3g}" if time and time < 1 else f"{1e3 * time:,.0f}" if time else "" for time in times
    ]
    verdict = ["", ""]
    if case.peers:
        seconds, peer = min((best[call], name) for name, call in case.peers.items())
        slower = max(time for time in times[:2] if time)
        verdict = [
            f"{peer} {1e3 * seconds:,.{0 if seconds > 0.1 else 2 if seconds > 1e-3 else 3}f}",
            f"{seconds / slower:.2g}",
        ]
    tracemalloc.start()
    (case.run or case.estimator or list)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return "| " + " | ".join([feature, case.size, *cells, *verdict, f"{peak / 1e6:.1f}"]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("features", nargs="*", help=f"any of: {'; '.join(FEATURES)} (default: all)")
    features = parser.parse_args().features or FEATURES
    print("| Feature | Size | Object, ms | `run()`, ms | Command, ms | Fastest peer, ms | Speed-up | MB |")
    print("| --- | --- | --: | --: | --: | --- | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for feature in features:
            for number, case in enumerate(FEATURES[feature]()):
                print(line(feature * (number == 0), case), flush=True)


if __name__ == "__main__":
    main()
