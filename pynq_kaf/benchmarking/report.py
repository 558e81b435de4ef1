"""The benchmark's figures as a table, as JSON and as a plot."""

import html
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..machine import describe_machine
from ..result import Plotted, json_value
from .measuring import BATCHES, Row, Spread, Times, crossover
from .workloads import Workload

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class BenchReport(Plotted):
    def __init__(self, workloads: list[Workload], rows: list[Row], absent: dict[str, str]) -> None:
        self.workloads, self.rows, self.absent = workloads, rows, absent
        self.machine = describe_machine()

    def rows_of(self, workload: Workload) -> list[Row]:
        return [row for row in self.rows if row.task == workload.name]

    def to_dict(self) -> dict[str, Any]:
        tasks = {
            workload.name: {
                "title": workload.title,
                "unit": workload.unit,
                "rows": [_row_figures(row, workload) for row in self.rows_of(workload)],
                "papers": [paper._asdict() for paper in workload.papers],
                "fpga_overtakes_cpu_at": self._crossover(workload)[0],
            }
            for workload in self.workloads
        }
        return json_value({"machine": self.machine, "tasks": tasks, "absent": self.absent})

    def _crossover(self, workload: Workload) -> tuple[int | None, str]:
        rows = {row.backend: row for row in self.rows_of(workload)}
        if not rows.keys() >= {"fpga", "cpu"}:
            return None, "not measured: it needs 'fpga' and 'cpu' on a board"
        size = crossover(rows["fpga"], rows["cpu"])
        return size, f"from a batch of {size:,}" if size else f"not by {max(rows['fpga'].latency):,}"

    def __repr__(self) -> str:
        lines = [", ".join(f"{name} {value}" for name, value in self.machine.items() if value)]
        for workload in self.workloads:
            rows = self.rows_of(workload)
            lines += ["", workload.title, *_aligned(_throughput(workload, rows)), "", *_aligned(_times(rows))]
            lines.append(f"  The FPGA overtakes the CPU: {self._crossover(workload)[1]}")
            lines += [
                f"  Power on {row.backend}: {row.power}" for row in rows if row.backend in ("cpu", "fpga")
            ]
        lines += ["", "Each figure is a median, with its quartiles, of runs whose answers were checked."]
        lines += [f"Not run: {what}: {why}" for what, why in self.absent.items()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _draw(self, figure: "Figure") -> None:
        from .plots import draw

        draw(self, figure)


def describe(row: Row) -> str:
    clock = f" at {row.clock_mhz:.4g} MHz" if row.clock_mhz else ""
    return f"{row.backend}, {row.label}{clock}"


def _throughput(workload: Workload, rows: list[Row]) -> list[list[str]]:
    table = [["", f"{workload.unit}/s", "GOps/s", "watts", "energy each"]]
    for row in rows:
        rate, watts = row.bulk.rate, row.power.loaded_watts
        operations = f"{rate.median * workload.operations / 1e9:.3g}" if workload.operations else "-"
        energy = [f"{watts:.2f}", _si(watts / rate.median, "J")] if watts else ["not measured", "-"]
        table.append([describe(row), _spread(rate, ""), operations, *energy])
    for paper in workload.papers:
        energy = [f"{paper.watts:.2f}", _si(paper.watts / paper.rate, "J")] if paper.watts else ["-", "-"]
        table.append([paper.name, _si(paper.rate, ""), f"{paper.gops:.3g}" if paper.gops else "-", *energy])
    return table


def _times(rows: list[Row]) -> list[list[str]]:
    table = [["", "batch", "end to end", "DMA", "core", "cycles"]]
    for row in rows:
        calls = [("one fit" if row.task == "svm" else f"{row.bulk.items:,}", row.bulk)]
        calls += [(f"{size:,}", row.latency[size]) for size in BATCHES]
        for number, (batch, times) in enumerate(calls):
            cycles = (
                f"{times.cycles.median:,.0f}" + " simulated" * (row.backend == "sim") if times.cycles else "-"
            )
            spreads = (_spread(spread, "s") for spread in (times.end_to_end, times.dma, times.core))
            table.append([describe(row) * (number == 0), batch, *spreads, cycles])
    return table


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table)]
    return ["  " + "   ".join(map(str.ljust, line, widths)).rstrip() for line in table]


def _spread(spread: Spread | None, unit: str) -> str:
    if spread is None:
        return "-"
    ends = f" ({_si(spread.low, unit)} to {_si(spread.high, unit)})" if spread.low < spread.high else ""
    return _si(spread.median, unit) + ends


def _si(value: float, unit: str) -> str:
    prefixes = [
        (1e9, "G"),
        (1e6, "M"),
        (1e3, "k"),
        (1, ""),
        *([(1e-3, "m"), (1e-6, "u"), (1e-9, "n")] if unit else []),
    ]
    scale, prefix = next((pair for pair in prefixes if value >= 0.9995 * pair[0]), prefixes[-1])
    return f"{value / scale:.3g} {prefix}{unit}".rstrip()


def _row_figures(row: Row, workload: Workload) -> dict[str, Any]:
    def figures(times: Times) -> dict[str, Any]:
        return {name: it._asdict() if isinstance(it, Spread) else it for name, it in vars(times).items()}

    rate = row.bulk.rate
    return {
        "backend": row.backend,
        "label": row.label,
        "clock_mhz": row.clock_mhz,
        "per_second": rate._asdict(),
        "gops": workload.operations and rate.median * workload.operations / 1e9,
        "bulk": figures(row.bulk),
        "latency": {size: figures(times) for size, times in row.latency.items()},
        "power": {**asdict(row.power), "joules_each": row.power.joules_each(rate.median)},
    }
