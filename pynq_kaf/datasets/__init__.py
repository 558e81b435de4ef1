"""Data to try the package on: the SVM paper's two tables, and generated signals for the filters."""

from pathlib import Path

import numpy as np

from .radio import amplifier, pam4_link, qam16_link, wideband
from .signals import channel, lorenz, mackey_glass

__all__ = [
    "amplifier",
    "channel",
    "ionosphere",
    "lorenz",
    "mackey_glass",
    "pam4_link",
    "qam16_link",
    "wdbc",
    "wideband",
]


def wdbc() -> tuple[np.ndarray, np.ndarray]:
    """Breast Cancer Wisconsin (Diagnostic): 569 rows of 30 unscaled features, labelled "M" or "B".

    By William H. Wolberg, W. Nick Street and Olvi L. Mangasarian, University of Wisconsin, 1995.
    UCI Machine Learning Repository, DOI 10.24432/C5DW2B, under CC BY 4.0.
    """
    return _read("wdbc.csv")


def ionosphere() -> tuple[np.ndarray, np.ndarray]:
    """Radar returns from the ionosphere: 351 rows of 34 features in [-1, 1], labelled "g" or "b".

    By V. Sigillito, S. Wing, L. Hutton and K. Baker, Johns Hopkins Applied Physics Laboratory, 1989.
    UCI Machine Learning Repository, DOI 10.24432/C5W01B, under CC BY 4.0.
    """
    return _read("ionosphere.csv")


def _read(name: str) -> tuple[np.ndarray, np.ndarray]:
    from ..files import read_labelled

    table = read_labelled(Path(__file__).with_name(name))
    return table.X, table.y
