"""Reruns the experiments of Fraser and Leong: Table 3, the convergence plots and the word-length study.

    python -m benchmarks.filter_paper [--table fraser-table3.csv] [--series mg30.dat] [--plots FOLDER]

Without the paper's table it runs the baseline parameters alone, and without KAFBOX's series a generated one.
"""

import argparse
import csv
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pynq_kaf import KNLMS, DivergenceError, FilterCore
from pynq_kaf.datasets import mackey_glass
from pynq_kaf.signals.data import Data
from pynq_kaf.tuning.filter_scores import cross_validate

SHARED = Path(__file__).resolve().parents[2] / "shared"
TAPS, ROWS = 7, 1000
BASELINE = {"gamma": 1.39, "eta": 0.1, "eps": 1e-4, "mu0": 0.9}
OPTIMISED = {"gamma": 1.48, "eta": 0.15, "eps": 0.05, "mu0": 0.69}
VARIANTS, DELAYS = ("dknlms", "mdknlms", "dknlms-dg", "dknlms-ct"), (4, 8, 16, 32)


def model(algorithm: str, d: int, **params: Any) -> KNLMS:
    """The paper's d is the sum of the two delays, except in DKNLMS, where it is both."""
    delay = None if d == 1 else d if algorithm == "dknlms" else (d // 2, d // 2)
    return KNLMS(algorithm, delay=delay, taps=TAPS, preprocess=None, **{"backend": "cpu", **params})


def validate(series: np.ndarray, algorithm: str, d: int, params: dict[str, float]) -> tuple[float, float]:
    """Mean dictionary size and validation MSE, by the paper's procedure."""
    try:
        mse, size = cross_validate(
            model(algorithm, d, **params), Data(series[: ROWS + TAPS], None, None), ROWS
        )
    except DivergenceError:
        return math.nan, math.inf
    return size, mse


def table(series: np.ndarray, path: Path) -> list[dict[str, Any]]:
    if path.is_file():
        published = list(csv.DictReader(path.read_text().splitlines()))
    else:
        pairs = [("knlms", 1), *((name, d) for name in VARIANTS for d in DELAYS)]
        published = [{"algorithm": name, "d": d} for name, d in pairs]
    rows = []
    for line in published:
        algorithm, d = line["algorithm"].lower(), int(line["d"] or 1)
        settings = {"baseline": BASELINE}
        if "gamma" in line:
            settings["optimised"] = {name: float(line[name]) for name in BASELINE}
        for name, params in settings.items():
            size, mse = validate(series, algorithm, d, params)
            paper = {f"paper_{key}": float(line.get(f"{name}_{column}", "nan")) for key, column in COLUMNS}
            rows.append(
                {"algorithm": algorithm, "d": d, "parameters": name, "size": size, "mse": mse, **paper}
            )
    return sorted(rows, key=lambda row: row["parameters"], reverse=True)


COLUMNS = [("size", "dict_size"), ("mse", "mse")]


def convergence(series: np.ndarray, filter_: KNLMS) -> tuple[np.ndarray, np.ndarray]:
    """The error on 500 later rows, after every tenth training row. It ends where the filter diverges."""
    test, counts, errors = series[3000:3507], [], []
    filter_.learn(series[:TAPS])
    for count in range(10, ROWS + 1, 10):
        try:
            filter_.learn(series[TAPS + count - 10 : TAPS + count])
        except DivergenceError:
            break
        counts.append(count)
        errors.append(np.mean((filter_.predict(test[:-1]) - test[TAPS:]) ** 2))
    return np.array(counts), np.array(errors)


def draw(series: np.ndarray, panels: dict[str, dict[str, KNLMS]], path: Path) -> None:
    rows = -(-len(panels) // 2)
    figure = Figure(figsize=(11, 3.4 * rows), layout="constrained")
    for number, (title, filters) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, min(2, len(panels)), number)
        for label, filter_ in filters.items():
            axes.semilogy(*convergence(series, filter_), label=label, lw=1.2)
        axes.set(title=title, xlabel="training samples", ylabel="test MSE")
        axes.set_ylim(top=min(axes.get_ylim()[1], 10))
        axes.legend(fontsize="small", ncol=2)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=100)
    print(f"Saved {path}")


def plots(series: np.ndarray, folder: Path) -> None:
    plain = {"KNLMS": model("knlms", 1, **BASELINE)}
    panels = {
        f"{name.upper()}, baseline parameters": {
            "KNLMS": model("knlms", 1, **BASELINE),
            **{f"d = {d}": model(name, d, **BASELINE) for d in DELAYS},
        }
        for name in VARIANTS
    }
    panels["Other adaptive filters"] = {
        **plain,
        "DKNLMS, d = 8": model("dknlms", 8, **BASELINE),
        "LMS": model("lms", 1, eta=0.05),
        "ALD-KRLS": model("krls", 1, gamma=BASELINE["gamma"]),
    }
    words = {"float64": model("mdknlms", 16, **OPTIMISED)}
    for bits in (14, 18, 22):
        core = FilterCore.paper(word_bits=bits)
        words[f"{bits} bits"] = model("mdknlms", 16, **OPTIMISED, backend="emulator", core=core)
    panels["Word length in the paper's design, d = 16"] = words
    draw(series, panels, folder / "pynq-kaf-convergence.png")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--table", type=Path, default=SHARED / "reference/fraser-table3.csv")
    parser.add_argument("--series", type=Path, default=SHARED / "data/mg30.dat")
    parser.add_argument("--plots", type=Path, default=Path())
    args = parser.parse_args()
    series = np.loadtxt(args.series) if args.series.is_file() else mackey_glass(5000)
    print(f"Measured in float64 on {args.series.name if args.series.is_file() else 'a generated series'}.")
    print(
        f"{'parameters':<11}{'algorithm':<11}{'d':>3}{'entries':>9}{'paper':>7}{'MSE':>11}{'paper':>9}{'ratio':>7}"
    )
    for row in table(series, args.table):
        mse = "diverged" if math.isinf(row["mse"]) else f"{row['mse']:.4g}"
        line = (
            f"{row['parameters']:<11}{row['algorithm']:<11}{row['d']:>3}{row['size']:>9.1f}{row['paper_size']:>7.1f}"
            f"{mse:>11}{row['paper_mse']:>9.4g}{row['mse'] / row['paper_mse']:>7.2f}"
        )
        print(line.replace("nan", "  -").replace("inf", "  -"))
    plots(series, args.plots)


if __name__ == "__main__":
    main()
