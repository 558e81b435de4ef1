"""Takes turns on each board's fabric."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from ..cores.base import Core
from ..cores.boards import find_board
from ..errors import BackendError, HardwareError
from .host import Host
from .link import Link
from .loading import Loaded, load
from .zynq import ZynqHost

hosts: dict[tuple[str, str], Host] = {}
attached: dict[int, Loaded] = {}  # the cores in the user's own overlay, by fingerprint
_inherited: list[Host] = []


def _after_fork() -> None:
    """A child starts afresh. It keeps its parent's hosts alive, since it must not free their buffers."""
    _inherited.extend(hosts.values())
    hosts.clear()


os.register_at_fork(after_in_child=_after_fork)


def host_for(backend: str, board: str = "") -> Host:
    """The one real board, or the simulated board of this name."""
    key = backend, find_board(board).name if backend == "sim" else ""
    return hosts.get(key) or hosts.setdefault(key, _new_host(*key))


def _new_host(backend: str, board: str) -> Host:
    try:
        asyncio.get_event_loop()  # which pynq's device asks for, and only the main thread has
    except RuntimeError:
        asyncio.set_event_loop(asyncio.new_event_loop())
    if backend == "fpga":
        return ZynqHost()
    if backend != "sim":
        raise ValueError(f"only 'fpga' and 'sim' have a board to connect to, not {backend!r}")
    if find_spec("pynq") is None:
        raise BackendError(
            'backend="sim" needs pynq; in the pynq_kaf folder, run `pip install ".[sim]"`, '
            'or use backend="emulator", which gives the same bits'
        )
    from ..sim.host import SimulatedHost

    return SimulatedHost(find_board(board))


def _attached(host: Host, core: Core) -> Loaded:
    loaded = attached.get(core.fingerprint)
    if loaded is None:
        raise BackendError(
            f"this {core.kind} core is not one that was attached, and loading it would replace your overlay; "
            "pass as core= what attach() returned"
        )
    if loaded.host is not host or not loaded.is_current():
        raise BackendError(
            "your overlay has been replaced, or this is a new process; load it and attach again"
        )
    return loaded


@contextmanager
def connect(backend: str, core: Core) -> Iterator[Link]:
    """Exclusive use of a core, loaded and checked. Any exception leaves it reset and usable.

    Other threads wait for their turn, and other processes wait for a limited time.
    """
    host = host_for(backend, core.board)
    with host.turn:
        if host.in_use:
            raise HardwareError(
                "the board is in the middle of another call from this thread; finish that first"
            )
        try:
            host.in_use = True
            with host.claim():
                link = host.link
                if link is None or link.core != core or not link.is_usable():
                    host.link = None
                    find = _attached if backend == "fpga" and attached else load
                    link = host.link = Link(find(host, core), core)
                try:
                    yield link
                except BaseException:
                    link.recover()
                    raise
        finally:
            host.in_use = False
