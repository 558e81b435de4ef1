"""What a report records of the computer that made it."""

import os
import platform
from importlib import metadata
from typing import Any

from . import __version__
from ._native import ffi, lib
from .cores.boards import title_here


def describe_machine() -> dict[str, Any]:
    versions = {}
    for package in ("numpy", "pynq"):
        versions[package] = next((found.version for found in metadata.distributions(name=package)), None)
    return {
        "board": (title_here() or "none").lower(),
        "processor": f"{platform.machine()} ({ffi.string(lib.kaf_isa_name()).decode()})",
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
        "pynq_kaf": __version__,
        **versions,
    }
