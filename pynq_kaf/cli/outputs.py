"""Checks on the files that a command is to write, made before the work starts."""

import os
from itertools import combinations

PLOT_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")


def check_outputs(outputs: dict[str, str | None], source: str | None = None) -> None:
    """`outputs` has the path given to each option. None may be `source`, or the same as another."""
    paths = {option: os.path.expanduser(path) for option, path in outputs.items() if path is not None}
    for option, path in paths.items():
        if source is not None and _same_file(path, os.path.expanduser(source)):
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
    for first, second in combinations(paths, 2):
        if _same_file(paths[first], paths[second]):
            raise ValueError(f"{first} and {second} both name {paths[first]}; give each its own file")


def _same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)
