"""The supported boards, and the cores that ship for them."""

import os
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

from ..checks import one_of
from .base import Core

CoreType = TypeVar("CoreType", bound=Core)
BOARD_NODE = "/proc/device-tree/chosen/pynq_board"
DEFAULT_BOARD = "pynq-z1"
KINDS = {"filter": "FilterCore", "svm": "SvmCore"}


@dataclass(frozen=True, kw_only=True)
class Board:
    name: str
    title: str  # as pynq spells it
    part: str
    arch: str
    dsps: int
    luts: int
    flip_flops: int
    block_rams: int  # of 36 kbit
    port_bits: int  # width of the processor's high-performance memory port
    pll_mhz: int  # the fabric's clock is this over a whole number
    goal_divisors: dict[str, int] = field(hash=False)  # for each kind of core

    def goal_mhz(self, kind: str) -> float:
        """The clock that a build tries first."""
        return self.pll_mhz / self.goal_divisors.get(kind, self.goal_divisors["filter"])


BOARDS = {
    board.name: board
    for board in [
        Board(
            name="pynq-z1",
            title="Pynq-Z1",
            part="xc7z020clg400-1",
            arch="armv7l",
            dsps=220,
            luts=53_200,
            flip_flops=106_400,
            block_rams=140,
            port_bits=64,
            pll_mhz=1000,
            goal_divisors={"filter": 7, "svm": 10},
        ),
        Board(
            name="ultra96",
            title="Ultra96",
            part="xczu3eg-sbva484-1-i",
            arch="aarch64",
            dsps=360,
            luts=70_560,
            flip_flops=141_120,
            block_rams=216,
            port_bits=128,
            pll_mhz=1500,
            goal_divisors={"filter": 5, "svm": 8},
        ),
    ]
}
# Both versions have the same chip, and the SD image sets up the memory and the pins.
BOARDS["ultra96v2"] = BOARDS["ultra96"]


def detect() -> str | None:
    """The name of the supported board that we are running on, or None."""
    if not os.path.exists(BOARD_NODE):
        return None
    name = Path(BOARD_NODE).read_text().rstrip("\0\n").lower()
    return BOARDS[name].name if name in BOARDS else None


def find_board(name: str) -> Board:
    return BOARDS[one_of("the board", name, BOARDS)]


def core_class(kind: str) -> type[Core]:
    return getattr(import_module(f"pynq_kaf.cores.{kind}"), KINDS[kind])


def resolve_core(core: str | Core | None, cls: type[CoreType]) -> CoreType:
    """The description that a `core=` argument means. None is the shipped core of the board we are on."""
    if isinstance(core, Core) and core.kind == cls.kind:
        return cast(CoreType, core)
    if core is None:
        core = detect() or DEFAULT_BOARD
    if not isinstance(core, str):
        raise TypeError(f"core= takes a board's name or a {cls.__name__}, not {type(core).__name__}")
    return _shipped(find_board(core).name, cls)


@cache
def _shipped(board: str, cls: type[CoreType]) -> CoreType:
    return cls(board=board, **shipped_fields(board, cls.kind))


def shipped_fields(board: str, kind: str) -> dict[str, Any]:
    return import_module(f"pynq_kaf.overlays.{kind}").SHIPPED[board]
