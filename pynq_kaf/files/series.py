"""One series from a clean CSV, plain-number or .npy file."""

import csv
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Series:
    values: np.ndarray  # one-dimensional, oldest first, with NaN for a gap
    inputs: np.ndarray | None = None  # a column for each input channel
    name: str = "value"
    input_names: tuple[str, ...] = ()
    labels: np.ndarray | None = None  # each row's date or ID; text from a file is UTF-8 bytes
    label_name: str | None = None
    notes: tuple[str, ...] = ()  # what the reader decided, for the result to show


def read_cells(source: Any) -> tuple[list[str], np.ndarray]:
    with open(source, encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.reader(file) if row]
    if any(cell.lstrip("-")[:1].isdigit() for cell in rows[0]):
        return [f"column {i + 1}" for i in range(len(rows[0]))], np.array(rows)
    return rows[0], np.array(rows[1:])


def find(names: list[str], key: Any) -> int:
    return -1 if key is None else int(key) - 1 if str(key).isdigit() else names.index(key)


def read_series(source: Any, column: Any = None, inputs: Any = None, decimal: str | None = None) -> Series:
    names, cells = read_cells(source)
    index = find(names, column)
    return Series(cells[:, index].astype(float), name=names[index])
