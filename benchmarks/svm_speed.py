"""SVC, SVR and solve_qp on "cpu" beside their peers: `python -m benchmarks.svm_speed [--quick] [PART ...]`.

Both sides get the same data, parameters and tolerance, and must agree. Each has one thread, and a figure is
the best CPU time of their alternating turns. Intel's parts need `pip install scikit-learn-intelex`.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, stats
from sklearn import datasets, svm

import pynq_kaf

from .timing import best_cpu_times, best_time

KERNELS = ("linear", "poly", "rbf")
SHAPES = [(500, 4), (500, 100), (2000, 30), (5000, 10), (5000, 100), (20_000, 4), (20_000, 100)]
QUICK_SHAPES = [(500, 4), (500, 100), (2000, 30)]
WIDE_SHAPES = [(500, 1000), (2000, 300), (2000, 1000), (5000, 784), (10_000, 300)]
TEST_ROWS = 2000
TURN_SECONDS = 2  # of further turns in a comparison. One whose first takes twice this has no more


class Case(NamedTuple):
    name: str
    estimator: str
    options: dict[str, Any]
    X: np.ndarray
    y: np.ndarray
    test: np.ndarray


def classification(
    rows: int, features: int, classes: int = 2, tested: int = TEST_ROWS, **options: Any
) -> Case:
    informative = min(features, 10 if classes < 50 else 20)
    X, y = datasets.make_classification(
        rows + tested,
        features,
        n_informative=informative,
        n_redundant=0,
        n_classes=classes,
        class_sep=1.5,
        random_state=1,
    )
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    words = [f"{rows} x {features}", *(v if k == "kernel" else f"{k}={v}" for k, v in options.items())]
    words += [f"{classes} classes"] * (classes > 2) + ["1 test row"] * (tested == 1)
    return Case(", ".join(words), "SVC", options, X[:rows], y[:rows], X[rows:])


def regression(rows: int, features: int, kernel: str) -> Case:
    X, y = datasets.make_friedman1(rows + TEST_ROWS, features, noise=1, random_state=1)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    return Case(f"SVR {rows} x {features}, {kernel}", "SVR", {"kernel": kernel}, X[:rows], y[:rows], X[rows:])


def other_cases(quick: bool) -> Iterator[Case]:
    yield classification(20, 4, tested=1)
    yield classification(100, 4, classes=3, tested=1)
    yield classification(2000, 100, tested=1)
    yield classification(2000, 10, C=100)
    yield classification(2000, 30, gamma=0.3)
    yield classification(1000, 1000, tested=200)
    yield classification(2000, 30, kernel="sigmoid")
    yield classification(3000, 30, classes=10)
    yield classification(2000, 30, classes=100, tested=500)
    for kernel in KERNELS:
        yield regression(1000 if quick else 5000, 10, kernel)
    X, y = datasets.load_digits(return_X_y=True)
    yield Case("digits, 10 classes", "SVC", {}, X[:1200], y[:1200], X[1200:])
    X, y = pynq_kaf.datasets.wdbc()
    yield Case("WDBC unscaled, linear", "SVC", {"kernel": "linear"}, X[::2], y[::2], X[1::2])


def race(theirs: Callable[[], object], ours: Callable[[], object]) -> tuple[float, float]:
    """Each side's best CPU seconds."""
    started = time.process_time()
    best = best_cpu_times([theirs, ours], 1)
    turn = time.process_time() - started
    if turn < 2 * TURN_SECONDS:
        again = best_cpu_times([theirs, ours], int(np.clip(TURN_SECONDS / turn, 1, 7)))
        best = list(map(min, best, again))
    return best[0], best[1]


def compare(case: Case, make_peer: Callable[..., Any]) -> list[float]:
    """Prints one line, and returns the speed-ups of fit and of predict."""
    peer = make_peer(case.estimator, **case.options)
    ours = getattr(pynq_kaf, case.estimator)(**case.options, backend="cpu", threads=1)
    fits = race(*(partial(model.fit, case.X, case.y) for model in (peer, ours)))
    predicts = race(*(partial(model.predict, case.test) for model in (peer, ours)))
    expected, found = peer.predict(case.test), ours.predict(case.test)
    # Voting ties are broken differently, and with many classes they are common.
    agreement = np.mean(np.abs(expected - found) < 0.02 if case.estimator == "SVR" else expected == found)
    if agreement < (0.8 if len(ours.n_support_) > 2 else 0.98) or ours.fit_status_:
        raise SystemExit(f"{case.name}: only {agreement:.1%} of the predictions agree with the peer's")
    cells = (f"{1e3 * theirs:11.2f}{1e3 * own:10.2f}{theirs / own:8.2f}x" for theirs, own in (fits, predicts))
    print(f"{case.name:<34}{''.join(cells)}{agreement:8.1%}", flush=True)
    return [fits[0] / fits[1], predicts[0] / predicts[1]]


def table(title: str, cases: Iterable[Case], make_peer: Callable[..., Any]) -> None:
    columns = f"{'peer ms':>11}{'ours ms':>10}{'':>9}"
    print(f"\n{title:<34}{'fit':^30}{'predict':^30}\n{'':<34}{columns * 2}{'agree':>8}")
    ratios, kernels = np.empty((0, 2)), []
    for case in cases:
        ratios = np.vstack([ratios, compare(case, make_peer)])
        kernels.append(case.options.get("kernel", "rbf"))
    groups = {f"geometric mean, {kernel}": np.array(kernels) == kernel for kernel in dict.fromkeys(kernels)}
    means = {name: stats.gmean(ratios[rows]) for name, rows in groups.items()}
    for name, row in (means | {"geometric mean": stats.gmean(ratios), "least": ratios.min(axis=0)}).items():
        print(f"{name:<34}" + "".join(f"{'':21}{ratio:8.2f}x" for ratio in row))


