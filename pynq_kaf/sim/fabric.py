"""The compiled fabric of host_c/sim, seen from Python. Each call releases the GIL."""

import weakref
from ctypes import CDLL, c_bool, c_double, c_int, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np

# In the order of `dma_fault` in host_c/sim/dma.h.
DMA_FAULTS = (
    *(None, "send stall", "receive stall", "send error", "receive error"),
    *("early tlast", "late tlast", "missing tlast", "stuck reset"),
)
_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # the result, then each argument after the first
    "new": (c_void_p, c_uint32, c_uint32, c_uint32),
    "free": (None,),
    "cycles": (c_uint64,),
    "set_stalls": (None, c_double, c_double, c_uint64),
    "set_fault": (None, c_int),
    "fault_struck": (c_bool,),
    "read_dma": (c_int64, c_uint32),
    "write_dma": (c_int64, c_uint32, c_uint32),
    "read_core": (c_int64, c_uint32),
    "write_core": (c_int64, c_uint32, c_uint32),
}


@cache
def _load(path: str) -> dict[str, Any]:
    library = CDLL(path)
    functions = {name: library[f"fabric_{name}"] for name in _FUNCTIONS}
    for name, (result, *arguments) in _FUNCTIONS.items():
        functions[name].restype, functions[name].argtypes = result, [c_void_p, *arguments]
    return functions


class Fabric:
    """A core and its DMA, just after power-on. The DMA reaches `memory`, which starts at address `base`."""

    def __init__(self, library: str, memory: np.ndarray, base: int, length_bits: int) -> None:
        self._functions, self._memory = _load(library), memory
        self._handle = self._functions["new"](memory.ctypes.data, base, memory.nbytes, length_bits)
        if not self._handle:
            raise MemoryError("no memory for the simulated fabric")
        weakref.finalize(self, self._functions["free"], self._handle).atexit = False

    def call(self, function: str, *arguments: float) -> int:
        return self._functions[function](self._handle, *arguments)
