"""From the user's units to the core's codes."""

import math

import numpy as np

from ...cores.svm import (
    KERNEL_FRACTION,
    MAX_DEGREE,
    SAMPLE_BITS,
    SHIFT_BITS,
    TABLE_BITS,
    TABLES,
    SvmCore,
)
from ...errors import RangeError
from ..solver import Kernel
from .device import KernelCodes

LARGEST_SAMPLE = (1 << SAMPLE_BITS - 1) - 1
KERNEL_ONE = 1 << KERNEL_FRACTION
EXPONENT_SHIFT = KERNEL_FRACTION - TABLES * TABLE_BITS  # the exponent has fewer fraction bits than a kernel
LARGEST_SHIFT = (1 << SHIFT_BITS) - 1 - EXPONENT_SHIFT
ROUNDING_MARGIN = 1 + 2**-12  # rounded samples may have a larger dot product than the originals


def check_fits(core: SvmCore, kernel: Kernel, features: int) -> None:
    if kernel.kind not in ("linear", "poly", "rbf"):
        raise ValueError(
            f"the SVM core has the 'linear', 'poly' and 'rbf' kernels, not {kernel.kind!r}; use backend='cpu'"
        )
    if kernel.kind == "poly" and kernel.degree > MAX_DEGREE:
        raise RangeError(
            f"degree is {kernel.degree} but the SVM core stops at {MAX_DEGREE}; use backend='cpu'"
        )
    if features > core.max_features:
        raise RangeError(
            f"the data have {features} features but the SVM core takes {core.max_features}; "
            "use fewer features, or backend='cpu'"
        )


def to_codes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).astype(np.int64)


class Encoding:
    """The scale at which the core sees some samples, and test rows up to `headroom` times as far out.

    The core has no multiplier for gamma, which goes into the scale. Its kernel values are the true ones
    over `unit`, about `centre`, which is zero unless `centred`.
    """

    def __init__(self, kernel: Kernel, samples: np.ndarray, centred: bool, headroom: float = 1.0) -> None:
        gaussian = kernel.kind == "rbf"
        gamma, constant, degree = (1.0, 0.0, 1) if kernel.kind == "linear" else kernel[1:]
        with np.errstate(all="ignore"):
            self.centre = samples.mean(axis=0) if centred else np.zeros(samples.shape[1])
            spread = samples - self.centre
            self.reach = headroom * (float(np.abs(spread).max()) or 1.0)
            if gaussian:
                weight, self.unit, offset = np.float64(gamma * math.log2(math.e)), 1.0, 0.0
            else:
                longest = np.einsum("sf,sf->s", spread, spread).max()
                base = ROUNDING_MARGIN * (gamma * headroom * longest + abs(constant)) or np.float64(1)
                weight, self.unit, offset = gamma / base, float(base**degree), float(constant / base)
            shift = np.floor(2 * np.log2(LARGEST_SAMPLE / self.reach) - np.log2(weight))
        if not (shift >= 0 and 1e-280 < self.unit < 1e280):
            raise RangeError(
                f"features that reach {self.reach:.3g} put this {kernel.kind} kernel outside the SVM core's "
                "number range; standardise the features, lower gamma or the degree, or use backend='cpu'"
            )
        shift = int(min(shift, LARGEST_SHIFT))
        self.scale = math.sqrt(weight * 2.0**shift)
        self.codes = (
            KernelCodes(1, 0, shift + EXPONENT_SHIFT, 0)
            if gaussian
            else KernelCodes(0, int(degree), shift, round(offset * KERNEL_ONE))
        )

    def quantise(self, rows: np.ndarray) -> np.ndarray:
        """The codes of rows that are within reach."""
        scaled = rows - self.centre
        scaled *= self.scale
        return np.rint(scaled, out=scaled).astype(np.int32)

    def within_reach(self, rows: np.ndarray) -> np.ndarray:
        return ((rows >= self.centre - self.reach) & (rows <= self.centre + self.reach)).all(axis=1)
