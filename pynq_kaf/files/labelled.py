"""Features and labels from a clean CSV file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .series import find, read_cells


@dataclass
class Labelled:
    X: np.ndarray  # a row for each of the file's rows, with NaN for a gap
    y: np.ndarray  # numbers, or text
    feature_names: tuple[str, ...]
    label_name: str
    notes: tuple[str, ...] = ()  # what the reader decided, for the result to show


def read_labelled(
    source: Any, label: Any = None, ignore: Any = None, decimal: str | None = None, classes: bool = True
) -> Labelled:
    names, cells = read_cells(source)
    index = find(names, label) % len(names)
    ignored = [] if ignore is None else ignore if isinstance(ignore, list | tuple) else [ignore]
    kept = [i for i in range(len(names)) if i != index and i not in [find(names, key) for key in ignored]]
    y = np.array(cells[:, index].tolist())
    return Labelled(cells[:, kept].astype(float), y, tuple(names[i] for i in kept), names[index])
