"""The square constellations that an equaliser can decide between."""

import numpy as np

from ..checks import one_of

# The levels on each axis, which are the odd multiples of one unit, and the number of axes.
CONSTELLATIONS = {
    "bpsk": (2, 1),
    "pam4": (4, 1),
    "pam8": (8, 1),
    "qpsk": (2, 2),
    "qam16": (4, 2),
    "qam64": (8, 2),
}
TOLERANCE = 0.2  # in units, of the training symbols' distance from their levels


def level_unit(symbols: np.ndarray, name: str) -> float:
    """Half the distance between two levels, at the scale of these training symbols."""
    levels, axes = CONSTELLATIONS[one_of("constellation", name, CONSTELLATIONS)]
    values = np.asarray(symbols)
    values = values[np.isfinite(values)]
    parts = np.abs(np.concatenate([values.real, values.imag][: axes if values.dtype.kind == "c" else 1]))
    parts = parts[parts > 0].astype(np.float64)  # a link may be silent before its preamble
    # A short preamble, or one of a few points, may lack the outer levels.
    for outermost in range(levels - 1, 0, -2) if len(parts) else ():
        odd = decide(parts, name, parts.max() / outermost)
        odd /= parts.max() / outermost
        unit = float(parts @ odd / (odd @ odd))
        if np.abs(parts / unit - odd).max() < TOLERANCE:
            return unit
    raise ValueError(
        f"the training symbols are not those of {name!r}, whose levels are 1, 3, ... times one unit on each "
        "axis; train on the symbols that were sent, or name their constellation"
    )


def decide(values: np.ndarray, name: str, unit: float) -> np.ndarray:
    """The point of the constellation that is nearest to each value."""
    levels, axes = CONSTELLATIONS[name]

    def nearest(axis: np.ndarray) -> np.ndarray:
        return unit * np.clip(2 * np.floor(axis / (2 * unit)) + 1, 1 - levels, levels - 1)

    both = axes == 2 and values.dtype.kind == "c"
    return nearest(values.real) + 1j * nearest(values.imag) if both else nearest(values.real)
