"""NumPy's array format, from a source that is not trusted."""

import math
import tokenize
from typing import IO

import numpy as np
from numpy.lib import format as npy_format


def read_header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type, checked against the stream's `size`."""
    try:
        is_first = npy_format.read_magic(file)[0] == 1
        read = npy_format.read_array_header_1_0 if is_first else npy_format.read_array_header_2_0
        shape, fortran, dtype = read(file)
    except (ValueError, TypeError, IndexError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise ValueError("the array's header is damaged") from error
    if dtype.hasobject:
        raise ValueError("the array holds pickled Python objects, which could run code; save plain numbers")
    needed, present = math.prod(shape) * max(dtype.itemsize, 1), size - file.tell()
    if not 0 <= needed <= present:
        raise ValueError(f"an array of shape {shape} needs {needed:,} bytes, but only {present:,} are there")
    return shape, fortran, dtype


def read_array(file: IO[bytes], size: int) -> np.ndarray:
    read_header(file, size)
    file.seek(0)
    return npy_format.read_array(file, allow_pickle=False)
