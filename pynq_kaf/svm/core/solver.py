"""The solver interface on an SVM core."""

from weakref import WeakKeyDictionary

import numpy as np

from ...cores.svm import SvmCore
from ..cpu import CpuSolver, kkt_gap
from ..solver import Advance, Decisions, Machines, Need, Problem, Settings, Solution, Solver
from .deciding import CodedModel
from .device import open_device
from .encoding import check_fits
from .training import Training

RESTARTS = 2
_coded: WeakKeyDictionary[Machines, tuple[object, CodedModel]] = WeakKeyDictionary()


class CoreSolver(Solver):
    """The same bits on "emulator", "sim" and "fpga"."""

    def __init__(self, core: SvmCore, backend: str) -> None:
        self.core, self.backend = core, backend

    def train(self, problem: Problem, settings: Settings, advance: Advance | None = None) -> Solution:
        if problem.kernel.kind != "precomputed":
            check_fits(self.core, problem.kernel, problem.samples.shape[1])
        with open_device(self.backend, self.core) as device:
            solution = Training(device, problem, settings, advance).solve()
            # The gradients of one class can be so large that the core's rounding exceeds the tolerance.
            # From near the answer, with gradients from float64, its steps and their errors are small.
            for _ in range(
                RESTARTS if problem.kernel.kind in ("linear", "poly") and problem.start.any() else 0
            ):
                if solution.status != "converged" or kkt_gap(problem, solution.coef) <= 2 * settings.tol:
                    break
                done = solution.iterations
                rest = settings._replace(max_iter=settings.max_iter and settings.max_iter - done)
                solution = Training(device, problem._replace(start=solution.coef), rest, advance).solve()
                solution = solution._replace(iterations=done + solution.iterations)
            return solution

    def decide(self, machines: Machines, rows: np.ndarray, need: Need = Need.BOTH) -> Decisions:
        check_fits(self.core, machines.kernel, rows.shape[1])
        with open_device(self.backend, self.core) as device:
            if len(machines.vectors):
                values = self._code(machines).decide(device, rows, need)
            else:
                values = np.tile(machines.bias, (len(rows), 1))
            cycles = device.cycles
        left = np.flatnonzero(np.isnan(values).any(axis=1))
        if len(left):
            values[left] = CpuSolver().decide(machines, rows[left]).values
        return Decisions(values, cycles, host_rows=len(left))

    def _code(self, machines: Machines) -> CodedModel:
        """The same object for as long as the machines are, which is how a core knows that it holds them."""
        version = self.core, machines.coef.tobytes(), machines.bias.tobytes()
        if machines not in _coded or _coded[machines][0] != version:
            with np.errstate(all="ignore"):
                _coded[machines] = version, CodedModel(self.core, machines)
        return _coded[machines][1]
