"""Decision values from a core, for a model from anywhere and rows of any size."""

import math
from contextlib import suppress

import numpy as np

from ...cores.svm import OUT_OF_RANGE, SvmCore
from ...errors import RangeError
from ..solver import Machines, Need
from .device import Device
from .doubt import Doubt
from .encoding import Encoding, to_codes
from .sums import WeightedSums

# A row is decided at the first scale that holds it, so no row's value depends on the others.
HEADROOMS = (2.0, 16.0)
LARGEST_SUM = 2.0**62


class CodedModel:
    """Some machines in a core's codes. A core keeps them between calls if they fit its sample memory."""

    def __init__(self, core: SvmCore, machines: Machines) -> None:
        self._core, self._origin = core, np.zeros(machines.vectors.shape[1])
        samples = self._extent = machines.vectors
        if machines.kernel.kind == "linear":
            self._origin = samples.mean(axis=0)
            samples = samples - self._origin
            machines = _as_single_vectors(machines, self._origin, float(np.abs(samples).max()) or 1.0)
            self._extent = np.concatenate([machines.vectors, samples])
        self._kernel, self._vectors, self._bias = machines.kernel, machines.vectors, machines.bias.copy()
        self._terms = [(support, coef) for support, coef, _ in machines.each()]
        self._doubt = Doubt(machines, samples)
        self._scales: dict[float, tuple[Encoding, WeightedSums, np.ndarray]] = {}

    def decide(self, device: Device, rows: np.ndarray, need: Need) -> np.ndarray:
        """The decision values, with NaN in each row of which the core cannot be sure."""
        rows = rows - self._origin
        values, left = np.full((len(rows), len(self._bias)), np.nan), np.arange(len(rows))
        with suppress(RangeError), np.errstate(all="ignore"):
            for headroom in HEADROOMS:
                if len(left) == 0:
                    break
                encoding, sums, gains = self._scale(headroom)
                held = left[encoding.within_reach(rows[left])]
                intercepts = to_codes(self._bias * gains).tolist()
                codes = sums.evaluate(device, encoding.quantise(rows[held]), intercepts)
                in_range = (codes != OUT_OF_RANGE).all(axis=1)
                held, found = held[in_range], codes[in_range] / gains
                sure = self._doubt.allows(need, found, self._doubt.bound(encoding, rows[held]))
                values[held[sure]] = found[sure]
                left = np.setdiff1d(left, held, assume_unique=True)
        return values

    def _scale(self, headroom: float) -> tuple[Encoding, WeightedSums, np.ndarray]:
        """The samples' encoding, the machines as sums, and the codes in a unit of each one's values."""
        if headroom not in self._scales:
            encoding = Encoding(self._kernel, self._extent, self._kernel.kind == "rbf", headroom)
            sizes = np.array([np.abs(coef).sum() for _, coef in self._terms]) * encoding.unit + abs(
                self._bias
            )
            gains = LARGEST_SUM / np.where(sizes, sizes, 1)
            if not all(0 < gain * encoding.unit < math.inf for gain in gains):
                raise RangeError("the model does not fit the core's formats")
            terms = [
                (on, to_codes(coef * encoding.unit * gain)) for (on, coef), gain in zip(self._terms, gains)
            ]
            sums = WeightedSums(self._core, encoding.codes, encoding.quantise(self._vectors), terms)
            self._scales[headroom] = encoding, sums, gains
        return self._scales[headroom]


def _as_single_vectors(machines: Machines, origin: np.ndarray, reach: float) -> Machines:
    """Linear machines about `origin`, each as one vector of that reach, which keeps up with the stream."""
    weights = machines.weights()
    sizes = np.abs(weights).max(axis=1) / reach
    vectors = weights / np.where(sizes, sizes, 1)[:, None]
    return Machines(machines.kernel, vectors, np.diag(sizes), machines.bias + weights @ origin)
