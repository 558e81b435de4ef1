"""Runs Yosys and nextpnr from their WebAssembly packages."""

import sys
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from ..cache import verilog_file
from ..cores.base import Core
from ..cores.boards import DEFAULT_BOARD
from ..errors import BackendError
from ..programs import run_program


@dataclass(frozen=True)
class VerilogDesign:
    """Any Verilog, such as one block of a core."""

    verilog: str
    top: str = "top"
    board: str = DEFAULT_BOARD


def as_design(source: Core | VerilogDesign) -> VerilogDesign:
    if isinstance(source, VerilogDesign):
        return source
    return VerilogDesign(verilog_file(source).read_text(), source.top_module, source.board)


def tool_version(tool: str) -> str:
    try:
        return ".".join(version(f"yowasp-{tool}").split(".")[:2])
    except PackageNotFoundError:
        raise BackendError(
            f'this needs {tool}; in the pynq_kaf folder, run `pip install ".[synth]"`'
        ) from None


def run_tool(tool: str, folder: Path, *arguments: str) -> None:
    """File names must be relative to `folder`, since the tool has its own idea of /tmp."""
    name = tool.replace("-", "_")
    program = f"import sys, yowasp_{name} as tool; sys.exit(tool.run_{name}(sys.argv[1:]))"
    run_program([sys.executable, "-c", program, *arguments], folder, f"{tool} failed")


def run_yosys(design: VerilogDesign, folder: Path, script: str) -> None:
    (folder / "design.v").write_text(design.verilog)
    run_tool("yosys", folder, "-q", "-p", f"read_verilog design.v; {script}")
