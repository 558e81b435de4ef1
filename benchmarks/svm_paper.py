"""Reruns Tables 2 to 7 of Ramadurgam and Perera's CO-SVM paper on the SVM core's gateware.

Each row trains on the first share of a data set and tests on the rest, with C = 1. Its cycles come from
the core's own counter, and cover loading, training, read-out, the linear weight vector and every test row.
"""

import argparse
import csv
import itertools
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pynq_kaf import datasets
from pynq_kaf.cores.boards import resolve_core
from pynq_kaf.cores.svm import FRACTION, SvmCore
from pynq_kaf.svm.core import CoreSolver
from pynq_kaf.svm.core.device import open_device
from pynq_kaf.svm.core.encoding import Encoding, to_codes
from pynq_kaf.svm.core.sums import weight_vector
from pynq_kaf.svm.cpu import kkt_gap
from pynq_kaf.svm.solver import Kernel, Machines, Need, Problem, Settings

PAPER_ITERATIONS, PAPER_GAMMA, TOL = 1000, 1e-4, 1e-3
TABLES = dict(enumerate(itertools.product(["wdbc", "ionosphere"], ["linear", "poly", "rbf"]), start=2))
SHARES = range(10, 100, 10)


class Protocol(NamedTuple):
    meaning: str
    settings: Settings
    least_mean_speedup: int


PROTOCOLS = {
    "equal": Protocol(
        "raw features and 1,000 iterations; any that are not run are charged as cache hits",
        Settings(tol=0.0, max_iter=PAPER_ITERATIONS, second_order=False),
        800,
    ),
    "capped": Protocol(
        "raw features, until converged or for 1,000 iterations",
        Settings(tol=TOL, max_iter=PAPER_ITERATIONS, second_order=False),
        1000,
    ),
    "scaled": Protocol(
        "standardised features and second-order selection, until converged; the only basis for accuracy",
        Settings(tol=TOL),
        1000,
    ),
}
LEAST_SPEEDUP = 50


class Run(NamedTuple):
    train_rows: int
    iterations: int
    converged: bool  # in float64, on the original data
    cycles: int
    accuracy: float


class Published(NamedTuple):
    cycles: int
    accuracy: float


Key = tuple[int, int]  # a table, and a training share in percent


def weight_vector_cycles(solver: CoreSolver, machines: Machines) -> int:
    """The estimators take the weights from float64, but the paper's cycles include them."""
    codes = Encoding(machines.kernel, machines.vectors, centred=True).quantise(machines.vectors)
    with open_device(solver.backend, solver.core) as device:
        weight_vector(device, codes, (np.arange(len(codes)), to_codes(machines.coef[0] * 2**FRACTION)))
        return device.cycles or 0


