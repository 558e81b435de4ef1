"""The four back ends, and what "auto" means on this machine."""

import warnings

from .cores.base import Core
from .cores.boards import detect, resolve_core

BACKENDS = ("cpu", "emulator", "sim", "fpga")


def choose(backend: str, cls: type[Core], core: str | Core | None) -> str:
    """The back end to use for a core of this class. A named one is never replaced by another."""
    if backend in BACKENDS:
        return backend
    if backend != "auto":
        raise ValueError(f"backend is {backend!r}; use 'auto', {', '.join(map(repr, BACKENDS))}")
    return _automatic(resolve_core(core, cls)) if detect() else "cpu"


def _automatic(core: Core) -> str:
    from .board.bitstreams import has_bitstream, how_to_build

    if has_bitstream(core):
        return "fpga"
    warnings.warn(
        f"this {detect()} has no bitstream for the {core.kind} core, so the work runs on its CPU; "
        + how_to_build(core),
        stacklevel=2,
    )
    return "cpu"
