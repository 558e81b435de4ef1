"""Writes the folder from which Vivado builds an overlay, runs Vivado there, and installs the result."""

import math
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from pynq_kaf.board import bitstreams
from pynq_kaf.cache import verilog_file
from pynq_kaf.checks import number
from pynq_kaf.cores.base import Core
from pynq_kaf.errors import BackendError

from .design import block_design

COMMAND = ["vivado", "-mode", "batch", "-source", "build.tcl"]
SLOWEST_MHZ = 25

CONSTRAINTS = """\
# The design has no pins, and the processing system constrains its one clock.
# This puts the core's fingerprint into the bitstream's header.
set_property BITSTREAM.CONFIG.USERID 0x{fingerprint:08X} [current_design]
"""


def _config(settings: Mapping[str, object]) -> str:
    return "{" + " ".join(f"CONFIG.{key} {{{value}}}" for key, value in settings.items()) + "}"


def _table(rows: Iterable[str]) -> str:
    return "{\n" + "".join(f"    {row}\n" for row in rows) + "}"


def design_tcl(core: Core, mhz: float | None = None) -> str:
    """The variables that build.tcl reads. Its first clock is the fastest that is not above `mhz`."""
    design = block_design(core)
    board, ps = design.board, design.processor
    wanted = board.goal_mhz(core.kind) if mhz is None else number("mhz", mhz, SLOWEST_MHZ, 334)
    clocks = []
    for divisor in range(math.ceil(board.pll_mhz / wanted / 1.001), board.pll_mhz // SLOWEST_MHZ + 1):
        rate = math.ceil(board.pll_mhz / divisor * 1000) / 1000  # up, since Vivado goes down from a request
        settings = {key: value.format(mhz=rate, divisor=divisor) for key, value in ps.clock_config.items()}
        clocks.append(f"{rate} {_config(settings)}")
    variables = {
        "overlay": bitstreams.overlay_name(core),
        "top": core.top_module,
        "part": board.part,
        "pll_mhz": board.pll_mhz,
        "timed_mhz_key": f"CONFIG.{ps.timed_mhz_key}",
        "pairing_note": "{" + bitstreams.PAIRING_NOTE.format("%s") + "}",
        "pairing_bytes": bitstreams.PAIRING_BYTES,
        "cells": _table(f"{name} {cell.vlnv} {_config(cell.config)}" for name, cell in design.cells.items()),
        "buses": _table(" ".join(bus) for bus in design.buses),
        "nets": _table(f"{driver} {{{' '.join(loads)}}}" for driver, *loads in design.nets),
        "mappings": _table(f"{m.space} {m.segment} {m.offset:#010x} {m.size:#010x}" for m in design.mappings),
        "clocks": _table(clocks),
    }
    return "".join(f"set {name} {value}\n" for name, value in variables.items())


def write_sources(core: Core, folder: Path, mhz: float | None = None) -> None:
    """Everything that Vivado needs. The folder can then be built on a computer without pynq_kaf."""
    design, verilog = design_tcl(core, mhz), verilog_file(core)
    if folder.is_dir() and any(folder.iterdir()) and not (folder / f"{core.top_module}.v").exists():
        raise ValueError(f"{folder} holds other files, which a build could overwrite; choose an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(verilog, folder / f"{core.top_module}.v")
    shutil.copyfile(Path(__file__).with_name("build.tcl"), folder / "build.tcl")
    (folder / "design.tcl").write_text(design)
    (folder / "constraints.xdc").write_text(CONSTRAINTS.format(fingerprint=core.fingerprint))


def run_vivado(folder: Path) -> None:
    if subprocess.run(COMMAND, cwd=folder, stdin=subprocess.DEVNULL).returncode:
        raise BackendError(f"Vivado made no overlay, so nothing was installed; see {folder / 'vivado.log'}")


def install(folder: Path) -> list[Path]:
    """Copy each overlay that build.tcl made in this folder to where the driver looks."""
    way_out = f"run `{' '.join(COMMAND)}` in that folder, and see that it meets timing"
    built = sorted(folder.glob("kaf_*.bit"))
    if not built:
        raise ValueError(f"{folder} has no built overlay; {way_out}")
    for bitstream in built:
        if not bitstreams.check_pair(bitstream, way_out):
            raise ValueError(f"{bitstream} was not made by build.tcl, so it may miss timing; {way_out}")
    with tempfile.TemporaryDirectory(dir=bitstreams.FOLDER) as staging:
        files = [path.with_suffix(suffix) for path in built for suffix in (".hwh", ".bit")]
        for copy in [Path(shutil.copy(path, staging)) for path in files]:
            copy.replace(bitstreams.FOLDER / copy.name)
    return [bitstreams.FOLDER / path.name for path in built]
