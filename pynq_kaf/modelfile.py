"""The model file: an uncompressed .npz with a JSON description and plain arrays. See docs/files.md."""

import json
import os
import zipfile
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np

from . import __version__
from .errors import BackendError, HardwareError
from .estimator import Estimator
from .files.atomic import replacing
from .files.npy import read_array

FORMAT = "pynq_kaf model"
VERSION = 1
MAX_BYTES = 4 << 30
MAX_DESCRIPTION_BYTES = 64 << 20
MAX_ARRAYS = 100_000


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write `model` to exactly `path`. A save that fails leaves the old file whole."""
    arrays: dict[str, Any] = {}
    description = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "class": _public_name(type(model)),
        "state": _encode(model._export(), arrays),
    }
    arrays["model"] = np.frombuffer(json.dumps(description, allow_nan=False).encode(), np.uint8)
    sizes = {name: array.nbytes for name, array in arrays.items()}
    _check_limits(sum(sizes.values()), sizes["model"], len(sizes))
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str], backend: str | None = None, core: Any = None) -> Any:
    """The model saved in `path`. A `backend` or `core` replaces the one that it was saved with."""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            model_class, state = _read(file)
        except Exception as error:  # zipfile and json have many ways to reject damaged bytes
            raise _refusal(path, error) from error
    try:
        return model_class._restore(state, backend, core)
    except (BackendError, HardwareError):
        raise
    except Exception as error:
        raise _refusal(path, error) from error


def _refusal(path: str | os.PathLike[str], error: Exception) -> ValueError:
    if isinstance(error, ValueError) and type(error).__module__.startswith(("builtins", __package__)):
        return ValueError(f"cannot load the model in {path}: {error}")
    return ValueError(
        f"cannot load the model in {path}: it is damaged, or not a pynq_kaf model file "
        f"({type(error).__name__}: {error!s:.200}); use another copy, or save the model again"
    )


def _read(file: BinaryIO) -> tuple[type[Estimator], dict[str, Any]]:
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        total = sum(member.file_size for member in members.values())
        _check_limits(total, members["model"].file_size, len(members))
        if total > os.fstat(file.fileno()).st_size or any(m.compress_type for m in members.values()):
            raise zipfile.BadZipFile("its arrays are compressed, or larger than the file")

        def take(name: str) -> np.ndarray:
            member = members.pop(name)  # each is read once, so memory is bounded by the file's size
            with archive.open(member) as stream:
                array = read_array(stream, member.file_size)
                if stream.read(1):  # reaching the end is what checks the CRC
                    raise zipfile.BadZipFile(f"{name} is longer than its header says")
                return array

        description = json.loads(take("model").tobytes())
        if description["format"] != FORMAT:
            raise zipfile.BadZipFile("it describes something else")
        if description["version"] != VERSION:
            raise ValueError(
                f"it has format version {description['version']!r:.20}, and pynq_kaf {__version__} reads "
                f"version {VERSION}; upgrade pynq_kaf"
            )
        model_class = _model_class(description["class"])
        if model_class is None:
            raise ValueError(f"pynq_kaf {__version__} has no model called {description['class']!r:.40}")
        return model_class, _decode(description["state"], take)


def _check_limits(total: int, description: int, arrays: int) -> None:
    for found, limit, unit in (
        (total, MAX_BYTES, "bytes"),
        (description, MAX_DESCRIPTION_BYTES, "bytes of description"),
        (arrays, MAX_ARRAYS, "arrays"),
    ):
        if found > limit:
            raise ValueError(f"the model has {found:,} {unit}, and a model file holds at most {limit:,}")


def _model_class(name: str) -> type[Estimator] | None:
    package = import_module(__package__)
    found = getattr(package, name) if name in package.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def _public_name(model_class: type) -> str:
    for parent in model_class.__mro__:
        if _model_class(parent.__name__) is parent:
            return parent.__name__
    raise TypeError(f"{model_class.__name__} is not one of pynq_kaf's models")


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """`value` as JSON. What JSON lacks becomes an object with one key, which starts with "$"."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"$objects": _encode(value.tolist(), arrays)}
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encode(item, arrays) for key, item in value.items()}
        return {"$dict": [_encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, float) and not np.isfinite(value):
        return {"$float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"a model file cannot hold {value!r:.60}; use numbers or text for labels and parameters")


def _decode(value: Any, take: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, take) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _decode(item, take) for key, item in value.items()}
    builders = {
        "$array": take,
        "$objects": lambda items: np.array(items, object),
        "$dict": dict,
        "$tuple": tuple,
        "$float": float,
    }
    tag = next(iter(value), None)
    return builders[tag](value[tag]) if tag in builders else value
