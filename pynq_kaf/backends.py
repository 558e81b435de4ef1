"""The four back ends, and what "auto" means on this machine."""

import warnings
from functools import cache

BACKENDS = ("cpu", "emulator", "sim", "fpga")


def choose(backend: str, kind: str) -> str:
    """The back end to use for the core of this kind. A named one is never replaced by another."""
    if backend in BACKENDS:
        return backend
    if backend != "auto":
        raise ValueError(f"backend is {backend!r}; use 'auto', {', '.join(map(repr, BACKENDS))}")
    return _automatic(kind) if _board() else "cpu"


@cache
def _board() -> str | None:
    from .board import detect

    return detect()


def _automatic(kind: str) -> str:
    from .board import has_bitstream
    from .cores.boards import resolve_core
    from .cores.filter import FilterCore
    from .cores.svm import SvmCore

    if has_bitstream(resolve_core(None, FilterCore if kind == "filter" else SvmCore)):
        return "fpga"
    warnings.warn(
        f"this {_board()} has no {kind} bitstream, so the work runs on its CPU; make one with "
        f"`pynq-kaf build --board {_board()} --core {kind}` on a computer that has Vivado",
        stacklevel=2,
    )
    return "cpu"
