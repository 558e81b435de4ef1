"""Finds the deepest logic between registers in a 7-series netlist.

Paths are ranked by a rule of thumb, in nanoseconds: typical cell delays of speed grade -1, and a fixed
delay for each net between slices. Placement and fan-out are unknown, so it is no timing analysis.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

NET = 0.6
LUT, WIDE_MUX, CARRY_ENTRY, CARRY_CHAIN = NET + 0.12, 0.25, 0.55, 0.115
PRE_ADDER, MULTIPLIER, DSP_ADDER = 1.6, 2.3, 1.6
FLIP_FLOP, LUT_MEMORY, BLOCK_RAM, BLOCK_RAM_REGISTER = 0.5, 1.3, 2.45, 0.9  # from the clock to the output

# Each output of a LUT RAM or a shift register, and the address that it follows without a clock.
READ_ADDRESSES = {"DOA": "ADDRA", "DOB": "ADDRB", "DOC": "ADDRC", "DOD": "ADDRD", "DPO": "DPRA"}
READ_ADDRESSES |= dict.fromkeys(["SPO", "O", "Q"], "A")


@dataclass(frozen=True)
class LogicPath:
    nanoseconds: float
    cells: dict[str, int]  # how many of each kind lie between the two registers
    start: str
    end: str

    def __str__(self) -> str:
        cells = ", ".join(f"{count} {kind}" for kind, count in self.cells.items()) or "no logic"
        return f"{cells} (roughly {self.nanoseconds:.1f} ns), from {self.start} to {self.end}"


class _Graph:
    """A node is a net's number, or a cell's name with a point inside it."""

    def __init__(self) -> None:
        self.arcs: dict[Hashable, list[tuple[Hashable, float, str]]] = defaultdict(list)
        self.starts: dict[Hashable, tuple[float, str]] = {}
        self.ends: dict[Hashable, str] = {}

    def join(
        self, sources: Iterable[Hashable], targets: Iterable[Hashable], delay: float, kind: str = ""
    ) -> None:
        arcs = [(source, delay, kind) for source in sources if not isinstance(source, str)]  # not constants
        for target in targets:
            self.arcs[target] += arcs

    def register(
        self, name: str, inputs: list[Any], outputs: list[Any], delay: float, wire: float = 0.0
    ) -> None:
        end = name, "end", len(self.ends)
        self.join(inputs, [end], wire)
        self.ends[end] = name
        self.starts.update(dict.fromkeys(outputs, (delay, name)))


def _add_dsp(graph: _Graph, key: str, name: str, cell: dict[str, Any]) -> None:
    pins, options = cell["connections"], cell["parameters"]

    def stage(label: str, sources: list[Any], delay: float, kind: str = "") -> list[Any]:
        before, after = (key, label), (key, label, "registered")
        graph.join(sources, [before], delay, kind)
        if "1" not in options.get(f"{label}REG", "1"):
            return [before]
        graph.register(f"{name} ({label} register)", [before], [after], FLIP_FLOP)
        return [after]

    a, b, c, d = (stage(port, pins.get(port, []) + pins.get(f"{port}CIN", []), NET) for port in "ABCD")
    if options.get("USE_DPORT", "").strip() == "TRUE":
        a = stage("AD", a + d, PRE_ADDER, "DSP pre-adder")
    product = a + b
    if options.get("USE_MULT", "").strip() != "NONE":
        product = stage("M", product, MULTIPLIER, "DSP multiplier")
    total = stage("P", product + c + pins.get("PCIN", []), DSP_ADDER, "DSP adder")
    graph.join(total, pins.get("P", []) + pins.get("PCOUT", []), 0.0)
    graph.join(a, pins.get("ACOUT", []), 0.0)
    graph.join(b, pins.get("BCOUT", []), 0.0)
    controls = [
        bit for port, bits in pins.items() if port.startswith(("CE", "RST", "OPMODE")) for bit in bits
    ]
    graph.register(f"{name} (control)", controls, [], 0.0, NET)


def _add_cell(graph: _Graph, key: str, cell: dict[str, Any], names: dict[int, str]) -> None:
    kind, pins, directions = cell["type"], cell["connections"], cell["port_directions"]
    inputs, outputs = (
        [bit for port, bits in pins.items() if directions[port] == way and "CLK" not in port for bit in bits]
        for way in ("input", "output")
    )
    name = next((names[bit] for bit in outputs if bit in names), key)
    if kind.startswith(("LUT", "INV")):
        graph.join(inputs, outputs, LUT, "LUT")
    elif kind.startswith("MUXF"):
        graph.join(inputs, outputs, WIDE_MUX, "MUXF")
    elif kind == "CARRY4":
        for bit in range(4):
            here = pins["O"][bit : bit + 1] + pins["CO"][bit : bit + 1]
            graph.join(pins["S"][: bit + 1] + pins["DI"][: bit + 1] + pins["CYINIT"], here, CARRY_ENTRY, kind)
        graph.join(pins["CI"], outputs, CARRY_CHAIN, kind)
    elif kind.startswith("DSP"):
        _add_dsp(graph, key, name, cell)
    elif kind.startswith("RAMB"):
        registered = any("1" in cell["parameters"].get(option, "0") for option in ("DOA_REG", "DOB_REG"))
        graph.register(
            f"{name} (block RAM)", inputs, outputs, BLOCK_RAM_REGISTER if registered else BLOCK_RAM, NET
        )
    elif kind.startswith(("RAM", "SRL")):
        graph.register(name, inputs, outputs, LUT_MEMORY, NET)
        for output, port in READ_ADDRESSES.items():
            address = [bit for pin, bits in pins.items() if pin.rstrip("0123456789") == port for bit in bits]
            graph.join(address, pins.get(output, []), LUT, "LUT")
    else:
        graph.register(name, inputs, outputs, FLIP_FLOP)


def deepest_paths(module: dict[str, Any], count: int = 10) -> list[LogicPath]:
    """The deepest paths of a flat module in Yosys's JSON, one for each kind of register that ends one."""
    public = [(name, net["bits"]) for name, net in module["netnames"].items() if not net["hide_name"]]
    # The best name of a net is the one deepest in the hierarchy that Amaranth did not have to number.
    public.sort(key=lambda net: ("$" not in net[0], net[0].count("."), -len(net[0])))
    names = {bit: name for name, bits in public for bit in bits}
    graph = _Graph()
    for key, cell in module["cells"].items():
        _add_cell(graph, key, cell, names)

    arrivals: dict[Hashable, tuple[float, Hashable, str]] = {}
    sources = {node: [source for source, _, _ in arcs] for node, arcs in graph.arcs.items()}
    for node in TopologicalSorter(sources).static_order():
        options = [(arrivals[at][0] + delay, at, kind) for at, delay, kind in graph.arcs.get(node, ())]
        launch = graph.starts.get(node, (0.0, ""))[0]
        arrivals[node] = max([(launch, None, ""), *options], key=lambda option: option[0])

    paths: dict[str, LogicPath] = {}
    for end in sorted(graph.ends, key=lambda node: -arrivals[node][0]):
        family = "".join(letter for letter in graph.ends[end] if not letter.isdigit())
        if family not in paths and len(paths) < count:
            node, kinds = end, []
            while arrivals[node][1] is not None:
                _, node, kind = arrivals[node]
                kinds.append(kind)
            start = graph.starts.get(node, (0.0, "an input"))[1]
            cells = dict(Counter(filter(None, reversed(kinds))))
            paths[family] = LogicPath(round(arrivals[end][0], 2), cells, start, graph.ends[end])
    return list(paths.values())
