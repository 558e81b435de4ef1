"""The files that a command writes: their options, checks made before the work starts, and the writing."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import combinations
from typing import Any

PLOT_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")


def add_result_options(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("results")
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument(
        "--output",
        metavar="FILE",
        help="write the predictions: in a table beside their rows, as a signal, or with - to standard output",
    )
    group.add_argument("--plot", metavar="FILE", help="save the plots, as .png, .pdf or .svg")
    return group


def deliver(result: Any, args: Namespace, closing: Sequence[str] = ()) -> None:
    """The files come first: a reader that closes the pipe early must not cost the user them."""
    if args.plot:
        result.plot(os.path.expanduser(args.plot))
    if args.output:
        result.write(args.output)
    piped = args.output in ("-", "/dev/stdout")
    files = {"predictions": not piped and args.output, "plots": args.plot}
    saved = [f"Saved the {what} as {path}" for what, path in files.items() if path]
    lines = [json.dumps(result.to_dict())] if args.json else [result, *closing, *saved]
    print(*lines, sep="\n", file=sys.stderr if piped else sys.stdout)


def check_outputs(outputs: dict[str, str | None], *sources: str | None) -> None:
    """`outputs` has the path given to each option. None may be one of `sources`, or the same as another."""
    paths = {option: os.path.expanduser(path) for option, path in outputs.items() if path is not None}
    if paths.get("--output") == "-":
        del paths["--output"]
    for option, path in paths.items():
        if path == "-":
            raise ValueError(f"{option} needs the name of a file; only --output writes to standard output")
        if any(_same_file(path, os.path.expanduser(source)) for source in sources if source):
            raise ValueError(f"{option} {path} would overwrite the input; choose another name")
        if not os.path.basename(path) or os.path.isdir(path):
            raise ValueError(f"{option} needs the name of a file, not {path!r}")
        folder = os.path.dirname(path) or "."
        if not os.path.isdir(folder):
            raise ValueError(f"{option} {path}: there is no folder {folder}; make it first")
        if not os.access(path if os.path.exists(path) else folder, os.W_OK):
            raise ValueError(f"{option} {path}: no permission to write there; choose another place")
        if option == "--plot" and not path.lower().endswith(PLOT_FORMATS):
            raise ValueError(f"--plot {path}: end the name in one of {', '.join(PLOT_FORMATS)}")
        if option == "--output":
            from ..files import check_output

            check_output(path)
    for first, second in combinations(paths, 2):
        if _same_file(paths[first], paths[second]):
            raise ValueError(f"{first} and {second} both name {paths[first]}; give each its own file")


def _same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)
