"""Synthesise a core with Yosys, and print its area against its part and its deepest logic.

The exit status is 1 if the core leaves no room for the DMA. None of the figures is Vivado's.
"""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from ..checks import whole
from ..synthesis import route, synthesise
from .core_options import add_core_options, chosen_core


def add_arguments(parser: ArgumentParser) -> None:
    add_core_options(parser)
    parser.add_argument(
        "--quick", action="store_true", help="synthesise each repeated block once, and list each one's area"
    )
    parser.add_argument(
        "--ecp5", action="store_true", help="instead, place and route on an ECP5-85F and print the clock rate"
    )
    parser.add_argument("--seeds", type=int, default=3, help="placements to take the median of (default: 3)")
    parser.add_argument("--json", action="store_true", help="print the result for scripts")


def main(args: Namespace) -> int:
    core, seeds = chosen_core(args), range(1, whole("seeds", args.seeds, 1, 100) + 1)
    report: Any = route(core, seeds) if args.ecp5 else synthesise(core, quick=args.quick)
    print(json.dumps({"core": repr(core), **report.to_dict()}) if args.json else f"{core!r}\n{report}")
    return 0 if args.ecp5 or report.fits else 1
