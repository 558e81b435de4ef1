"""Kernel adaptive filters and SVMs for PYNQ boards. Start with `pynq_kaf.run()`."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Each public name and its module. They load on first use, which keeps `import pynq_kaf` quick.
_EXPORTS = {
    "run": "api",
    "load": "modelfile",
    "tune": "tuning",
    "bench": "benchmarking",
    "attach": "board",
    "KNLMS": "filters.estimator",
    "FilterCore": "cores.filter",
    "SVC": "svm.estimators",
    "SVR": "svm.estimators",
    "OneClassSVM": "svm.estimators",
    "solve_qp": "svm.qp",
    "SvmCore": "cores.svm",
    "BackendError": "errors",
    "DivergenceError": "errors",
    "HardwareError": "errors",
    "NotFittedError": "errors",
    "RangeError": "errors",
}
__all__ = [*_EXPORTS, "datasets"]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module(f"{__name__}.datasets")
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
