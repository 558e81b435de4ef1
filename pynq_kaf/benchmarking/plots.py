"""Throughput on each back end, beside the papers' rows."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .report import BenchReport, describe

STYLES: dict[str, dict[str, Any]] = {
    "measured": {"facecolor": "C0"},
    "projected": {"facecolor": "white", "edgecolor": "C0", "hatch": "//"},
    "published": {"facecolor": "0.7"},
}


def draw(report: BenchReport, figure: Figure) -> None:
    panels = figure.subplots(len(report.workloads), squeeze=False)[:, 0]
    for axes, workload in zip(panels, report.workloads):
        bars = [(describe(row), row.bulk.rate.median, row.label) for row in report.rows_of(workload)]
        bars += [(paper.name, paper.rate, "published") for paper in workload.papers]
        for name, rate, label in bars:
            axes.bar_label(
                axes.barh(name, rate, **STYLES[label]),
                [f"{rate:,.0f}" if rate > 100 else f"{rate:.2g}"],
                padding=3,
            )
        axes.invert_yaxis()
        axes.set(xscale="log", xlabel=f"{workload.unit} per second")
        axes.set_xlim(min(bar[1] for bar in bars) / 3, max(bar[1] for bar in bars) * 8)
        axes.set_title(workload.title.split(";")[0], loc="right", fontsize="medium")
    handles = [Patch(label=label, **style) for label, style in STYLES.items()]
    panels[-1].legend(handles=handles, loc="lower right")
