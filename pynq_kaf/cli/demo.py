"""Learn a generated Mackey-Glass series on the board, check every bit against the emulator, and plot it.

Away from a board it runs the gateware on a simulated one, which needs Verilator.
"""

import json
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from ..backends import BACKENDS
from ..errors import BackendError, HardwareError
from .outputs import check_outputs

SAMPLES = 50_000
# The textbook filter starts from nothing, so all that the plot shows is learned in the core.
FILTER: dict[str, Any] = {"taps": 7, "gamma": 2.0, "eta": 0.5, "mu0": 0.73, "preprocess": None}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=BACKENDS,
        help="default: fpga on a board, and sim elsewhere; emulator and cpu need nothing more",
    )
    parser.add_argument("--core", metavar="BOARD", help="pynq-z1, ultra96 or ultra96v2")
    parser.add_argument("--plot", metavar="FILE", default="pynq-kaf-demo.png", help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def main(args: Namespace) -> int:
    import numpy as np

    from ..api import run
    from ..board import detect
    from ..datasets import mackey_glass

    check_outputs({"--plot": args.plot})
    backend = args.backend or ("fpga" if detect() else "sim")
    series = mackey_glass(SAMPLES)
    try:
        run(series[:100], **FILTER, backend=backend, core=args.core)  # compiles or loads the core, untimed
        result = run(series, **FILTER, backend=backend, core=args.core)
    except BackendError as error:
        raise BackendError(
            f"{error}. Meanwhile, `pynq-kaf demo --backend emulator` needs nothing more"
        ) from error

    checked = backend in ("sim", "fpga")
    if checked:
        expected = run(series, **FILTER, backend="emulator", core=args.core)
        for name, found, wanted in (
            ("predictions", result.predictions, expected.predictions),
            ("dictionary", result.model.dictionary_, expected.model.dictionary_),
            ("weights", result.model.weights_, expected.model.weights_),
        ):
            if not np.array_equal(found, wanted):
                raise HardwareError(
                    f"{backend} and the emulator differ in their {name}; run `pynq-kaf selftest` for a report"
                )
    result.plot(os.path.expanduser(args.plot))

    if args.json:
        print(json.dumps({**result.to_dict(), "checked_against_emulator": checked}))
        return 0
    print(f"Mackey-Glass series, {SAMPLES:,} samples\n{result}")
    if checked:
        print("The predictions, dictionary and weights equal the emulator's, bit for bit.")
    else:
        print("No gateware ran, so there was nothing to check against the emulator.")
    print(f"Saved the plots as {args.plot}")
    return 0
