"""Loads an overlay, having checked its files, and sets a clock that it is known to meet."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pynq_kaf.overlays.design import block_design

from ..cores.base import Core
from ..errors import BackendError, HardwareError
from .bitstreams import check_pair, how_to_build
from .host import Host, pynq_globals

CLOCK_TOLERANCE = 1.001  # Vivado and pynq round the same frequency differently
MAX_DIVISOR = 63


@dataclass(frozen=True)
class Loaded:
    host: Host
    overlay: Any
    clock_mhz: float
    vivado: str
    download: object  # the host's `last_download()` just afterwards

    def is_current(self) -> bool:
        """Once this is False, touching the overlay's addresses could freeze the board."""
        return self.overlay.is_loaded() and self.host.last_download() == self.download

    def require_current(self) -> None:
        if not self.is_current():
            raise HardwareError("another overlay was loaded during the call; try again, which reloads ours")


def load(host: Host, core: Core) -> Loaded:
    import pynq

    with pynq_globals, host.loading(core) as bitstream:
        check_pair(bitstream, how_to_build(core))
        try:
            overlay = pynq.Overlay(str(bitstream), download=False, device=host.device)
        except Exception as error:  # pynq's parsers raise many kinds
            raise BackendError(f"pynq cannot read {bitstream} ({error!r}); {how_to_build(core)}") from error
        timed_mhz = _check_handoff(overlay.ip_dict, core, bitstream)
        overlay.download()
        clock_mhz = _set_clock(overlay.clock_dict[0], timed_mhz)
        vivado = bitstream.with_suffix(".hwh").read_text().partition('VIVADOVERSION="')[2].partition('"')[0]
    return Loaded(host, overlay, clock_mhz, vivado, host.last_download())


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
    expect("the memory port's width", settings.get(ps.port_bits_key), str(design.board.port_bits))
    return float(settings[ps.timed_mhz_key])


def _set_clock(divisors: dict[str, int], timed_mhz: float) -> float:
    """pynq copies only the divisors from the .hwh, and the board's PLL may differ from Vivado's."""
    from pynq import Clocks

    source_mhz = Clocks.fclk0_mhz * divisors["divisor0"] * divisors["divisor1"]
    least = math.ceil(source_mhz / (timed_mhz * CLOCK_TOLERANCE))
    second = math.ceil(least / MAX_DIVISOR)
    Clocks.set_pl_clk(0, math.ceil(least / second), second)
    if (clock_mhz := Clocks.fclk0_mhz) > timed_mhz * CLOCK_TOLERANCE:
        raise BackendError(
            f"the fabric's clock reads {clock_mhz:.1f} MHz, above the {timed_mhz:.1f} MHz that the overlay "
            "was timed at; restart the board"
        )
    return clock_mhz
