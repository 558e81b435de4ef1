"""The simulated device, under the stalls and faults that `conditions` asks for."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pynq_kaf.overlays.bitstreams import PAIRING_NOTE

from ..board.dma import DMACR, LENGTH, S2MM
from ..cores.boards import Board
from .conditions import TRANSFER_FAULTS, Fault, current
from .device import SimulatedDevice
from .fabric import DMA_FAULTS

VERSION_OFFSET = 4
INTERRUPT_CYCLES = 40  # how far into a transfer Ctrl-C comes


def strikes(name: str) -> bool:
    """Whether this fault is waiting to strike. If so, it now has."""
    fault = current.fault
    if fault is None or fault.struck or fault.name != name:
        return False
    fault.struck = True
    return True


class FaultyDevice(SimulatedDevice):
    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self.foreign_downloads = 0
        self._stalls: object = None
        self._armed: Fault | None = None  # the fault that applies to the packet in flight

    def download(self, bitstream: Any, parser: Any = None) -> None:
        self._stalls = self._armed = None
        super().download(bitstream, parser)

    def load_other_overlay(self) -> None:
        """As if `Overlay()` had loaded a design that has nothing at our addresses."""
        self.fabric = self._armed = None
        self.foreign_downloads += 1
        self.post_download(SimpleNamespace(partial=False, bitfile_name="other.bit"), self.parser)

    def tamper_with(self, bitstream: Path) -> None:
        hwh = bitstream.with_suffix(".hwh")
        if strikes("missing bitstream"):
            bitstream.unlink()
        elif strikes("missing hwh"):
            hwh.unlink()
        elif strikes("stale hwh"):
            hwh.write_text(hwh.read_text() + PAIRING_NOTE.format(b"an earlier build".hex()))
        elif strikes("foreign hwh"):
            hwh.write_text(hwh.read_text().replace("module_ref:kaf_", "module_ref:other_"))

    def allocate(self, shape: Any, dtype: Any, cacheable: bool = False) -> Any:
        return super().allocate(self.memory.ddr.size + 1 if strikes("allocation") else shape, dtype)

    def access(self, action: str, block: str, offset: int, *value: int) -> int:
        if (action, block, offset) == ("write", "dma", S2MM + LENGTH):
            self._begin_packet()
        answer = super().access(action, block, offset, *value)
        if (action, block, offset) == ("read", "core", VERSION_OFFSET) and strikes("wrong version"):
            return answer + 1
        if self._armed and block == "dma":
            self._follow_fault(self._armed, action, offset)
        return answer

    def _begin_packet(self) -> None:
        if self.fabric is None:
            return
        if self._stalls is not current.stalls:
            self._stalls = current.stalls
            self.fabric.call("set_stalls", *current.stalls)
        fault, self._armed, name = current.fault, None, None
        if fault and not fault.struck and fault.name in TRANSFER_FAULTS:
            fault.after -= 1
            if fault.after < 0:
                self._armed, name = fault, fault.name
        self.fabric.call("set_fault", DMA_FAULTS.index(name) if name in DMA_FAULTS else 0)

    def _follow_fault(self, fault: Fault, action: str, offset: int) -> None:
        assert self.fabric
        if fault.name in DMA_FAULTS:
            fault.struck |= bool(self.fabric.call("fault_struck"))
        elif (action, offset) == ("write", LENGTH) and strikes("interrupt"):
            self._armed = None
            for _ in range(INTERRUPT_CYCLES):
                super().access("read", "dma", DMACR)
            raise KeyboardInterrupt
        elif (action, offset) == ("write", LENGTH) and strikes("overlay in transfer"):
            self.load_other_overlay()
