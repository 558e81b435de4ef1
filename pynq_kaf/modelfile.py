"""The model file: an uncompressed .npz with a JSON description and plain arrays. See docs/files.md."""

import json
import os
import zipfile
from collections.abc import Callable
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np

from . import __version__
from .errors import BackendError, HardwareError
from .estimator import Estimator, Flat
from .files.atomic import replacing
from .files.npy import read_array

FORMAT = "pynq_kaf model"
VERSION = 2
MAX_BYTES = 4 << 30
MAX_DESCRIPTION_BYTES = 64 << 20
MAX_ARRAYS = 100_000


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write `model` to exactly `path`. A save that fails leaves the old file whole."""
    flat = model._export()
    if search := getattr(model, "search_", None):
        flat = {**flat, "search": search._asdict()}
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in flat.items() if _is_array(value)}
    description = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "class": _public_name(type(model)),
        "values": {name: value for name, value in flat.items() if name not in arrays},
        "arrays": list(arrays),
    }
    arrays["model"] = np.frombuffer(json.dumps(description, allow_nan=False, default=_plain).encode(), "u1")
    sizes = {name: array.nbytes for name, array in arrays.items()}
    _check_limits(sum(sizes.values()), sizes["model"], len(sizes))
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str], backend: str | None = None, core: Any = None) -> Any:
    """The model saved in `path`. A `backend` or `core` replaces the one that it was saved with."""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            model_class, flat = _read(file)
        except Exception as error:  # zipfile and json have many ways to reject damaged bytes
            raise _refusal(path, error) from error
    try:
        search = flat.pop("search", None)
        model = model_class._restore(flat, backend, core)
        if search:
            from .tuning.search import Search

            vars(model)["search_"] = Search(**search | {"failures": tuple(search.get("failures", ()))})
        return model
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


def _read(file: BinaryIO) -> tuple[type[Estimator], Flat]:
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
        if description["version"] not in (1, VERSION):
            raise ValueError(
                f"it has format version {description['version']!r:.20}, and pynq_kaf {__version__} reads "
                f"versions 1 and {VERSION}; upgrade pynq_kaf"
            )
        model_class = _model_class(description["class"])
        if model_class is None:
            raise ValueError(f"pynq_kaf {__version__} has no model called {description['class']!r:.40}")
        if description["version"] == 1:
            return model_class, model_class._from_version_1(decode_version_1(description["state"], take))
        arrays = {name: take(name) for name in description["arrays"]}
        return model_class, description["values"] | {k: a if a.ndim else a.item() for k, a in arrays.items()}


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


def _is_array(value: Any) -> bool:
    """A number that is not finite, which JSON lacks, is stored as an array without dimensions."""
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    return isinstance(value, float | np.floating) and not np.isfinite(value)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a model file cannot hold {value!r:.60}; use numbers or text for labels and parameters")


def decode_version_1(value: Any, take: Callable[[str], np.ndarray]) -> Any:
    """Version 1 is nested, and wraps what JSON lacks in an object whose one key starts with "$"."""
    if isinstance(value, list):
        return [decode_version_1(item, take) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: decode_version_1(item, take) for key, item in value.items()}
    builders: dict[Any, Callable[..., Any]] = {
        "$array": take,
        "$objects": lambda items: np.array(items, object),
        "$dict": dict,
        "$tuple": tuple,
        "$float": float,
    }
    tag = next(iter(value), None)
    return builders[tag](value[tag]) if tag in builders else value
