"""One fit on any back end: train, check in float64, and finish on the host where the check fails."""

from typing import Any

import numpy as np

from ..backends import choose
from ..cores.svm import SvmCore
from ..errors import ConvergenceWarning, HostFinishWarning, RangeError, warn
from ..progress import Progress
from .cpu import CpuSolver
from .solver import Problem, Settings, Solution, make_solver

ACCEPTED_GAP = 2  # times tol: a core stops at tol on its own rounded numbers
NO_COEF = np.empty(0)


class Fit(Progress):
    """Solves problems, and keeps the record of how that went."""

    def __init__(
        self,
        backend: str,
        core: Any,
        threads: int | None,
        settings: Settings,
        remedy: str,
        quiet: bool = False,
    ) -> None:
        super().__init__("training", None, "iterations")
        self.backend = choose(backend, SvmCore, core)
        self.settings, self._remedy, self._quiet = settings, remedy, quiet
        self.solutions: list[Solution] = []
        self.solved_by = "cpu" if self.backend == "cpu" else "core"
        self._solver, self._host = make_solver(self.backend, core, threads), CpuSolver(threads)

    def advance(self, count: int = 1) -> None:
        if not self._quiet:
            super().advance(count)

    def solve(self, problem: Problem, edges: np.ndarray | None = None) -> np.ndarray:
        """The coefficients of a problem, or of its parts between `edges`."""
        if edges is None:
            edges = np.array([0, len(problem.rows)], np.int64)
        found = self._solver.train_parts(problem, edges, self.settings, self.advance)
        for index, solution in enumerate(found):
            if solution.gap is None or solution.status != "converged":
                part = problem.part(slice(edges[index], edges[index + 1]))
                if solution.gap is None:
                    found[index] = self._check(part._replace(start=solution.coef), solution)
                self._refuse_nonsense(part, found[index])
        self.solutions += [Solution(NO_COEF, *solution[1:]) for solution in found]
        return np.concatenate([solution.coef for solution in found])

    def _check(self, problem: Problem, solution: Solution) -> Solution:
        tol, cap = self.settings.tol, self.settings.max_iter
        checked = self._host.train(problem, self.settings._replace(max_iter=0), self.advance)
        passed = checked.status != "overflow" and (checked.gap or 0) <= ACCEPTED_GAP * tol
        if passed or (cap is not None and solution.iterations >= cap):
            bias = solution.bias if abs(solution.bias - checked.bias) <= ACCEPTED_GAP * tol else checked.bias
            return solution._replace(bias=bias, status="converged" if passed else "cap", gap=checked.gap)
        self.solved_by = "host"
        rest = self.settings._replace(max_iter=cap and cap - solution.iterations)
        finished = self._host.train(problem, rest, self.advance)
        return finished._replace(iterations=solution.iterations + finished.iterations, cycles=solution.cycles)

    def _refuse_nonsense(self, problem: Problem, solution: Solution) -> None:
        if solution.status == "overflow":
            fault = "the kernel's values overflow float64"
        elif solution.status == "stalled" and (solution.gap or 0) > np.abs(problem.linear).max() / 2:
            fault = "the kernel's values are so large that float64's rounding swamps the answer"
        else:
            return
        raise RangeError(f"{fault}; {self._remedy}")

    @property
    def converged(self) -> bool:
        return all(solution.status == "converged" for solution in self.solutions)

    @property
    def gap(self) -> float:
        return max(solution.gap or 0.0 for solution in self.solutions)

    @property
    def cycles(self) -> int | None:
        counts = [solution.cycles for solution in self.solutions if solution.cycles is not None]
        return sum(counts) if counts else None

    def warn_of_trouble(self) -> None:
        if self._quiet:
            return
        if not self.converged:
            capped = any(solution.status == "cap" for solution in self.solutions)
            cause, option = (
                ("at its iteration limit", "max_iter") if capped else ("at float64's precision", "tol")
            )
            warn(
                ConvergenceWarning,
                f"the solver has not converged: it stopped {cause}, with a KKT gap of {self.gap:.3g} against "
                f"a tolerance of {self.settings.tol:.3g}; {self._remedy}, or raise {option}",
            )
        elif self.solved_by == "host":
            warn(
                HostFinishWarning,
                f"the core did not reach the tolerance, so the CPU finished the fit; to keep it in the core, "
                f"{self._remedy}, or raise tol",
            )
