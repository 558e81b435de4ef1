"""The SVM core as a solver, on the emulator, the simulated board or a real one."""

from .solver import CoreSolver

__all__ = ["CoreSolver"]
