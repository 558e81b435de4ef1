"""The filter with no parameters on public tasks, beside classical filters that are computed in the same run.

    python -m benchmarks.scoreboard [TASK ...] [--data FOLDER] [--columns cpu,emulator,ultra96] [--no-peers]
    python -m benchmarks.scoreboard --tune

It prints a Markdown table. A task whose files are not in the folder is left out.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import scipy.io

import pynq_kaf
from pynq_kaf.datasets import pam4_link, qam16_link

from . import classical
from .classical import EDGE, delayed, frozen

DATA = Path(__file__).resolve().parents[2] / "shared/data"
COLUMNS: dict[str, dict[str, Any]] = {
    "cpu": {"backend": "cpu"},
    "emulator": {"backend": "emulator"},
    "ultra96": {"backend": "emulator", "core": "ultra96"},
}
PREAMBLE = 2000


class Task(Protocol):
    """Every figure is lower for a better filter."""

    @property
    def figure(self) -> str: ...

    def ours(self, **options: Any) -> float: ...

    def peers(self) -> dict[str, float]: ...


def decibels(power: float) -> float:
    return float(10 * np.log10(power))


def mse(targets: np.ndarray, predictions: np.ndarray) -> float:
    return float(np.mean(abs(targets - predictions) ** 2))


def predicted(start: int, x: np.ndarray, y: np.ndarray | None, **options: Any) -> np.ndarray:
    """`run()`'s predictions from sample `start` on."""
    result: Any = pynq_kaf.run(x, y, **options)
    return result.predictions[start - result.first :]


