"""Loads an overlay, having checked its files, under a clock that it is known to meet."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pynq_kaf.overlays.bitstreams import build_report, check_pair, how_to_build
from pynq_kaf.overlays.design import block_design

from ..checks import number
from ..cores.base import Core
from ..cores.boards import CLOCK_TOLERANCE
from ..errors import BackendError, HardwareError
from .host import Host, pynq_globals

MAX_DIVISOR = 63
CLOCK_CAP = "PYNQ_KAF_MAX_MHZ"


@dataclass(frozen=True)
class Loaded:
    """A core in the fabric. The blocks are entries of the overlay's `ip_dict`."""

    host: Host
    overlay: Any
    core_block: dict[str, Any]
    dma_block: dict[str, Any]
    clock_mhz: float
    download: object  # the host's `last_download()` just afterwards
    build_report: str = ""

    def registers(self, block: dict[str, Any]) -> Any:
        """Not `overlay.NAME.mmio`: before pynqmetadata 0.1.2, a Verilog module is an empty hierarchy."""
        import pynq

        return pynq.MMIO(block["phys_addr"], block["addr_range"], device=self.host.device)

    def is_current(self) -> bool:
        """Once this is False, touching the overlay's addresses could freeze the board."""
        return self.overlay.is_loaded() and self.host.last_download() == self.download

    def require_current(self) -> None:
        if not self.is_current():
            raise HardwareError("another overlay was loaded during the call; try again, which reloads ours")


def load(host: Host, core: Core) -> Loaded:
    import pynq

    cap_mhz = _clock_cap()
    with pynq_globals, host.loading(core) as bitstream:
        check_pair(bitstream, how_to_build(core))
        try:
            overlay = pynq.Overlay(str(bitstream), download=False, device=host.device)
        except Exception as error:  # pynq's parsers raise many kinds
            raise BackendError(f"pynq cannot read {bitstream} ({error!r}); {how_to_build(core)}") from error
        blocks = overlay.ip_dict
        clock_mhz = _set_clock(min(_check_handoff(blocks, core, bitstream), cap_mhz))
        # Left to itself, pynq 3 applies the file's divisors to whatever PLL the board has, and pynq 4 takes
        # the nearest clock. Either can be too fast.
        overlay.clock_dict = {}
        overlay.download()
        report = build_report(bitstream)
    return Loaded(host, overlay, blocks["core"], blocks["dma"], clock_mhz, host.last_download(), report)


def _clock_cap() -> float:
    if not (text := os.environ.get(CLOCK_CAP)):
        return math.inf
    return number(CLOCK_CAP, float(text) if text.replace(".", "", 1).isdecimal() else text, above=1)


def _check_handoff(blocks: dict[str, Any], core: Core, bitstream: Path) -> float:
    """Refuse a .hwh of another design, since a wrong address can freeze the board. Gives the timed MHz."""
    design = block_design(core)
    ps = design.processor

    def expect(what: str, found: object, wanted: object) -> None:
        if found != wanted:
            raise BackendError(
                f"{bitstream.with_suffix('.hwh')} does not describe this overlay: {what} is {found}, "
                f"not {wanted}; {how_to_build(core)}"
            )

    for name, address in ps.addresses.items():
        expect(f"its block {name!r}", blocks.get(name, {}).get("type"), design.cells[name].vlnv)
        expect(f"the address of {name!r}", hex(blocks[name]["phys_addr"]), hex(address))
    settings = blocks.get("ps", {}).get("parameters", {})
    port_bits = design.cells["ps"].config[ps.port_bits_key]
    expect("the memory port's width", settings.get(ps.port_bits_key), str(port_bits))
    return float(settings[ps.mhz_key.format(0)])


def _set_clock(limit_mhz: float) -> float:
    """Set the fastest clock that is not above the limit, from the PLL as it really runs."""
    from pynq import Clocks

    Clocks.set_pl_clk(0, MAX_DIVISOR, 1)
    least = math.ceil(Clocks.fclk0_mhz * MAX_DIVISOR / (limit_mhz * CLOCK_TOLERANCE))
    second = math.ceil(least / MAX_DIVISOR)
    Clocks.set_pl_clk(0, math.ceil(least / second), second)
    if (clock_mhz := Clocks.fclk0_mhz) > limit_mhz * CLOCK_TOLERANCE:
        raise BackendError(
            f"the fabric's clock reads {clock_mhz:.1f} MHz, above the {limit_mhz:.1f} MHz that was set; "
            "restart the board"
        )
    return clock_mhz
