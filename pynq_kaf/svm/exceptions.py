"""Warnings and errors that scikit-learn's users catch under scikit-learn's names."""

import sys
import warnings
from functools import cache
from typing import Any


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its tolerance."""


class DataConversionWarning(UserWarning):
    """The input was reshaped."""


class HostFinishWarning(UserWarning):
    """A core's fit failed the float64 check, and the CPU finished it."""


def compatible(ours: type) -> Any:
    """`ours`, or once scikit-learn is loaded, a subclass that is also its class of that name."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    return ours if theirs is None else _both(ours, theirs)


@cache
def _both(ours: type, theirs: type) -> type:
    fields = {"__module__": ours.__module__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), fields)


def warn(kind: type, message: str) -> None:
    """Warn, at the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pynq_kaf."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, compatible(kind), stacklevel=level)
