"""The options with which `synth`, `build` and `selftest` pick a core."""

import ast
import dataclasses
from argparse import ArgumentParser, Namespace
from typing import Any

from ..checks import known_options
from ..cores.base import Core
from ..cores.boards import BOARDS, KINDS, core_class, resolve_core


def add_core_options(parser: ArgumentParser, default_kind: str | None = "filter") -> None:
    parser.add_argument("--board", choices=BOARDS, help="default: the board we are on, or pynq-z1")
    parser.add_argument(
        "--core", choices=KINDS, default=default_kind, help=f"default: {default_kind or 'both'}"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="change a field of the shipped core, such as entries=30; may be repeated",
    )


def chosen_core(args: Namespace, kind: str | None = None) -> Core:
    core = resolve_core(args.board, core_class(kind or args.core))
    changes = dict(map(_setting, args.set))
    fields = [field.name for field in dataclasses.fields(core) if field.name != "board"]
    known_options(changes, fields, f"the {core.kind} core")
    for name, value in changes.items():
        if type(value) is not type(shipped := getattr(core, name)) and shipped is not None:
            raise ValueError(f"{name} is {value!r}; give a value like the shipped {shipped!r}")
    return dataclasses.replace(core, **changes)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set has {text!r}; write it as FIELD=VALUE")
    try:
        return name.replace("-", "_"), ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), value