@dataclass
class Online:
    """A-priori predictions: a forecast of `x`, or `y` from it."""

    x: np.ndarray
    y: np.ndarray | None = None
    start: int | None = None  # the first sample that is scored; None is after the warm-up

    @property
    def figure(self) -> str:
        return "MSE, dB" if self.start else "MSE over repeat-last-value's"

    @property
    def _scored(self) -> int:
        return self.start or min(500, len(self.x) // 2) + 1

    def ours(self, **options: Any) -> float:
        predictions = predicted(self._scored, self.x, self.y, **options)
        targets = self.x if self.y is None else self.y
        return self._figure(mse(targets[self._scored :][: len(predictions)], predictions))

    def peers(self) -> dict[str, float]:
        if self.y is None:
            targets, predictions = self.x, classical.rls_predictions(self.x, self.x, 1)
        else:
            targets, predictions = self.y, classical.rls_predictions(self.x, self.y, 0, (1, 0.99, 0.97, 0.93))
        return {"linear RLS": self._figure(classical.best_mse(predictions, targets, self._scored))}

    def _figure(self, error: float) -> float:
        return (
            decibels(error)
            if self.start
            else error / float(np.mean(np.diff(self.x[self._scored - 1 :]) ** 2))
        )


@dataclass
class FreeRun:
    """Fit on three quarters, and simulate the rest from the input alone."""

    u: np.ndarray
    y: np.ndarray
    figure = "free-running RMSE, mV"

    @property
    def train(self) -> int:
        return int(0.75 * len(self.y))

    def ours(self, **options: Any) -> float:
        ahead = delayed(self.u, [-1])[:, 0]  # so that an output's row has the input of the same instant
        model = pynq_kaf.KNLMS(**options).fit(self.y[: self.train], inputs=ahead[: self.train])
        return self._figure(model.forecast(len(self.y) - self.train, inputs=ahead[self.train :]))

    def peers(self) -> dict[str, float]:
        return {
            name: min(self._simulated(taps, cubic) for taps in (2, 4, 8))
            for name, cubic in (("linear ARX", 0), ("cubic NARX", 2))
        }

    def _simulated(self, taps: int, cubic: int) -> float:
        """With every product, up to the third order, of the latest `cubic` outputs."""
        powers = np.array([p for p in product(range(4), repeat=2) if 1 < sum(p) <= 3][: 7 * bool(cubic)])

        def feedback(past: np.ndarray) -> np.ndarray:
            return np.concatenate([past, (past[..., None, :2] ** powers.reshape(-1, 2)).prod(-1)], axis=-1)

        past = delayed(self.y, range(1, taps + 1))
        drive = np.column_stack([delayed(self.u, range(taps)), np.ones(len(past))])
        weights = classical.least_squares(
            np.hstack([drive, feedback(past)])[taps : self.train], self.y[taps : self.train]
        )
        state, outputs = past[self.train], drive[self.train :] @ weights[: taps + 1]
        for n in range(len(outputs)):
            outputs[n] += feedback(state) @ weights[taps + 1 :]
            state = np.append(outputs[n], state[:-1])
        return self._figure(outputs)

    def _figure(self, outputs: np.ndarray) -> float:
        return 1e3 * mse(self.y[self.train :], outputs) ** 0.5


@dataclass
class Frozen:
    """Fit on the first `train` samples, and score the rest with no learning."""

    x: np.ndarray
    y: np.ndarray
    train: int
    polynomial: Callable[[np.ndarray, range], np.ndarray] = classical.memory_polynomial
    taps: int = 20
    figure = "NMSE, dB"

    def ours(self, **options: Any) -> float:
        return self._figure(predicted(self.train, self.x, self.y, train=self.train, **options))

    def peers(self) -> dict[str, float]:
        x, y = self.x[: self.train], self.y[: self.train]
        peak = int(np.argmax([abs(np.vdot(x[: len(x) - delay], y[delay:])) for delay in range(32)]))
        spans = [range(first, first + self.taps) for first in {0, max(0, peak - 4)}]
        return {
            name: min(self._figure(frozen(columns(self.x, ages), self.y, self.train)) for ages in spans)
            for name, columns in (("linear", delayed), ("polynomial", self.polynomial))
        }

    def _figure(self, predictions: np.ndarray) -> float:
        targets = self.y[self.train :][EDGE : len(predictions)]  # a test file is another recording
        return decibels(mse(targets, predictions[EDGE:]) / mse(targets, 0 * targets))


@dataclass
class Equaliser:
    """A preamble, and then the filter's own decisions. The peers stay as the preamble left them."""

    heard: np.ndarray
    sent: np.ndarray
    constellation: str
    figure = "symbol error rate"

    def ours(self, **options: Any) -> float:
        preamble = self.sent[:PREAMBLE]
        return self._figure(
            predicted(PREAMBLE, self.heard, preamble, constellation=self.constellation, **options)
        )

    def peers(self) -> dict[str, float]:
        linear = delayed(self.heard, range(-6, 9))
        spans = (range(-2, 1), range(-2, 2), range(-3, 2))
        rates = [
            self._figure(frozen(classical.volterra(linear, delayed(self.heard, ages)), self.sent, PREAMBLE))
            for ages in spans
        ]
        biased = np.column_stack([linear, np.ones(len(linear))])
        return {"linear": self._figure(frozen(biased, self.sent, PREAMBLE)), "Volterra": min(rates)}

    def _figure(self, soft: np.ndarray) -> float:
        sent = self.sent[PREAMBLE:-8][: len(soft)]
        parts = soft[: len(sent)].astype(sent.dtype).view(float)
        return float(np.mean(np.clip(2 * np.floor(parts / 2) + 1, -3, 3).view(sent.dtype) != sent))


def kafbox(name: str, data: Path) -> Online:
    values = np.loadtxt(data / name, delimiter=",")
    return Online(values, start=1000) if values.ndim == 1 else Online(values[:, 0], values[:, 1], 1000)


def logged(name: str, column: int, data: Path) -> Online:
    return Online(np.loadtxt(data / name, delimiter=",", skiprows=1, usecols=column))


def silverbox(data: Path) -> FreeRun:
    return FreeRun(
        *np.loadtxt(data / "SNLS80mV.csv", delimiter=",", skiprows=1, usecols=(0, 1))[40650:127400].T
    )


def full_duplex(data: Path) -> Frozen:
    """Its NMSE is minus the cancellation. The polynomial is that of Balatsoukas-Stimming, SPAWC 2018."""
    with open(data / "fdTestbedData20MHz10dBm.mat", "rb") as file:
        signals = scipy.io.loadmat(file)
    x, y = signals["txSamples"][:-7, 0], signals["analogResidual"][7:, 0]
    return Frozen(x, y - y.mean(), int(0.9 * len(x)), partial(classical.parallel_hammerstein, order=7), 13)


def amplifier(name: str, data: Path) -> Frozen:
    def read(file: str) -> np.ndarray:
        return np.loadtxt(data / "opendpd" / name / file, delimiter=",", skiprows=1).view(complex)[:, 0]

    x, y = ([read(f"{part}_{side}.csv") for part in ("train", "test")] for side in ("input", "output"))
    return Frozen(np.concatenate(x), np.concatenate(y), len(x[0]))


# For each task, its loader, which takes the data's folder, and the best published figure.
TASKS: dict[str, tuple[Callable[[Path], Task], str]] = {
    "mg30": (partial(kafbox, "mg30.dat"), "-45.61 KRLS"),
    "lorenz": (partial(kafbox, "lorenz.dat"), "-56.82 KRLS-T"),
    "santafe": (partial(kafbox, "santafe.dat"), "15.83 KRLS-T"),
    "testbed": (partial(kafbox, "mimotestbed8K.dat"), "-10.41 KRLS-T"),
    "water": (partial(logged, "water-flow.csv", 1), ""),
    "co2": (partial(logged, "co2-mm-mlo.csv", 2), ""),
    "silverbox": (silverbox, "0.36 SUBNET"),
    "full-duplex": (full_duplex, "-44.80 polynomial"),
    "apa": (partial(amplifier, "APA_200MHz"), "-39.18 GRU"),
    "dpa": (partial(amplifier, "DPA_200MHz"), ""),
    "pam4": (lambda _: Equaliser(*pam4_link(PREAMBLE + 200_000), "pam4"), ""),
    "qam16": (lambda _: Equaliser(*qam16_link(PREAMBLE + 200_000), "qam16"), ""),
    "qam16-turning": (lambda _: Equaliser(*qam16_link(PREAMBLE + 100_000, turn=1e-4), "qam16"), ""),
    "qam16-echo": (lambda _: Equaliser(*qam16_link(PREAMBLE + 100_000, echo_growth=2e-6), "qam16"), ""),
}


def load(name: str, data: Path = DATA) -> Task:
    return TASKS[name][0](data)


def line(name: str, task: Task, columns: list[str], peers: dict[str, float]) -> str:
    def shown(figure: float) -> str:
        return format(figure, ".2f" if "dB" in task.figure else ".1e" if "rate" in task.figure else ".3f")

    ours = {column: task.ours(**COLUMNS[column]) for column in columns}
    published = TASKS[name][1].split()
    rivals = peers | ({f"published {published[1]}": float(published[0])} if published else {})
    beaten = {peer: [it for it in ours if not ours[it] <= figure] for peer, figure in rivals.items()}
    losses = [
        peer + f" ({', '.join(losers)})" * (len(losers) < len(ours))
        for peer, losers in beaten.items()
        if losers
    ]
    computed = ", ".join(f"{shown(figure)} {peer}" for peer, figure in peers.items())
    cells = [name, task.figure, *map(shown, ours.values()), computed, TASKS[name][1], "; ".join(losses)]
    return "| " + " | ".join(cells) + " |"


def tuned(name: str, task: Online) -> str:
    began = time.process_time()
    params = pynq_kaf.tune(task.x, task.y, backend="cpu").search_.params
    seconds, choice = (
        time.process_time() - began,
        f"{params['algorithm']}, {params.get('max_size', 0)} entries",
    )
    return (
        f"| {name} | {task.ours(**params, backend='cpu'):.2f} | {TASKS[name][1]} | {choice} | {seconds:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(TASKS)} (default: all)")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--columns", default="cpu,emulator,ultra96", help="default: %(default)s")
    parser.add_argument("--no-peers", action="store_true", help="skip the classical filters")
    parser.add_argument("--tune", action="store_true", help="instead, run tune() on KAFBOX's four files")
    args = parser.parse_args()
    if args.tune:
        print("| Task | MSE, dB | Published | Choice | CPU seconds |\n| --- | --: | --- | --- | --: |")
        for name in args.tasks or ("mg30", "lorenz", "santafe", "testbed"):
            print(tuned(name, cast(Online, load(name, args.data))), flush=True)
        return
    columns = [column for column in args.columns.split(",") if column]
    if unknown := ({*args.tasks} - TASKS.keys()) | ({*columns} - COLUMNS.keys()):
        parser.error(f"there is no task or column {min(unknown)!r}")
    print("| " + " | ".join(["Task", "Figure", *columns, "Same run", "Published", "Loses to"]) + " |")
    print("| --- | --- | " + "--: | " * len(columns) + "--- | --- | --- |")
    for name in args.tasks or TASKS:
        try:
            task = load(name, args.data)
        except FileNotFoundError:
            continue
        print(line(name, task, columns, {} if args.no_peers else task.peers()), flush=True)


if __name__ == "__main__":
    main()
