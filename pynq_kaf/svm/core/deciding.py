"""Decision values from a core, for one machine and rows of any size."""

import math
from typing import NamedTuple

import numpy as np

from ...cores.svm import OUT_OF_RANGE
from ...errors import RangeError
from ..cpu import CpuSolver
from ..solver import Kernel, Machines
from .device import Device
from .encoding import Encoding, to_codes

# A row is decided at the first scale that holds it, so no row's value depends on the others.
HEADROOMS = (2.0, 16.0)
LARGEST_SUM = 2.0**62
PROBES = 8
COARSEST_GAUSSIAN = 2.0**-12  # a sample's step, in kernel widths


class Machine(NamedTuple):
    kernel: Kernel
    vectors: np.ndarray
    coef: np.ndarray
    bias: float

    def on_host(self, rows: np.ndarray) -> np.ndarray:
        machines = Machines(self.kernel, self.vectors, self.coef[None], np.array([self.bias]))
        return CpuSolver().decide(machines, rows).values[:, 0]


def decide(device: Device, machine: Machine, rows: np.ndarray, precision: float) -> np.ndarray:
    """The decision values, with NaN for each row that the core cannot get right.

    Large coefficients that cancel can magnify the rounding of the samples without limit. So a few support
    vectors go through the core with the rows, and their values must match those in float64, to within
    `precision` times their spread.
    """
    values = np.full(len(rows), np.nan)
    by_coef = np.argsort(machine.coef, kind="stable")
    probes = machine.vectors[by_coef[np.linspace(0, len(by_coef) - 1, min(PROBES, len(by_coef))).astype(int)]]
    expected = machine.on_host(probes)
    allowed = precision * (np.ptp(expected) or abs(expected[0] - machine.bias))
    evaluate = _linear if machine.kernel.kind == "linear" else _general
    for headroom in HEADROOMS:
        left = np.flatnonzero(np.isnan(values))
        if len(left) == 0:
            break
        try:
            found = evaluate(device, machine, np.concatenate([probes, rows[left]]), headroom)
        except RangeError:
            break
        if not (np.abs(found[: len(probes)] - expected) <= allowed).all():
            break
        values[left] = found[len(probes) :]
    return values


def weight_vector(device: Device, vectors: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """sum(coef * vectors): the linear machine's values along each axis."""
    reach = float(np.abs(vectors).max()) or 1.0
    axes = reach * np.eye(vectors.shape[1])
    return _general(device, Machine(Kernel("linear"), vectors, coef, 0.0), axes, 1 + 2**-8) / reach


def _linear(device: Device, machine: Machine, rows: np.ndarray, headroom: float) -> np.ndarray:
    """The machine as one support vector, which classifies as fast as the rows arrive."""
    centre = machine.vectors.mean(axis=0)
    vectors = machine.vectors - centre
    weights = weight_vector(device, vectors, machine.coef)  # the coefficients sum to 0, so any origin will do
    size = (float(np.abs(weights).max()) or 1.0) / (float(np.abs(vectors).max()) or 1.0)
    single = Machine(machine.kernel, weights[None] / size, np.array([size]), machine.bias + weights @ centre)
    return _general(device, single, rows - centre, headroom, extent=np.concatenate([single.vectors, vectors]))


def _general(
    device: Device, machine: Machine, rows: np.ndarray, headroom: float, extent: np.ndarray | None = None
) -> np.ndarray:
    """The samples in `extent`, by default the support vectors, set the scale."""
    kernel, vectors, coef, bias = machine
    gaussian = kernel.kind == "rbf"
    encoding = Encoding(kernel, vectors if extent is None else extent, gaussian, headroom)
    with np.errstate(all="ignore"):
        gain = LARGEST_SUM / (np.abs(coef).sum() * encoding.unit + abs(bias))
        weights = coef * encoding.unit * gain
    coarse = gaussian and math.sqrt(kernel.gamma) > COARSEST_GAUSSIAN * encoding.scale
    if coarse or not np.isfinite(weights).all() or not gain:
        raise RangeError("the model does not fit the core's formats")

    held = encoding.within_reach(rows)
    queries = encoding.quantise(rows if held.all() else rows[held])
    sums = np.zeros(len(queries))
    capacity = device.core.capacity(vectors.shape[1])
    for first in range(0, len(vectors), capacity):
        group = slice(first, first + capacity)
        codes, intercept = encoding.quantise(vectors[group]), 0 if first else round(bias * gain)
        part = device.weighted_sums(encoding.codes, codes, to_codes(weights[group]), queries, intercept)
        sums += np.where(part == OUT_OF_RANGE, np.nan, part)
    values = np.full(len(rows), np.nan)
    values[held] = sums / gain
    return values
