"""Runs the external programs that build and synthesise a core."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from .errors import BackendError


def run_program(command: Sequence[str | Path], folder: Path, failure: str) -> str:
    """What the program prints. If it fails, the error starts with `failure` and ends with its last words."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise BackendError(f"{failure}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout.strip()
