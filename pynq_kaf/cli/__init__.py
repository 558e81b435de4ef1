"""The `pynq-kaf` command. A subcommand is a module here with `add_arguments(parser)` and `main(args)`."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .. import __version__
from ..errors import BackendError, DivergenceError, HardwareError

# Each subcommand and its line in `pynq-kaf --help`. Only the one in use is imported.
COMMANDS = {
    "run": "forecast the series in a file, or classify its rows",
    "predict": "apply a saved filter or SVM to a new file",
    "demo": "learn a chaotic series on the board or a simulated one, and plot it",
    "tune": "search for the best parameters for the data in a file",
    "bench": "measure throughput, latency and power on every back end here",
    "build": "write a core's Verilog, or build and install its overlay with Vivado",
    "export": "write C sources that load a saved filter into a core in your own design",
    "synth": "area and logic depth of a core, from open tools",
    "selftest": "check a board, or the simulated one, bit for bit against the emulator",
}

FAILED, BAD_INPUT, UNAVAILABLE, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = _dispatch(words)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except Exception as error:
        if os.environ.get("PYNQ_KAF_TRACEBACK"):
            raise
        if isinstance(error, OSError) and error.filename:
            return _fail(f"{error.filename}: {error.strerror}", BAD_INPUT)
        if isinstance(error, ValueError | TypeError | OSError):
            return _fail(str(error), BAD_INPUT)
        if isinstance(error, BackendError | ImportError):
            return _fail(str(error), UNAVAILABLE)
        if isinstance(error, HardwareError | DivergenceError):
            return _fail(str(error), FAILED)
        if isinstance(error, MemoryError):
            return _fail("out of memory; use less data, or a computer with more", FAILED)
        raise


def _dispatch(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="pynq-kaf",
        description="Kernel adaptive filters and SVMs for PYNQ boards, real or simulated.",
        epilog="`pynq-kaf COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"pynq-kaf {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers = {
        name: subparsers.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
        )
        for name, summary in COMMANDS.items()
    }
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words)
        parser.print_help()
        return 0
    command, parser = import_module(f"{__name__}.{words[0]}"), parsers[words[0]]
    parser.description = command.__doc__
    command.add_arguments(parser)
    return int(command.main(parser.parse_args([_hyphenated(word) for word in words[1:]])))


def _hyphenated(word: str) -> str:
    """`--max_size`, as the keyword is spelled, is `--max-size`."""
    return re.sub(r"^--\w+", lambda option: option[0].replace("_", "-"), word)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"pynq-kaf: warning: {message}", file=sys.stderr)


def _fail(message: str, status: int) -> int:
    print(f"pynq-kaf: {message}", file=sys.stderr)
    return status
