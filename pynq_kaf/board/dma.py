"""What pynq's DMA driver lacks: a reset, deadlines, and the meaning of the status bits (AMD's PG021)."""

from collections.abc import Callable
from typing import Any

from ..errors import HardwareError
from .host import Host

DMACR, DMASR, ADDRESS, LENGTH, S2MM = 0x00, 0x04, 0x18, 0x28, 0x30
RUN, RESET = 1, 4
HALTED, IDLE = 1, 2
INTERNAL_ERROR = 0x10
ERRORS = {INTERNAL_ERROR: "internal error", 0x20: "memory error", 0x40: "address error"}
STOPPED = HALTED | sum(ERRORS)


def describe(status: int) -> str:
    state = "halted" if status & HALTED else "idle" if status & IDLE else "busy"
    return f"{', '.join([state, *(name for bit, name in ERRORS.items() if status & bit)])} ({status:#x})"


def restart(host: Host, mmio: Any) -> None:
    """Reset both channels and set them running, after which pynq's own unbounded waits return at once."""

    def wait_until(done: Callable[[], bool], what: str) -> None:
        deadline = host.now() + host.patience
        while True:
            expired = host.now() > deadline  # before the read, in case this process is paused between them
            if done():
                return
            if expired:
                raise HardwareError(
                    f"the DMA did not {what}; the next call will load the overlay again, and if that fails "
                    "too, switch the board off and on"
                )

    mmio.write(DMACR, RESET)
    wait_until(lambda: not mmio.read(DMACR) & RESET, "finish its reset")
    mmio.write(DMACR, RUN)
    mmio.write(S2MM + DMACR, RUN)
    wait_until(lambda: not (mmio.read(DMASR) | mmio.read(S2MM + DMASR)) & HALTED, "start")
