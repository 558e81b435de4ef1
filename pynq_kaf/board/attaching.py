"""Points the driver at a core in an overlay that the user has built and loaded."""

from typing import Any

from ..checks import one_of
from ..cores.base import Core
from ..cores.boards import BOARDS, KINDS, core_class, detect, shipped_sizes
from ..errors import BackendError
from .connection import attached, connect, host_for
from .loading import Loaded


def attach(overlay: Any, name: str, dma: str, core: Core | None = None) -> Core:
    """Make the "fpga" back end use a core in your own loaded `pynq.Overlay`. Gives the `core=` to pass.

    `name` and `dma` are the keys in `overlay.ip_dict` of the core, and of the AXI DMA on its two streams.
    `core` describes it, and is needed only if it is not of a shipped size. From now on this process
    loads no overlay and sets no clock.
    """
    import pynq

    blocks = {key: block for key, block in overlay.ip_dict.items() if "phys_addr" in block}
    core_block, dma_block = blocks[one_of("name", name, blocks)], blocks[one_of("dma", dma, blocks)]
    if not overlay.is_loaded():
        raise BackendError(f"{overlay.bitfile_name} is not in the FPGA; call its download() first")
    host = host_for("fpga")
    with host.turn:
        loaded = Loaded(host, overlay, core_block, dma_block, pynq.Clocks.fclk0_mhz, host.last_download())
        core = _identify(loaded.registers(core_block), name, core)
        _check_dma(dma_block["parameters"], dma, core)
        attached[core.fingerprint], host.link = loaded, None
        with connect("fpga", core):
            return core


def _identify(registers: Any, name: str, given: Core | None) -> Core:
    boards = sorted(BOARDS, key=lambda board: board != detect())
    shipped = (core for board in boards for kind in KINDS for core in shipped_sizes(board, core_class(kind)))
    for core in [given] if given else shipped:
        offsets = core.registers.offsets
        if all(registers.read(offsets[key]) == getattr(core, key) for key in ("identity", "fingerprint")):
            return core
    raise BackendError(
        f"{name!r} is not {given or 'a shipped core of this version of pynq_kaf'}; pass as core= the "
        "description in the first line of its Verilog"
    )


def _check_dma(parameters: dict[str, str], name: str, core: Core) -> None:
    needed = {
        "c_include_mm2s": 1,
        "c_include_s2mm": 1,
        "c_include_sg": 0,
        "c_m_axis_mm2s_tdata_width": core.input_bits,
    }
    for key, value in needed.items():
        if parameters.get(key) != str(value):
            raise BackendError(
                f"{name!r} must be an AXI DMA whose {key} is {value}, not {parameters.get(key)}"
            )
