"""What the driver needs of the machine that a fabric belongs to."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Lock, RLock
from typing import TYPE_CHECKING, Any

from ..cores.base import Core
from .buffers import BufferPool

if TYPE_CHECKING:
    from .link import Link

pynq_globals = Lock()  # pynq has one active device and one clock driver, which a simulation borrows


class Host(ABC):
    """One board, real or simulated, and what this process holds on it."""

    patience: float  # seconds of `now()` for which a healthy DMA may show no progress

    def __init__(self, device: Any) -> None:
        self.device = device
        self.buffers = BufferPool(device)
        self.link: Link | None = None
        self.turn = RLock()
        self.in_use = False

    @abstractmethod
    def now(self) -> float:
        """Seconds, on a clock that the fabric keeps pace with."""

    @abstractmethod
    def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def claim(self) -> AbstractContextManager[None]:
        """Keeps other processes off the fabric."""

    @abstractmethod
    def last_download(self) -> object:
        """A value that changes when any process loads another overlay."""

    @abstractmethod
    def loading(self, core: Core) -> AbstractContextManager[Path]:
        """Makes pynq ready to load this core's overlay, and gives the path of its bitstream."""
