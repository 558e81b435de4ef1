"""Named columns, written as CSV or .npy."""

import os
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from .atomic import replacing

BLOCK_ROWS = 1 << 13
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".npz", ".json", ".parquet", ".mat", ".wav", ".png", ".gz", ".zip")
# A spreadsheet takes text that starts so as a formula. A signed number is harmless.
FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[+-](?![\d.]+(?:[eE][+-]?\d+)?\Z))")
SPECIAL = '",;\t\r\n'
NEEDS_QUOTES = re.compile(f"[{SPECIAL}]|^#")


def write_columns(path: str | os.PathLike[str], columns: Mapping[str, Any]) -> None:
    """Write equally long columns, atomically: a record array to .npy, tabs to .tsv, and otherwise CSV."""
    suffix = check_format(path)
    arrays = {str(name): np.asarray(values) for name, values in columns.items()}
    shapes = {name: array.shape for name, array in arrays.items()}
    if len(set(shapes.values())) != 1 or any(len(shape) != 1 for shape in shapes.values()):
        raise ValueError(f"columns must be one-dimensional and equally long, but their shapes are {shapes}")
    with replacing(path) as file:
        if suffix == ".npy":
            _write_records(file, arrays)
        else:
            _write_text(file, arrays, "\t" if suffix == ".tsv" else ",")


def check_format(path: str | os.PathLike[str]) -> str:
    """The suffix of `path`, unless it promises a format that `write_columns` does not write."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in OTHER_FORMATS:
        raise ValueError(f"cannot write a table as {suffix}; end the name {path} in .csv, .tsv or .npy")
    return suffix


def _write_records(file: BinaryIO, arrays: dict[str, np.ndarray]) -> None:
    arrays = {name: np.array(_texts(a)) if a.dtype.kind in "OS" else a for name, a in arrays.items()}
    records = np.empty(len(next(iter(arrays.values()))), [(name, a.dtype) for name, a in arrays.items()])
    for field, array in zip(records.dtype.names or (), arrays.values()):
        records[field] = array
    np.save(file, records, allow_pickle=False)


def _write_text(file: BinaryIO, arrays: dict[str, np.ndarray], separator: str) -> None:
    file.write((separator.join(map(_inert, arrays)) + "\n").encode())
    for start in range(0, len(next(iter(arrays.values()))), BLOCK_ROWS):
        cells = [_cells(array[start : start + BLOCK_ROWS]) for array in arrays.values()]
        if len(cells) == 1:
            cells = [[cell or '""' for cell in cells[0]]]  # a lone gap is no empty row
        lines = map(separator.join, zip(*cells))
        file.write(("\n".join(lines) + "\n").encode())


def _cells(array: np.ndarray) -> list[str]:
    if array.dtype.kind not in "biuf":
        texts = _texts(array)
        joined = "\0" + "\0".join(texts)  # one look at them all is far quicker, and usually enough
        plain = not any(c in joined for c in SPECIAL) and not re.search(r"\0[^\w\0]", joined)
        return texts if plain else list(map(_inert, texts))
    # Both ways give the shortest digits that read back as the same number.
    cells = array.astype(str).tolist() if array.dtype == np.float32 else list(map(repr, array.tolist()))
    for gap in np.flatnonzero(array != array):
        cells[gap] = ""
    return cells


def _texts(array: np.ndarray) -> list[str]:
    if array.dtype.kind == "M":
        return np.datetime_as_string(array, unit="auto").tolist()
    if array.dtype.kind == "S":
        return [item.decode() for item in array.tolist()]
    return ["" if item is None else str(item) for item in array.tolist()]


def _inert(text: str) -> str:
    if FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text
