"""The driver: one link to a core through pynq, on a real board or a simulated one."""

from ..cores.boards import detect
from .attaching import attach
from .buffers import Buffer
from .connection import connect
from .link import Link
from .packets import Packet

__all__ = ["Buffer", "Link", "Packet", "attach", "connect", "detect"]
