"""The exceptions that the package raises beside ValueError, TypeError and OSError."""


class BackendError(RuntimeError):
    """The back end that was asked for cannot run here."""


class HardwareError(RuntimeError):
    """The board, real or simulated, failed during a call. The model is as it was before the call."""


class RangeError(ValueError):
    """The data do not fit the number formats in use."""


class DivergenceError(ArithmeticError):
    """A filter's weights grew without bound. The model is as it was before the call."""


class NotFittedError(ValueError, AttributeError):
    """The model has seen no data yet."""
