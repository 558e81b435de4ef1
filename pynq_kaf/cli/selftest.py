"""Run known inputs on this board, or on the simulated one, and compare every bit with the emulator.

The report is what to send in with a problem. The exit status is 1 if any check fails.
"""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ..cores.boards import KINDS, core_class, resolve_core, title_here
from ..machine import describe_machine
from ..selftest import selftest
from .core_options import add_core_options, chosen_core


def add_arguments(parser: ArgumentParser) -> None:
    add_core_options(parser, default_kind=None)
    parser.add_argument("--backend", choices=["fpga", "sim"], help="default: fpga on a board, otherwise sim")
    parser.add_argument("--json", action="store_true", help="print the report for scripts")


def main(args: Namespace) -> int:
    backend, machine = args.backend or ("fpga" if title_here() else "sim"), describe_machine()
    cores = [
        chosen_core(args, kind) if args.set or args.paper else resolve_core(args.board, core_class(kind))
        for kind in ([args.core] if args.core else KINDS)
    ]
    if args.json:
        reports = [selftest(core, backend) for core in cores]
        passed = all(report.passed for report in reports)
        print(json.dumps({"passed": passed, "machine": machine, "cores": [*map(asdict, reports)]}))
        return 0 if passed else 1

    print(", ".join(f"{name} {value}" for name, value in machine.items()), flush=True)
    passed = True
    for core in cores:
        print(report := selftest(core, backend), flush=True)
        passed &= report.passed
    where = "this board" if backend == "fpga" else "the simulated board; no real board was used"
    print(f"{'Passed' if passed else 'FAILED'} on {where}.")
    return 0 if passed else 1
