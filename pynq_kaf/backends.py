"""The four back ends, and what "auto" means on this machine."""

import warnings

from pynq_kaf.overlays.bitstreams import has_bitstream, how_to_build

from .cores.base import Core
from .cores.boards import detect, resolve_core, title_here, unknown_board

BACKENDS = ("cpu", "emulator", "sim", "fpga")


def choose(backend: str, cls: type[Core], core: str | Core | None) -> str:
    """The back end to use for a core of this class. A named one is never replaced by another."""
    if backend in BACKENDS:
        return backend
    if backend != "auto":
        raise ValueError(f"backend is {backend!r}; use 'auto', {', '.join(map(repr, BACKENDS))}")
    title = title_here()
    return "cpu" if title is None else _automatic(title, resolve_core(core, cls))


def _automatic(title: str, core: Core) -> str:
    from .board.connection import attached

    if attached:
        if core.fingerprint in attached:
            return "fpga"
        reason = f"this {core.kind} core is not one that was attached; pass as core= what attach() returned"
    elif detect() is None:
        reason = unknown_board(title)
    elif has_bitstream(core):
        return "fpga"
    else:
        reason = f"this {title} has no bitstream for the {core.kind} core; {how_to_build(core)}"
    warnings.warn(f"the work runs on the CPU, since {reason}", stacklevel=2)
    return "cpu"
