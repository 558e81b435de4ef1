"""scikit-learn's estimator conventions, without importing it: the boards do not have it."""

import inspect
import os
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, ClassVar

from .cores.base import Core


class Estimator:
    """Constructor arguments are stored unchanged under their own names, and checked when fitting."""

    _defaults: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        cls._defaults = {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()`."""
        vars(self).update({name: value for name, value in arguments.items() if name != "self"})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults}

    def set_params(self, **params: Any) -> Any:
        known = self._defaults
        if unknown := [name for name in params if name not in known]:
            raise ValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {', '.join(known)}"
            )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults
        changed = (f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one `.npz` file, atomically. `pynq_kaf.load` reads it."""
        from .modelfile import save

        save(self, path)

    def _saved_params(self) -> dict[str, Any]:
        """The parameters, with a core's description as its fields."""
        params = self.get_params()
        if isinstance(params["core"], Core):
            params["core"] = asdict(params["core"])
        return params

    @classmethod
    def _from_saved_params(
        cls, params: dict[str, Any], backend: str | None, core: Any, describe: Callable[[dict[str, Any]], Any]
    ) -> Any:
        """An unfitted model. `describe` turns a saved core's fields back into its description."""
        saved_core = describe(params["core"]) if isinstance(params["core"], dict) else params["core"]
        return cls(**{**params, "backend": backend or params["backend"], "core": core or saved_core})

    def _export(self) -> dict[str, Any]:
        """All that a model file holds: nested dicts of arrays and JSON values, in the user's units."""
        raise NotImplementedError

    @classmethod
    def _restore(cls, saved: dict[str, Any], backend: str | None, core: Any) -> "Estimator":
        """The inverse of `_export`. A `backend` or `core` that is not None replaces the saved one."""
        raise NotImplementedError
