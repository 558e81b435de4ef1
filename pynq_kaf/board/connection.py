"""Takes turns on each board's fabric."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from ..cores.base import Core
from ..cores.boards import Board, find_board
from ..errors import BackendError, HardwareError
from .host import Host
from .link import Link
from .zynq import ZynqHost

hosts: dict[tuple[str, str], Host] = {}
_inherited: list[Host] = []


def _after_fork() -> None:
    """A child starts afresh. It keeps its parent's hosts alive, since it must not free their buffers."""
    _inherited.extend(hosts.values())
    hosts.clear()


os.register_at_fork(after_in_child=_after_fork)


def _new_host(backend: str, board: Board) -> Host:
    if backend == "fpga":
        return ZynqHost(board)
    if backend != "sim":
        raise ValueError(f"only 'fpga' and 'sim' have a board to connect to, not {backend!r}")
    if find_spec("pynq") is None:
        raise BackendError(
            'backend="sim" needs pynq; in the pynq_kaf folder, run `pip install ".[sim]"`, '
            'or use backend="emulator", which gives the same bits'
        )
    from ..sim.host import SimulatedHost

    return SimulatedHost(board)


@contextmanager
def connect(backend: str, core: Core) -> Iterator[Link]:
    """Exclusive use of a core, loaded and checked. Any exception leaves it reset and usable.

    Other threads wait for their turn, and other processes wait for a limited time.
    """
    board = find_board(core.board)
    key = backend, board.name
    host = hosts.get(key) or hosts.setdefault(key, _new_host(backend, board))
    with host.turn:
        if host.in_use:
            raise HardwareError(
                f"the {board.title} is in the middle of another call from this thread; finish that one first"
            )
        try:
            host.in_use = True
            with host.claim():
                link = host.link
                if link is None or link.core != core or not link.is_usable():
                    host.link = None
                    link = host.link = Link(host, core)
                try:
                    yield link
                except BaseException:
                    link.recover()
                    raise
        finally:
            host.in_use = False
