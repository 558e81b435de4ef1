"""The options with which `synth`, `build`, `export` and `selftest` pick a core."""

import ast
from argparse import ArgumentParser, Namespace
from typing import Any

from ..checks import known_options
from ..cores.base import Core
from ..cores.boards import BOARDS, KINDS, core_class, resolve_core, shipped_fields
from ..cores.filter import FilterCore


def add_core_options(parser: ArgumentParser, default_kind: str | None = "filter") -> None:
    parser.add_argument(
        "--core", choices=KINDS, default=default_kind, help=f"default: {default_kind or 'both'}"
    )
    add_size_options(parser)


def add_size_options(parser: ArgumentParser) -> None:
    parser.add_argument("--board", choices=BOARDS, help="default: the board we are on, or pynq-z1")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="change a field of the shipped core, such as entries=30; may be repeated",
    )
    parser.add_argument("--paper", action="store_true", help="start from the filter paper's datapath instead")


def chosen_core(args: Namespace, kind: str | None = None) -> Core:
    shipped = resolve_core(args.board, core_class(kind or args.core))
    changes = dict(map(_setting, args.set))
    if args.paper:
        if not isinstance(shipped, FilterCore):
            raise ValueError("--paper is a filter core; add --core filter")
        return FilterCore.paper(**{**changes, "board": shipped.board})
    known_options(changes, shipped.parameters, f"the {shipped.kind} core")
    for name, value in changes.items():
        if type(value) is not type(usual := getattr(shipped, name)):
            raise ValueError(f"{name} is {value!r}; give a value like the shipped {usual!r}")
    # Afresh, since a description may work out some of its fields from the others.
    return type(shipped)(board=shipped.board, **shipped_fields(shipped.board, shipped.kind) | changes)


def core_words(args: Namespace) -> list[str]:
    """The options that pick the same core again, on its board."""
    return [
        "--core",
        args.core,
        *["--paper"] * args.paper,
        *(w for text in args.set for w in ("--set", text)),
    ]


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set has {text!r}; write it as FIELD=VALUE")
    try:
        return name.replace("-", "_"), ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), value
