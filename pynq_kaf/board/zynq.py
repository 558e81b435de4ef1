"""The real board that this process runs on."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..cores.base import Core
from ..cores.boards import Board, detect
from ..errors import BackendError, HardwareError
from .bitstreams import bitstream_path
from .host import Host, pynq_globals

LOCK_FILE = "/run/pynq_kaf.lock"
LOCK_SECONDS = 30.0


class ZynqHost(Host):
    patience = 1.0

    def __init__(self, board: Board) -> None:
        if (here := detect()) is None:
            raise BackendError(
                'backend="fpga" needs a Pynq-Z1 or an Ultra96 that runs PYNQ; on this computer, '
                'backend="emulator" and backend="sim" give the same bits'
            )
        if here != board.name:
            raise BackendError(
                f"this core is for the {board.name}, but the board is a {here}; leave out core="
            )
        if os.geteuid() != 0 or "XILINX_XRT" not in os.environ:
            raise BackendError(
                "pynq needs root and XILINX_XRT; use the board's Jupyter, or run `sudo -i` first"
            )
        import pynq

        with pynq_globals:
            super().__init__(board, pynq.Device.active_device)
        self._state_folder = pynq.pl_server.global_state.STATE_DIR

    def now(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    @contextmanager
    def claim(self) -> Iterator[None]:
        deadline = self.now() + LOCK_SECONDS
        with open(LOCK_FILE, "ab", buffering=0) as lock:
            while not _try_lock(lock.fileno()):
                if self.now() > deadline:
                    raise HardwareError(
                        f"another process has kept the FPGA for {LOCK_SECONDS:g} s; wait for it to finish, "
                        "or shut down the other notebook's kernel"
                    )
                self.sleep(0.005)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if a forked child shares the file

    def last_download(self) -> object:
        """`Overlay.is_loaded()` knows only of this process, but pynq records each download in a file."""
        for name in ("global_pl_state.json", "global_pl_state_.json"):  # pynq 3.0 and 3.1
            if os.path.exists(record := os.path.join(self._state_folder, name)):
                return os.stat(record).st_mtime_ns
        return None

    @contextmanager
    def loading(self, core: Core) -> Iterator[Path]:
        import pynq

        if (bitstream := bitstream_path(core)).exists():
            pynq.PL.reset()  # or pynq may reuse what it read from an earlier .hwh
        yield bitstream


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
