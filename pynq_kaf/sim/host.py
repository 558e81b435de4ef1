"""A simulated board, as the driver sees it."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import pynq

from pynq_kaf.overlays.bitstreams import overlay_name
from pynq_kaf.overlays.design import block_design

from ..board.host import Host
from ..cores.base import Core
from ..cores.boards import Board
from .conditions import LOADING_FAULTS, current
from .faulty import FaultyDevice, strikes
from .hwh import handoff
from .verilator import library_file

PATIENCE_CYCLES = 20_000


class SimulatedHost(Host):
    """Each process has its own. Time here is the fabric's, so a slow or busy computer causes no timeout."""

    device: FaultyDevice

    def __init__(self, board: Board, device: FaultyDevice | None = None) -> None:
        super().__init__(device or FaultyDevice(board))
        self.board = board
        self._set_clock("filter")

    def _set_clock(self, kind: str) -> None:
        self._hertz = self.board.projected_mhz(kind) * 1e6
        self.patience = PATIENCE_CYCLES / self._hertz

    def now(self) -> float:
        return self.device.fabric.call("cycles") / self._hertz if self.device.fabric else 0.0

    def sleep(self, seconds: float) -> None:
        """Polling is what runs the fabric's clock."""

    def claim(self) -> AbstractContextManager[None]:
        """No other process can reach this board. Faults that come between calls strike here."""
        fault = current.fault
        if fault and not fault.struck:
            if self.link and (fault.name in LOADING_FAULTS or strikes("other overlay")):
                self.device.load_other_overlay()
            elif fault.name == "allocation":
                self.buffers.release()
        return nullcontext()

    def last_download(self) -> int:
        return self.device.foreign_downloads

    @contextmanager
    def loading(self, core: Core) -> Iterator[Path]:
        self._set_clock(core.kind)
        with tempfile.TemporaryDirectory(prefix="pynq_kaf-") as folder:
            stand_in = Path(folder, f"{overlay_name(core)}.bit")
            stand_in.write_text(self.fabric_for(core))
            stand_in.with_suffix(".hwh").write_text(handoff(block_design(core), self._hertz / 1e6))
            self.device.tamper_with(stand_in)
            with activated(self.device):
                yield stand_in

    def fabric_for(self, core: Core) -> str:
        return str(library_file(core))


@contextmanager
def activated(device: FaultyDevice) -> Iterator[None]:
    """Point pynq's global device and clock driver at a simulated board, and then back where they were."""
    slots = [(pynq.Device, "_active_device"), (pynq.Clocks, "_real_instance"), (pynq.Clocks, "device")]
    before = [(owner, name, vars(owner)[name]) for owner, name in slots if name in vars(owner)]
    try:
        pynq.Device.active_device = device
        pynq.Clocks._real_instance = getattr(pynq.ps, device.clock_driver)()
        yield
    finally:
        for owner, name in slots:
            if name in vars(owner):
                delattr(owner, name)
        for owner, name, value in before:
            setattr(owner, name, value)
