"""Places and routes a core on a Lattice ECP5-85F, as a relative measure of clock rate."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from ..cache import announce, cached, digest
from ..cores.base import Core
from .tools import VerilogDesign, as_design, run_tool, run_yosys, tool_version

NEXTPNR = "nextpnr-ecp5"
OPTIONS = ["--85k", "--package", "CABGA756", "--freq", "150", "--timing-allow-fail", "--quiet"]


@dataclass(frozen=True)
class Routed:
    tool: str
    mhz_by_seed: dict[int, float]
    used: dict[str, tuple[int, int]]  # of each kind of cell, with the number that the part has
    critical_path: list[str]  # of the last seed

    @property
    def mhz(self) -> float:
        return median(self.mhz_by_seed.values())

    def __str__(self) -> str:
        seeds = ", ".join(f"seed {seed}: {mhz:.1f}" for seed, mhz in self.mhz_by_seed.items())
        return "\n".join(
            [
                f"Placed and routed on an ECP5-85F ({self.tool}): {self.mhz:.1f} MHz, the median of {seeds}",
                "Cells: "
                + ", ".join(f"{used:,} of {has:,} {kind}" for kind, (used, has) in self.used.items()),
                "Critical path of the last seed:",
                *(f"  {step}" for step in self.critical_path),
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "mhz": self.mhz}


def route(source: Core | VerilogDesign, seeds: Iterable[int] = (1, 2, 3)) -> Routed:
    """Place and route once for each seed, with hard multipliers and block RAM. Each result is cached."""
    design, tool = as_design(source), f"nextpnr {tool_version(NEXTPNR)}"
    script = f"synth_ecp5 -top {design.top} -json netlist.json"
    key = digest([design.verilog, script, tool_version("yosys"), tool, *OPTIONS])

    def place(seed: int, target: Path) -> None:
        announce(f"placing and routing {design.top} with {tool} and seed {seed}, which can take minutes")
        shutil.copyfile(cached(f"ecp5-{key}.json", map_cells), target.with_name("netlist.json"))
        files = ["--json", "netlist.json", "--report", target.name]
        run_tool(NEXTPNR, target.parent, *OPTIONS, *files, "--seed", str(seed))

    def map_cells(target: Path) -> None:
        run_yosys(design, target.parent, script)
        target.with_name("netlist.json").rename(target)

    def report_for(seed: int) -> dict[str, Any]:
        return json.loads(cached(f"ecp5-{key}-{seed}.json", lambda path: place(seed, path)).read_text())

    reports = {int(seed): report_for(int(seed)) for seed in seeds}
    if not reports:
        raise ValueError("there is no seed to route with; give at least one")
    last = list(reports.values())[-1]
    clocked = [path for path in last["critical_paths"] if "<async>" not in (path["from"], path["to"])]
    return Routed(
        tool,
        {
            seed: min(clock["achieved"] for clock in report["fmax"].values())
            for seed, report in reports.items()
        },
        {kind: (n["used"], n["available"]) for kind, n in last["utilization"].items() if n["used"]},
        [line for path in clocked for line in _describe(path["path"])],
    )


def _describe(steps: list[dict[str, Any]]) -> Iterator[str]:
    """A line for each net between slices, named without the cells that Yosys strings on to a name."""
    nanoseconds = 0.0
    for step in steps:
        nanoseconds += step["delay"]
        if step is steps[-1] or ("net" in step and step["delay"]):
            name = re.split(r"_(?:TRELLIS|LUT4|CCU2C|PFUMX|L6MUX21)", step.get("net", step["to"]["cell"]))[0]
            yield f"{nanoseconds:5.2f} ns {step['type']:<8}{step['delay']:5.2f} near {name}"