def sklearn_peer(estimator: str, **options: Any) -> Any:
    return getattr(svm, estimator)(**options)


def intel_peer(estimator: str, **options: Any) -> Any:
    return getattr(import_module("sklearnex.svm"), estimator)(**options, n_jobs=1)


def grid(shapes: list[tuple[int, int]], dtype: str = "float64") -> Iterator[Case]:
    """Each shape with each kernel, but for the large linear problems, on which a peer takes too long."""
    for (rows, features), kernel in product(shapes, KERNELS):
        if kernel != "linear" or rows * features < 1_000_000:
            case = classification(rows, features, kernel=kernel)
            yield case._replace(X=case.X.astype(dtype), test=case.test.astype(dtype))


def intel_table(quick: bool, dtype: str) -> None:
    if find_spec("sklearnex"):
        cases = grid(QUICK_SHAPES if quick else SHAPES + WIDE_SHAPES, dtype)
        table(f"Intel's extension, {dtype}", cases, intel_peer)
    else:
        print(f"\nscikit-learn-intelex is not installed, so its {dtype} table is left out")


def qp_peers(P: np.ndarray, q: np.ndarray, equality: bool) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    """Solvers for 0 <= x <= 1, with sum(x) = len(x) / 4 if there is an equality."""
    size = len(q)
    ones = np.ones((int(equality), size))
    total = np.full(len(ones), size / 4)

    def scipy_solve() -> np.ndarray:
        return optimize.minimize(
            lambda x: (x @ ((gradient := P @ x + q) + q) / 2, gradient),
            np.full(size, 0.25),
            jac=True,
            method="SLSQP" if equality else "L-BFGS-B",
            bounds=optimize.Bounds(0, 1),
            constraints=[optimize.LinearConstraint(ones, total, total)] if equality else (),
        ).x

    def osqp_solve() -> np.ndarray:
        solver = import_module("osqp").OSQP()
        rows = sparse.csc_matrix(np.vstack([ones, np.eye(size)]))
        bounds = np.append(total, np.zeros(size)), np.append(total, np.ones(size))
        solver.setup(
            sparse.csc_matrix(np.triu(P)), q, rows, *bounds, eps_abs=1e-6, eps_rel=1e-6, verbose=False
        )
        return solver.solve(raise_error=True).x

    def quadprog_solve() -> np.ndarray:
        rows, least = (
            np.vstack([ones, np.eye(size), -np.eye(size)]),
            np.r_[total, np.zeros(size), -np.ones(size)],
        )
        return import_module("quadprog").solve_qp(P, -q, rows.T, least, len(ones))[0]

    if size <= 200 or not equality:  # beyond that, SLSQP takes many seconds
        yield "SciPy", scipy_solve
    yield from (
        (name, solve)
        for name, solve in [("osqp", osqp_solve), ("quadprog", quadprog_solve)]
        if find_spec(name)
    )


def qp_table(quick: bool) -> None:
    print("\nQP: our time, and the speed-up over each peer that is installed")
    for size in (10, 200) if quick else (10, 200, 1000):
        rng = np.random.default_rng(size)
        factor, q = rng.normal(size=(size, size // 2)), rng.normal(size=size)
        P = factor @ factor.T / size + 1e-3 * np.eye(size)
        for equality in ({}, {"A": np.ones(size), "b": size / 4}):
            solve = partial(pynq_kaf.solve_qp, P, q, lb=0, ub=1, backend="cpu", threads=1, **equality)
            seconds, objective = best_time(solve, 3), solve().objective
            line = (
                f"{size:5} variables, {'box and equality' if equality else 'box':<17}{1e3 * seconds:9.3f} ms"
            )
            for name, peer in qp_peers(P, q, bool(equality)):
                x = peer()
                if objective > x @ (P @ x / 2 + q) + 1e-5 * abs(objective):
                    raise SystemExit(f"{name} found a lower objective than {objective}")
                line += f"  {name} {best_time(peer) / seconds:.2f}x"
            unchecked = best_time(partial(solve, check_convex=False), 3)
            print(f"{line}  ({1e3 * unchecked:.3f} ms without the convexity check)", flush=True)


def fit_growth(rows: int, features: int, cache_size: int) -> float:
    """The MB by which a fit raises this process's peak memory."""
    rng = np.random.default_rng(1)
    X, y = (
        rng.normal(size=(rows, features)),
        rng.integers(2, size=rows),
    )  # noise: nearly every row is a support vector
    model = pynq_kaf.SVC(C=10, cache_size=cache_size, backend="cpu").fit(X[:100], y[:100])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model.fit(X, y)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def memory_table(quick: bool) -> None:
    rows, features = 4000 if quick else 10_000, 100
    print(f"\nMemory to fit {rows} x {features} of noise, which is {rows * features * 8 / 2**20:.0f} MB")
    for cache_size in (10, 200):
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            growth = pool.submit(fit_growth, rows, features, cache_size).result()
            print(f"cache_size={cache_size}: {growth:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help="any of: grid, other, intel64, intel32, qp, memory (default: all)"
    )
    parser.add_argument("--quick", action="store_true", help="small problems only")
    args = parser.parse_args()
    shapes = QUICK_SHAPES if args.quick else SHAPES
    parts = {
        "grid": lambda: table("scikit-learn", grid(shapes), sklearn_peer),
        "other": lambda: table("scikit-learn", other_cases(args.quick), sklearn_peer),
        "intel64": lambda: intel_table(args.quick, "float64"),
        "intel32": lambda: intel_table(args.quick, "float32"),
        "qp": lambda: qp_table(args.quick),
        "memory": lambda: memory_table(args.quick),
    }
    for name in args.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
