"""Measure throughput, latency and power on every back end that is here, beside the papers' figures.

  pynq-kaf bench --plot bench.png
  pynq-kaf bench --backends fpga,cpu --meter meter.csv

Off a board, the cores' figures are simulated cycles and rates projected from them. It takes under a minute.
"""

import json
from argparse import ArgumentParser, Namespace

from .keywords import columns, value
from .outputs import check_outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--backends", type=columns, metavar="A,B", help="default: all that can run here")
    parser.add_argument("--tasks", type=columns, default=["filter", "svm"], metavar="A,B", help="filter, svm")
    parser.add_argument("--core", metavar="BOARD", help="whose shipped cores to use, such as pynq-z1")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each throughput figure (default: 2)")
    parser.add_argument(
        "--clock-mhz", type=float, help="at which to project (default: the simulated board's)"
    )
    meter = parser.add_mutually_exclusive_group()
    meter.add_argument("--meter", metavar="LOG", help="a file to which an external meter is logging watts")
    meter.add_argument(
        "--watts", type=value, metavar="[IDLE,]LOADED", help="read off a meter, for one task on one back end"
    )
    parser.add_argument("--power-seconds", type=float, default=5.0, help="for each power figure (default: 5)")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--plot", metavar="FILE", help="save a plot, as .png, .pdf or .svg")


def main(args: Namespace) -> int:
    from ..benchmarking import bench

    check_outputs({"--plot": args.plot}, args.meter)
    options = {
        name: getattr(args, name) for name in ("tasks", "core", "seconds", "clock_mhz", "power_seconds")
    }
    report = bench(args.backends, meter=args.meter or args.watts, **options)
    if args.plot:
        report.plot(args.plot)
    print(json.dumps(report.to_dict()) if args.json else report)
    return 0
