"""Replacing a file in one step."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


def refuse_input(path: str | os.PathLike[str], inputs: Iterable[str]) -> None:
    target = "/dev/stdout" if path == "-" else os.path.expanduser(path)
    if os.path.isfile(target) and any(_is_same(target, source) for source in inputs):
        raise ValueError(f"writing to {path} would overwrite the input; choose another name")


def _is_same(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.exists(other) and os.path.samefile(path, other)


@contextmanager
def replacing(path: str | os.PathLike[str], keep: Iterable[str] = ()) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends, unless that is one of the files to `keep`.

    Standard output, which is "-", and any other open stream, pipe or device is added to instead.
    """
    refuse_input(path, keep)
    is_dash, path = path == "-", os.path.expanduser(path)
    exists = os.path.exists(path)
    standard = 1 if is_dash or _is_same(path, "/dev/fd/1") else 2 if _is_same(path, "/dev/fd/2") else 0
    if standard or (exists and not os.path.isfile(path)) or path.startswith(("/dev/fd/", "/proc/")):
        sys.stdout.flush()
        with open(os.dup(standard) if standard else path, "ab") as stream:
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
