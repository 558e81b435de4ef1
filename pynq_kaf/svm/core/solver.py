"""The solver interface on an SVM core."""

import numpy as np

from ...cores.svm import SvmCore
from ..cpu import CpuSolver
from ..solver import Advance, Decisions, Machines, Need, Problem, Settings, Solution, Solver
from .deciding import Machine, decide
from .device import open_device
from .encoding import check_fits
from .training import Training


class CoreSolver(Solver):
    """The same bits on "emulator", "sim" and "fpga".

    A machine is decided on the CPU if the core's error on its support vectors is above `precision` times
    the spread of their decision values, which for a classifier is about 2.
    """

    def __init__(self, core: SvmCore, backend: str, precision: float = 2.0**-12) -> None:
        self.core, self.backend, self.precision = core, backend, precision

    def train(self, problem: Problem, settings: Settings, advance: Advance | None = None) -> Solution:
        if problem.kernel.kind != "precomputed":
            check_fits(self.core, problem.kernel, problem.samples.shape[1])
        gradient = _first_gradient(problem)
        with open_device(self.backend, self.core) as device:
            return Training(device, problem, gradient).solve(settings, advance)

    def decide(self, machines: Machines, rows: np.ndarray, need: Need = Need.BOTH) -> Decisions:
        check_fits(self.core, machines.kernel, rows.shape[1])
        values = np.empty((len(rows), len(machines.bias)))
        with open_device(self.backend, self.core) as device:
            for column, (support, coef, bias) in enumerate(machines.each()):
                machine = Machine(machines.kernel, machines.vectors[support], coef, float(bias))
                values[:, column] = decide(device, machine, rows, self.precision) if len(support) else bias
            cycles = device.cycles
        left = np.flatnonzero(np.isnan(values).any(axis=1))
        if len(left):
            values[left] = CpuSolver().decide(machines, rows[left]).values
        return Decisions(values, cycles, host_rows=len(left))


def _first_gradient(problem: Problem) -> np.ndarray:
    """-(K start + linear)."""
    kernel, samples, rows, linear, _, _, start = problem
    used = np.flatnonzero(start)
    if len(used) == 0:
        return -linear
    if kernel.kind == "precomputed":
        return -linear - (samples @ np.bincount(rows, start, len(samples)))[rows]
    return -linear - Machine(kernel, samples[rows[used]], start[used], 0.0).on_host(samples[rows])
