"""The driver: one link to a core through pynq, on a real board or a simulated one."""

from .host import detect

__all__ = ["detect"]
