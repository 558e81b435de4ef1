"""Build an overlay with Vivado, at the fastest clock that meets timing, and install it.

A shipped core that does not fit is built again smaller. Without Vivado on the PATH, this writes a
folder that Vivado can build on any computer.
"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pynq_kaf.overlays import ip, vivado
from pynq_kaf.overlays.bitstreams import overlay_name

from ..cache import verilog_file
from .core_options import add_core_options, chosen_core, core_words


def add_arguments(parser: ArgumentParser) -> None:
    add_core_options(parser)
    parser.add_argument("--mhz", type=float, help="the first clock to try")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--output", type=Path, metavar="FOLDER", help="default: named after the overlay")
    action.add_argument("--verilog", type=Path, metavar="FILE", help="only write the core's Verilog")
    action.add_argument(
        "--ip", type=Path, metavar="FOLDER", help="only write it as Vivado IP and a FuseSoC core"
    )
    action.add_argument("--install", type=Path, metavar="FOLDER", help="only install an overlay built there")


def main(args: Namespace) -> int:
    if args.install:
        return _install(args.install)
    core = chosen_core(args)
    if args.verilog:
        args.verilog.write_bytes(verilog_file(core).read_bytes())
        print(f"Wrote {args.verilog}, whose top module is {core.top_module}.")
        return 0
    if args.ip:
        ip.write_ip(core, args.ip)
        print(f"Wrote {args.ip}, an IP repository for Vivado and a library for FuseSoC; see its README.md.")
        return 0

    folder = args.output or Path(overlay_name(core))
    vivado.write_sources(core, folder, args.mhz)
    print(f"Wrote the Verilog and Tcl to {folder}.", flush=True)
    if vivado.has_vivado():
        vivado.run_vivado(folder)
        _install(folder)
    else:
        print("Vivado is not on the PATH, so nothing is built yet. In that folder, on Linux or Windows, run")
        print(f"    {' '.join(vivado.COMMAND)}")
    print("Then copy the folder's .bit and .hwh to a folder of the same name on the board, and there run")
    print(f"    pynq-kaf build --install {shlex.quote(folder.resolve().name)}")
    print(f"    pynq-kaf selftest {shlex.join(core_words(args))}")
    return 0


def _install(folder: Path) -> int:
    for path in vivado.install(folder):
        print(f"Installed {path}.")
    return 0