def run_row(solver: CoreSolver, protocol: str, table: int, share: int) -> Run:
    name, kind = TABLES[table]
    X, labels = getattr(datasets, name)()
    y, rows = np.where(labels == labels[0], 1.0, -1.0), -(-len(X) * share // 100)
    gamma = PAPER_GAMMA if kind == "rbf" else 1.0
    if protocol == "scaled":
        spread = X[:rows].std(axis=0)
        X, gamma = (X - X[:rows].mean(axis=0)) / np.where(spread > 0, spread, 1), 1 / X.shape[1]
    X, signs = np.ascontiguousarray(X), y[:rows]
    kernel = Kernel(kind, gamma, 1.0, 2)
    box = np.minimum(signs, 0), np.maximum(signs, 0)
    problem = Problem(kernel, X[:rows], np.arange(rows, dtype=np.int64), -signs, *box, np.zeros(rows))

    fit = solver.train(problem, PROTOCOLS[protocol].settings)
    support = np.flatnonzero(fit.coef)
    machines = Machines(kernel, X[support], fit.coef[None, support], np.array([fit.bias]))
    decided = solver.decide(
        machines, X[rows:], Need(0)
    )  # the core's word is taken, however near the boundary
    if decided.host_rows or fit.status == "overflow":
        raise SystemExit(f"the core alone cannot do table {table} at {share}% under {protocol!r}")
    assert fit.cycles and decided.cycles
    cycles = fit.cycles + decided.cycles + (weight_vector_cycles(solver, machines) if kind == "linear" else 0)
    if protocol == "equal":
        cycles += (PAPER_ITERATIONS - fit.iterations) * solver.core.iteration_cycles(rows)
    accuracy = 100 * float(np.mean((decided.values[:, 0] > 0) == (y[rows:] > 0)))
    return Run(rows, fit.iterations, kkt_gap(problem, fit.coef) <= 2 * TOL, cycles, accuracy)


def read_paper(path: Path) -> dict[Key, Published]:
    with path.open(newline="") as file:
        return {
            (int(row["table"]), int(row["train_pct"])): Published(
                int(row["hardware_cycles"]), float(row["accuracy_pct"])
            )
            for row in csv.DictReader(file)
        }


def title(table: int) -> str:
    return f"{table} {' '.join(TABLES[table])}"


def print_rows(solver: CoreSolver, protocol: str, paper: dict[Key, Published]) -> dict[Key, Run]:
    print(f"\n{protocol}: {PROTOCOLS[protocol].meaning}")
    heading = f"{'table':20}{'train':>6}{'rows':>6}{'iterations':>12}{'converged':>11}"
    heading += f"{'cycles':>10}{'accuracy':>10}"
    print(heading + (f"{'paper cycles':>15}{'accuracy':>10}{'speed-up':>10}" if paper else ""))
    runs = {}
    for key in itertools.product(TABLES, SHARES):
        run = runs[key] = run_row(solver, protocol, *key)
        line = f"{title(key[0]):20}{key[1]:5}%{run.train_rows:6}{run.iterations:12,}"
        line += f"{'yes' if run.converged else 'no':>11}{run.cycles:10,}{run.accuracy:10.1f}"
        if paper:
            line += (
                f"{paper[key].cycles:15,}{paper[key].accuracy:10.1f}{paper[key].cycles / run.cycles:10,.0f}"
            )
        print(line, flush=True)
    return runs


def print_summary(protocol: str, runs: dict[Key, Run], paper: dict[Key, Published]) -> list[str]:
    """Prints each table's figures, and returns the goals that were missed."""
    heading = f"\n{protocol:20}{'converged':>11}{'cycles':>20}{'accuracy':>10}"
    print(heading + (f"{'paper':>7}{'least speed-up':>16}{'geometric mean':>16}" if paper else ""))
    missed = []
    groups = {title(table): [key for key in runs if key[0] == table] for table in TABLES} | {
        "all": list(runs)
    }
    for name, keys in groups.items():
        cycles, converged = [runs[key].cycles for key in keys], sum(runs[key].converged for key in keys)
        accuracy = statistics.fmean(runs[key].accuracy for key in keys)
        line = f"{name:20}{f'{converged} of {len(keys)}':>11}{f'{min(cycles):,} - {max(cycles):,}':>20}"
        line += f"{accuracy:10.1f}"
        goals = {"convergence": protocol != "scaled" or converged == len(keys)}
        if paper:
            published = statistics.fmean(paper[key].accuracy for key in keys)
            speedups = [paper[key].cycles / runs[key].cycles for key in keys]
            mean = statistics.geometric_mean(speedups)
            line += f"{published:7.1f}{min(speedups):16,.0f}{mean:16,.0f}"
            goals |= {
                "accuracy": protocol != "scaled" or accuracy >= published,
                "least speed-up": min(speedups) >= LEAST_SPEEDUP,
                "mean speed-up": name != "all" or mean >= PROTOCOLS[protocol].least_mean_speedup,
            }
        print(line)
        missed += [f"{protocol}, {name}: {goal}" for goal, met in goals.items() if not met]
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_table = Path("../shared/reference/co-svm-tables.csv")
    parser.add_argument("table", nargs="?", type=Path, help=f"the paper's rows (default: {default_table})")
    parser.add_argument("--protocol", choices=PROTOCOLS, action="append", help="default: all three")
    parser.add_argument("--backend", choices=["sim", "fpga"], default="sim")
    parser.add_argument("--core", help="pynq-z1 (the default off a board) or ultra96")
    args = parser.parse_args()
    if args.table and not args.table.is_file():
        parser.error(f"there is no file {args.table}")

    path, core = args.table or default_table, resolve_core(args.core, SvmCore)
    paper = read_paper(path) if path.is_file() else {}
    print(f"Cycles are {'simulated' if args.backend == 'sim' else 'measured'}, on {core}.")
    if not paper:
        print(f"There is no {path}, so the paper's figures are left out.")
    missed, solver = [], CoreSolver(core, args.backend)
    for protocol in args.protocol or PROTOCOLS:
        missed += print_summary(protocol, print_rows(solver, protocol, paper), paper)
    if missed:
        raise SystemExit("\nGoals missed:\n" + "\n".join(missed))


if __name__ == "__main__":
    main()
