"""Where built overlays are kept, and whether a .bit and a .hwh belong together."""

import os
import re
from pathlib import Path

from pynq_kaf.cores.base import Core
from pynq_kaf.errors import BackendError

FOLDER = Path(__file__).parent

# A build ends the .hwh with its report, and with the start of its .bit in hexadecimal, which holds its date.
REPORT_NOTE = "<!-- build report\n{}\n-->"
PAIRING_NOTE = "<!-- bitstream starts {} -->"
PAIRING_BYTES = 160


def overlay_name(core: Core) -> str:
    return f"{core.top_module}-{core.board}-{core.fingerprint:08x}"


def bitstream_path(core: Core) -> Path:
    return FOLDER / f"{overlay_name(core)}.bit"


def any_installed() -> bool:
    return any(name.endswith(".bit") for name in os.listdir(FOLDER))


def has_bitstream(core: Core) -> bool:
    """Whether an overlay has been installed for exactly this core."""
    return bitstream_path(core).is_file()


def how_to_build(core: Core) -> str:
    return (
        f"run `pynq-kaf build --board {core.board} --core {core.kind}` on a computer that has Vivado "
        "(with a --set for each size that you changed), then `pynq-kaf build --install FOLDER` here"
    )


def check_pair(bitstream: Path, way_out: str) -> bool:
    """Refuse a missing file, or two from different builds. Gives whether the .hwh has a build's note."""
    hwh = bitstream.with_suffix(".hwh")
    for path in (bitstream, hwh):
        if not path.is_file():
            raise BackendError(f"{path} is missing; {way_out}")
    if note := re.search(PAIRING_NOTE.format("([0-9a-f]+)").encode(), hwh.read_bytes()):
        with bitstream.open("rb") as file:
            if file.read(PAIRING_BYTES).hex().encode() != note[1]:
                raise BackendError(f"{hwh} is from another build than {bitstream.name}; {way_out}")
    return bool(note)


def build_report(bitstream: Path) -> str:
    """The Vivado version, area and clock that the build recorded, or nothing."""
    note = re.search(REPORT_NOTE.format("(.*?)"), bitstream.with_suffix(".hwh").read_text(), re.DOTALL)
    return note[1] if note else ""
