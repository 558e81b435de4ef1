"""Opens a path or a DataFrame as a table. A file's first bytes, not its name, say what it is."""

import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import numpy as np

from ..checks import one_of
from .arrays import as_numbers
from .cells import PLAIN_NUMBER, Kind, cell_kind, column_kind
from .delimited import DelimitedTable
from .layout import MAX_COLUMNS, SAMPLE_ROWS
from .libsvm import is_libsvm, read_libsvm
from .native import read_blocks
from .npy import read_array
from .table import MAX_TEXT_BYTES, Column, Table

TWO_NUMBERS = re.compile(rb"\d +(?!\d{3}(?!\d))[\d.,]")  # where the blank cannot be setting off thousands
OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or an archive, such as .xlsx, .npz or .zip",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB 5.0 MAT": "a MATLAB file",
    b"PAR1\x15": "a Parquet file",
    b"fLaC": "FLAC audio",
    b"OggS": "Ogg audio",
}


@contextmanager
def open_table(source: Any, decimal: str | None, row_is_series: bool = False) -> Iterator[Table]:
    """With `row_is_series`, a file of one row of numbers is one column."""
    one_of("decimal", decimal, (None, ".", ","))
    if hasattr(source, "iloc"):
        yield _from_pandas(source)
        return
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"expected the path of a file or a DataFrame, not {type(source).__name__}")
    name = os.fsdecode(source)
    with open(os.path.expanduser(name), "rb") as file:
        magic = file.peek(16)[:16]
        for start, what in OTHER_FORMATS.items():
            if magic.startswith(start):
                raise ValueError(f"{name} is {what}; unpack or export it as CSV, .npy or WAV")
        if magic.startswith(b"\x93NUMPY"):
            yield _from_array(name, _read_npy(name, file), row_is_series)
        elif magic[:4] in (b"RIFF", b"RIFX", b"RF64"):
            yield _from_array(name, _read_wav(name, file), row_is_series=False)
        else:
            with closing(read_blocks(file, name)) as blocks:
                head, final = next(blocks)
                if row_is_series and final:
                    head = _as_column(head, decimal)
                rest = chain([(head, final)], blocks)
                yield (
                    read_libsvm(name, rest) if is_libsvm(head) else DelimitedTable(name, rest, head, decimal)
                )


def _as_column(text: bytes, decimal: str | None) -> bytes:
    """A lone line of numbers, perhaps in brackets, with one number a line. Other text is unchanged."""
    line = text.strip()
    if b"\n" in line:
        return text
    line = line.strip(b"[]")
    if b";" in line or b"\t" in line:
        if TWO_NUMBERS.search(line):  # such as MATLAB's [1 2; 3 4]
            return text
        cells = line.replace(b" ", b"").replace(b";", b"\t").split(b"\t")
    elif decimal == ",":
        cells = line.split(b" ")
    else:
        cells = line.split(b",") if b", " in line or b" " not in line else line.split()
    if len(cells) < 3 or not PLAIN_NUMBER.match(cells[0].strip().decode()):
        return text
    return b"\n".join(cell.strip() or b'""' for cell in cells) + b"\n"


def _read_npy(name: str, file: io.BufferedReader) -> np.ndarray:
    try:
        return read_array(file, os.fstat(file.fileno()).st_size)
    except ValueError as error:
        raise ValueError(f"cannot read {name}: {error}") from error


def _read_wav(name: str, file: io.BufferedReader) -> np.ndarray:
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Chunk .* not understood")  # tags, such as the title
            samples = wavfile.read(file)[1]
    except Exception as error:  # a damaged header trips the library in many ways
        raise ValueError(
            f"cannot read {name} as WAV ({error}); export it again as PCM or float WAV"
        ) from error
    return samples.astype(np.int16) - 128 if samples.dtype == np.uint8 else samples  # 8-bit silence is 128


def _from_array(name: str, array: np.ndarray, row_is_series: bool) -> Table:
    if array.ndim > 2:
        array = array.squeeze()
    if array.ndim == 1 or (row_is_series and array.ndim == 2 and len(array) == 1):
        array = array.reshape(array.size, 1)
    fields = array.dtype.names
    if array.ndim != 2 or not array.size or array.shape[1] > (1 if fields else MAX_COLUMNS):
        raise ValueError(
            f"{name} holds an array of shape {array.shape}; save one with a row for each sample, "
            f"and from 1 to {MAX_COLUMNS:,} columns"
        )
    if fields:
        return Table(
            name, [_column(name, i + 1, field, array[field][:, 0]) for i, field in enumerate(fields)]
        )
    if array.dtype.kind in "USM":
        return Table(name, [_column(name, i + 1, "", values) for i, values in enumerate(array.T)])
    matrix = as_numbers(array, name)
    table = Table(
        name, [Column(i + 1, "", Kind.NUMBER, f"{first:g}") for i, first in enumerate(matrix[0].tolist())]
    )
    table.set_matrix(matrix, table.columns)
    return table


def _from_pandas(frame: Any) -> Table:
    name = f"the {type(frame).__name__}"
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if frame.empty:
        raise ValueError(f"{name} is empty")
    columns = [
        _column(name, i + 1, str(key), _unwrapped(values)) for i, (key, values) in enumerate(frame.items())
    ]
    table = Table(name, columns)
    if type(frame.index).__name__ != "RangeIndex":
        index = frame.index.to_flat_index().to_series()
        table.index = _column(name, 0, str(frame.index.name or "index"), _unwrapped(index))
    table.integer_names = True
    return table


def _unwrapped(series: Any) -> np.ndarray:
    if series.dtype.kind in "Mm" or (isinstance(series.dtype, np.dtype) and series.dtype.kind != "O"):
        values = np.asarray(series.values)  # a time zone's dates come in UTC
        return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values
    if series.dtype.kind in "iuf":  # pandas' own types, with NA
        return series.to_numpy(np.float64, na_value=np.nan)
    objects = series.astype(object).where(series.notna(), None).to_numpy()
    if all(isinstance(item, int | float | None) for item in objects):
        return objects.astype(np.float64)
    return np.array(
        [b"" if item is None else str(item).strip().encode()[: MAX_TEXT_BYTES + 1] for item in objects]
    )


def _column(source: str, position: int, name: str, values: np.ndarray) -> Column:
    if values.ndim != 1:
        raise ValueError(f"in {source}, {name!r} has several values in each row; give each its own column")
    if values.dtype.kind == "M":
        return Column(position, name, Kind.DATE, values=values)
    if values.dtype.kind not in "US":
        return Column(
            position,
            name,
            Kind.NUMBER,
            values=values if values.dtype.kind in "bi" else as_numbers(values, name),
        )
    values = np.char.encode(values) if values.dtype.kind == "U" else values
    sample = [cell.decode(errors="replace") for cell in values[:: len(values) // SAMPLE_ROWS + 1].tolist()]
    kind = column_kind(list(map(cell_kind, sample)))
    column = Column(position, name, Kind.MIXED if kind is Kind.NUMBER else kind, sample[0], values)
    if values.itemsize > MAX_TEXT_BYTES:
        column.problem = (
            f"in {source}, {column} has a text of over {MAX_TEXT_BYTES} bytes; leave the column out"
        )
    return column
