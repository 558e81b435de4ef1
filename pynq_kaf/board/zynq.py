"""The real board that this process runs on."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pynq_kaf.overlays.bitstreams import bitstream_path

from ..cores.base import Core
from ..cores.boards import detect, find_board, title_here, unknown_board
from ..errors import BackendError, HardwareError
from .host import Host, pynq_globals

LOCK_FILE = "/run/pynq_kaf.lock"
LOCK_SECONDS = 30.0


class ZynqHost(Host):
    patience = 1.0

    def __init__(self) -> None:
        if (title := title_here()) is None:
            raise BackendError(
                'backend="fpga" needs a board that runs PYNQ; on this computer, backend="emulator" and '
                'backend="sim" give the same bits'
            )
        self._title = title
        if os.geteuid() != 0 or "XILINX_XRT" not in os.environ:
            raise BackendError(
                "pynq needs root and XILINX_XRT; use the board's Jupyter, or run `sudo -i` first"
            )
        import pynq

        with pynq_globals:
            super().__init__(pynq.Device.active_device)
        names = ("global_pl_state.json", "global_pl_state_.json")  # pynq 3.0's, and its successors'
        self._records = [os.path.join(pynq.pl_server.global_state.STATE_DIR, name) for name in names]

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
        return [os.stat(record).st_mtime_ns for record in self._records if os.path.exists(record)]

    @contextmanager
    def loading(self, core: Core) -> Iterator[Path]:
        import pynq

        if (here := detect()) is None:
            raise BackendError(unknown_board(self._title))
        if here != find_board(core.board).name:
            raise BackendError(
                f"this core is for the {core.board}, but the board is a {here}; leave out core="
            )
        # With a record of our own overlay, pynq may reuse what it read from an earlier .hwh. But it needs
        # the record of one that has AXI shutdown managers, to stop that overlay's traffic.
        records = [json.loads(Path(path).read_text()) for path in self._records if os.path.exists(path)]
        if (bitstream := bitstream_path(core)).exists() and not any(r["shutdown_ips"] for r in records):
            pynq.PL.reset()
        yield bitstream


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
