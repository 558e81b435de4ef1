"""Build an overlay with Vivado, at the fastest clock that meets timing, and install it.

Without Vivado on the PATH, this writes a folder that Vivado can build on any computer.
"""

import shlex
import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pynq_kaf.overlays import vivado

from ..board.bitstreams import overlay_name
from ..cache import verilog_file
from .core_options import add_core_options, chosen_core, core_words


def add_arguments(parser: ArgumentParser) -> None:
    add_core_options(parser)
    parser.add_argument("--mhz", type=float, help="the first clock to try (default: the board's goal)")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--output", type=Path, metavar="FOLDER", help="default: named after the overlay")
    action.add_argument("--verilog", type=Path, metavar="FILE", help="only write the core's Verilog")
    action.add_argument("--install", type=Path, metavar="FOLDER", help="only install an overlay built there")


def main(args: Namespace) -> int:
    if args.install:
        return _install(args.install)
    core = chosen_core(args)
    if args.verilog:
        args.verilog.write_bytes(verilog_file(core).read_bytes())
        print(f"Wrote {args.verilog}, whose top module is {core.top_module}.")
        return 0

    folder = args.output or Path(overlay_name(core))
    vivado.write_sources(core, folder, args.mhz)
    print(f"Wrote the Verilog, Tcl and constraints to {folder}.", flush=True)
    if shutil.which(vivado.COMMAND[0]):
        vivado.run_vivado(folder)
        _install(folder)
    else:
        print(
            "Vivado is not on the PATH, so there is no bitstream yet. In that folder, with Vivado 2022.1, run"
        )
        print(f"    {' '.join(vivado.COMMAND)}")
    print("Then copy the folder's .bit and .hwh to a folder of the same name on the board, and there run")
    print(f"    pynq-kaf build --install {shlex.quote(folder.resolve().name)}")
    print(f"    pynq-kaf selftest {shlex.join(core_words(args))}")
    return 0


def _install(folder: Path) -> int:
    for path in vivado.install(folder):
        print(f"Installed {path}.")
    return 0
