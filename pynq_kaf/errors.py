"""The package's warnings, and the exceptions that it raises beside ValueError, TypeError and OSError."""

import sys
import warnings
from functools import cache
from typing import Any


class BackendError(RuntimeError):
    """The back end that was asked for cannot run here."""


class HardwareError(RuntimeError):
    """The board, real or simulated, failed during a call. The model is as it was before the call."""


class RangeError(ValueError):
    """The data do not fit the number formats in use."""


class DivergenceError(ArithmeticError):
    """A filter's weights grew without bound. The model is as it was before the call."""


class _SharedWithSklearn(Exception):
    """Once a program has loaded scikit-learn, an instance also belongs to its class of the same name."""

    def __new__(cls: Any, *args: Any) -> Any:
        theirs = getattr(sys.modules.get("sklearn.exceptions"), cls.__name__, Exception)
        return super().__new__(cls if issubclass(cls, theirs) else _both(cls, theirs), *args)


@cache
def _both(ours: Any, theirs: Any) -> Any:
    fields = {"__module__": ours.__module__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), fields)


class NotFittedError(_SharedWithSklearn, ValueError, AttributeError):
    """The model has seen no data yet."""


class ConvergenceWarning(_SharedWithSklearn, UserWarning):
    """A fit stopped short of its tolerance."""


class DataConversionWarning(_SharedWithSklearn, UserWarning):
    """The input was reshaped, or some of it was read as absent."""


class HostFinishWarning(UserWarning):
    """The CPU finished a core's fit, or decided many of its rows."""


def warn(kind: type[Warning], message: str) -> None:
    """Warn, at the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pynq_kaf."):
        level, frame = level + 1, frame.f_back
    warnings.warn(kind(message), stacklevel=level)
