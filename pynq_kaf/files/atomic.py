"""Replacing a file in one step."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends. Until then the old file stays whole."""
    path = os.path.expanduser(path)
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):  # a pipe or a device is written to, never replaced
        with open(path, "wb") as stream:
            yield stream
        return
    if exists and not os.access(path, os.W_OK):
        raise PermissionError(f"{path} is read-only; choose another name")
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".pynq-kaf-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if exists:
                with suppress(PermissionError):  # a FAT card has no modes
                    os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename in (None, draft) and error.errno:
            error.filename = path
        raise
    finally:
        with suppress(OSError):
            os.unlink(draft)
