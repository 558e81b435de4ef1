"""The SVM core's cycles to train on thousands of rows, with no finish by the host.

Cycles come from a model of the gateware on the emulator. With --simulate, the gateware itself runs too, and
must give the same coefficients and, to 0.1%, the same cycles. That takes some seconds for each million.
"""

import argparse
import itertools
import statistics

import numpy as np
from sklearn.datasets import make_classification, make_friedman1

from pynq_kaf.cores.boards import resolve_core
from pynq_kaf.cores.svm import SvmCore
from pynq_kaf.svm.core import CoreSolver
from pynq_kaf.svm.core.training import Training
from pynq_kaf.svm.cpu import kkt_gap
from pynq_kaf.svm.solver import Kernel, Problem, Settings

from .cycle_model import ClockedEmulator

ROWS, FEATURES, EPSILON = (2000, 5000, 10000), (10, 20, 35, 50, 100), 0.1
# Thousands of cycles on version 1 of the Pynq-Z1's core (commit 7278a4c), by the same kind of model. There is
# a row for each of ROWS, and a column for each of FEATURES. Regression has two variables for each row, and
# stops at 5,000 rows.
VERSION_1 = {
    "rbf": [
        [5397, 6719, 7109, 21120, 51362],
        [29048, 41078, 40733, 110666, 373992],
        [44882, 123339, 107964, 456408, 1383312],
    ],
    "poly": [
        [20971, 19672, 18552, 35027, 124667],
        [80286, 93610, 67314, 155529, 796477],
        [110840, 239931, 152822, 949818, 2822176],
    ],
    "svr": [
        [39939, 39695, 36971, 69558, 114978],
        [172302, 207469, 251977, 834503, 1218044],
    ],
    "linear": [
        [20140, 50410, 131981, 146142, 609470],
        [89316, 154461, 526347, 365836, 1384694],
        [79441, 445566, 728744, 816774, 2633509],
    ],
}


def make_problem(task: str, rows: int, features: int) -> Problem:
    """Standardised data, C = 1 and gamma = 1 / features. The polynomial is (gamma x.z + 1) ** 3."""
    seed, variables = rows + features, np.arange(rows, dtype=np.int64)
    if task == "svr":
        X, y = make_friedman1(rows, features, noise=1.0, random_state=seed)
        variables, signs = variables.repeat(2), np.resize([1.0, -1.0], 2 * rows)
        linear = EPSILON * signs - ((y - y.mean()) / y.std())[variables]
    else:
        X, y = make_classification(rows, features, n_informative=features // 2, random_state=seed)
        signs = 2.0 * y - 1
        linear = -signs
    kernel = Kernel("rbf" if task == "svr" else task, 1 / features, 1.0, 3)
    X, box = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)), (signs.clip(max=0), signs.clip(0))
    return Problem(kernel, X, variables, linear, *box, np.zeros(len(signs)))


def run(core: SvmCore, problem: Problem, simulate: bool) -> ClockedEmulator:
    device, settings = ClockedEmulator(core), Settings()
    fit = Training(device, problem, settings, None).solve()
    if kkt_gap(problem, fit.coef) > 2 * settings.tol:
        raise SystemExit(f"the host would have to finish this fit: the core's status is {fit.status!r}")
    if simulate:
        found = CoreSolver(core, "sim").train(problem, settings)
        print(f"simulated: {found.cycles:,} cycles")
        if not np.array_equal(found.coef, fit.coef) or abs((found.cycles or 0) / device.cycles - 1) > 1e-3:
            raise SystemExit(f"the gateware differs from the model, which has {device.cycles:,} cycles")
    return device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=VERSION_1, action="append", help="default: all")
    parser.add_argument("--rows", choices=ROWS, type=int, action="append")
    parser.add_argument("--features", choices=FEATURES, type=int, action="append")
    parser.add_argument("--core", default="pynq-z1", help="pynq-z1 or ultra96")
    parser.add_argument("--simulate", action="store_true")
    args = parser.parse_args()
    core = resolve_core(args.core, SvmCore)
    print(f"Cycles are modelled, on {core}.")
    print(f"{'task':8}{'rows':>7}{'features':>10}{'packets':>9}{'cycles':>14}{'version 1':>15}{'ratio':>7}")
    for task in args.task or VERSION_1:
        ratios = []
        sizes = [rows for rows in ROWS[: len(VERSION_1[task])] if rows in (args.rows or ROWS)]
        for rows, features in itertools.product(sizes, args.features or FEATURES):
            device = run(core, make_problem(task, rows, features), args.simulate)
            before = 1000 * VERSION_1[task][ROWS.index(rows)][FEATURES.index(features)]
            ratios.append(before / device.cycles)
            line = f"{task:8}{rows:7,}{features:10}{device.packets:9,}{device.cycles:14,}{before:15,}"
            print(f"{line}{ratios[-1]:7.1f}", flush=True)
        if ratios:
            print(f"{task}: geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
