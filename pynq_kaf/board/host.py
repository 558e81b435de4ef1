"""Finds out which board this is, without importing pynq."""

from pathlib import Path

from pynq_kaf.cores.boards import BOARDS

BOARD_NODE = Path("/proc/device-tree/chosen/pynq_board")


def detect() -> str | None:
    """The name of the supported board that we are running on, or None."""
    if not BOARD_NODE.exists():
        return None
    name = BOARD_NODE.read_text().rstrip("\0\n").lower()
    return BOARDS[name].name if name in BOARDS else None
