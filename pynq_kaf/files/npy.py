"""NumPy's array format, from a source that is not trusted."""

import math
import tokenize
from typing import IO

import numpy as np
from numpy.lib import format as npy_format


def read_array(file: IO[bytes], size: int) -> np.ndarray:
    """The array in a .npy stream of `size` bytes. Its header is checked before any memory is set aside."""
    try:
        version = npy_format.read_magic(file)
        read_header = (
            npy_format.read_array_header_1_0 if version[0] == 1 else npy_format.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
    except (ValueError, TypeError, IndexError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise ValueError("the array's header is damaged") from error
    if dtype.hasobject:
        raise ValueError("the array holds pickled Python objects, which could run code; save plain numbers")
    needed, present = math.prod(shape) * max(dtype.itemsize, 1), size - file.tell()
    if not 0 <= needed <= present:
        raise ValueError(f"an array of shape {shape} needs {needed:,} bytes, but only {present:,} are there")
    file.seek(0)
    return npy_format.read_array(file, allow_pickle=False)
