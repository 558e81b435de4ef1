"""Counts what a core takes of its part. Yosys packs only the 7-series DSP, so that family serves all."""

import json
import re
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..cache import announce, cached, digest
from ..cores.base import Core
from ..cores.boards import find_board
from . import depth
from .depth import LogicPath
from .tools import VerilogDesign, as_design, run_yosys, tool_version

SYNTH = "synth_xilinx -family xc7 -flatten -abc9 -noiopad -noclkbuf"

# The share of each resource that a core may take. The rest is for the DMA, the interconnect and routing.
BUDGET = {"dsps": 1.0, "luts": 0.8, "flip_flops": 1.0, "block_rams": 0.9}
TITLES = {"dsps": "DSP", "luts": "LUT", "flip_flops": "Flip-flop", "block_rams": "Block RAM (36 kbit)"}

# What one cell of each kind takes, from AMD's UG474 and UG473.
COSTS: dict[str, dict[str, float]] = {
    "dsps": {"DSP48E1": 1},
    "luts": {
        **dict.fromkeys(["INV", "LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6"], 1),
        **dict.fromkeys(["SRL16E", "SRLC16E", "SRLC32E", "RAM32X1S", "RAM64X1S"], 1),
        **dict.fromkeys(["RAM32X1D", "RAM64X1D", "RAM128X1S"], 2),
        **dict.fromkeys(["RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"], 4),
    },
    "flip_flops": dict.fromkeys(["FDRE", "FDSE", "FDCE", "FDPE"], 1),
    "block_rams": {"RAMB18E1": 0.5, "RAMB36E1": 1},
}
FREE_CELLS = {"CARRY4", "MUXF7", "MUXF8"}

_MEMORY = re.compile(r"(?m)^((?:  \(\*.*\n)*)(  reg \[\d+:0\] \S+ +)\[(\d+):0\];")


def _as_vivado_sizes(memory: re.Match[str]) -> str:
    """Vivado extends a block RAM's depth to a power of two (AMD's AR 61995 and UG906), and Yosys does not."""
    attributes, declaration, last = memory.groups()
    if re.search('_style = "(distributed|logic)"', attributes):
        return memory[0]
    return f"{attributes}{declaration}[{2 ** int(last).bit_length() - 1}:0];"


def _usage(cells: dict[str, int]) -> dict[str, float]:
    return {
        name: sum(cost * cells.get(kind, 0) for kind, cost in costs.items()) for name, costs in COSTS.items()
    }


@dataclass(frozen=True)
class Synthesis:
    board: str
    tool: str
    cells: dict[str, int]
    paths: list[LogicPath]  # the deepest first
    modules: dict[str, dict[str, int]]  # with `quick`, the cells of one copy of each shared block

    @property
    def used(self) -> dict[str, float]:
        """DSPs, LUTs (with shift registers and LUT RAM), flip-flops and block RAMs, keyed as `BUDGET` is."""
        return _usage(self.cells)

    @property
    def shares(self) -> dict[str, float]:
        chip = find_board(self.board).chip
        return {name: used / getattr(chip, name) for name, used in self.used.items()}

    @property
    def fits(self) -> bool:
        return all(share <= BUDGET[name] for name, share in self.shares.items())

    def __str__(self) -> str:
        board = find_board(self.board)
        lines = [f"From open synthesis ({self.tool}, xc7 cells), against the {board.title}'s {board.part}:"]
        for name, share in self.shares.items():
            verdict = "" if share <= BUDGET[name] else f"  over the limit of {BUDGET[name]:.0%}"
            used = f"{self.used[name]:,.1f}".removesuffix(".0")
            there = getattr(board.chip, name)
            lines.append(f"  {TITLES[name]:<20}{used:>8} of {there:>7,} {share:7.1%}{verdict}")
        lines.append("Cells: " + ", ".join(f"{count:,} {kind}" for kind, count in sorted(self.cells.items())))
        for module, cells in self.modules.items():
            used = ", ".join(f"{count:g} {TITLES[name]}" for name, count in _usage(cells).items() if count)
            lines.append(f"  {module}, without the blocks in it: {used or 'nothing'}")
        return "\n".join([*lines, "Deepest logic between registers:", *(f"  {path}" for path in self.paths)])

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "used": self.used, "shares": self.shares, "fits": self.fits}


def synthesise(source: Core | VerilogDesign, quick: bool = False) -> Synthesis:
    """Synthesise a core for its part. The result is cached.

    `quick` synthesises each shared block once instead of once for each copy. Nothing is then optimised
    across their boundaries, so the counts are somewhat high.
    """
    design, tool = as_design(source), f"Yosys {tool_version('yosys')}"
    design = replace(design, verilog=_MEMORY.sub(_as_vivado_sizes, design.verilog))
    # A shared block's module is named after the top one. A dot marks any module's own parts.
    keep = f"setattr -mod -set keep_hierarchy 1 {design.top}_* *.* %d; " if quick else ""
    script = (
        f"{keep}{SYNTH} -top {design.top}; tee -q -o modules.json stat -json; "
        "setattr -mod -unset keep_hierarchy; flatten; delete t:$scopeinfo; write_json netlist.json"
    )

    def make(target: Path) -> None:
        announce(f"synthesising {design.top} with {tool}, which can take minutes")
        run_yosys(design, target.parent, script)
        module = json.loads(target.with_name("netlist.json").read_text())["modules"][design.top]
        cells = Counter(cell["type"] for cell in module["cells"].values())
        if unknown := set(cells).difference(FREE_CELLS, *COSTS.values()):
            raise ValueError(f"the design has cells whose area is not known: {', '.join(sorted(unknown))}")
        blocks = json.loads(target.with_name("modules.json").read_text())["modules"] if quick else {}
        modules = {name.lstrip("\\"): block["num_cells_by_type"] for name, block in blocks.items()}
        target.write_text(
            json.dumps([cells, [asdict(path) for path in depth.deepest_paths(module)], modules])
        )

    key = digest([design.verilog, script, tool, Path(depth.__file__)])
    cells, paths, modules = json.loads(cached(f"synthesis-{key}.json", make).read_text())
    return Synthesis(design.board, tool, cells, [LogicPath(**path) for path in paths], modules)
