"""What can be made to go wrong on the simulated boards."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..checks import one_of
from .fabric import DMA_FAULTS

TRANSFER_FAULTS = (*filter(None, DMA_FAULTS), "interrupt", "overlay in transfer")
LOADING_FAULTS = ("missing bitstream", "missing hwh", "stale hwh", "foreign hwh", "wrong version")
FAULTS = (*TRANSFER_FAULTS, *LOADING_FAULTS, "allocation", "other overlay")


@dataclass
class Fault:
    name: str
    after: int = 0  # packets still to pass unharmed
    struck: bool = False


@dataclass
class Conditions:
    stalls: tuple[float, float, int] = (0.0, 0.0, 0)
    fault: Fault | None = None


current = Conditions()


@contextmanager
def stalls(idle: float = 0.5, stall: float = 0.5, seed: int = 1) -> Iterator[None]:
    """In each cycle, the DMA sends nothing with chance `idle`, and takes nothing with chance `stall`."""
    if not (0 <= idle <= 0.99 and 0 <= stall <= 0.99):
        raise ValueError(f"idle and stall are {idle} and {stall}; each must be from 0 to 0.99")
    before, current.stalls = current.stalls, (idle, stall, seed)
    try:
        yield
    finally:
        current.stalls = before


@contextmanager
def inject(name: str, after: int = 0) -> Iterator[Fault]:
    """Make one of `FAULTS` strike at most once inside the block. The result's `struck` says if it did.

    A fault in a transfer lets `after` packets pass first. "interrupt" raises KeyboardInterrupt, as Ctrl-C
    does. "other overlay" replaces the overlay before the next call, which should then succeed, and "stuck
    reset" strikes only if a reset follows a packet. Each of the rest should end the call in a
    HardwareError, or in a BackendError if the overlay cannot be loaded.
    """
    fault = current.fault = Fault(one_of("the fault", name, FAULTS), after)
    try:
        yield fault
    finally:
        current.fault = None
