"""Users' data in and out: arrays, tables and files. See docs/files.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .arrays import as_numbers

if TYPE_CHECKING:
    from .labelled import Labelled, read_labelled
    from .series import Series, read_series
    from .writing import write_columns

__all__ = ["Labelled", "Series", "as_numbers", "read_labelled", "read_series", "write_columns"]

# These load on first use, so that work on arrays does not wait for the readers.
_MODULES = {
    "Labelled": "labelled",
    "read_labelled": "labelled",
    "Series": "series",
    "read_series": "series",
    "write_columns": "writing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
