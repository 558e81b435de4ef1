"""The filter core's integer arithmetic in C. It gives the same bits as the gateware."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._native import ffi, lib
from ..cores.filter import FilterCore
from .engine import CoreSettings, FloatSettings, Schedule
from .native import NativeEngine, native_levels, native_schedule

_SETTINGS = [name for name, _ in ffi.typeof("kaf_core_settings").fields]
_FORMATS = [name for name, field in ffi.typeof("kaf_core_format").fields if field.type.kind == "primitive"]


class EmulatorEngine(NativeEngine):
    def __init__(self, settings: CoreSettings, core: FilterCore) -> None:
        self._core = core
        schedule, native = native_schedule(settings.schedule), self._native_settings(settings)
        native_format, _tables = _native_format(core)
        super().__init__(
            lib.kaf_filter_new_core(schedule, native, native_format), settings.schedule, np.int64
        )

    def configure(self, settings: FloatSettings | CoreSettings) -> None:
        if not isinstance(settings, CoreSettings):
            raise ValueError("the emulator takes only a core's settings")
        native = self._native_settings(settings)
        lib.kaf_filter_configure_core(self._handle, self._reschedule(settings.schedule), native)

    def _native_settings(self, settings: CoreSettings) -> Any:
        _check_capacity(settings.schedule, self._core)
        if settings.eps < 1:
            raise ValueError(f"a core's code for eps must be at least 1, not {settings.eps}")
        return ffi.new("kaf_core_settings *", [int(getattr(settings, name)) for name in _SETTINGS])


def _check_capacity(schedule: Schedule, core: FilterCore) -> None:
    if schedule.max_size is None or schedule.max_size > core.entries:
        raise ValueError(f"max_size is {schedule.max_size}, but the core holds {core.entries} entries")


@lru_cache(maxsize=32)
def _native_format(core: FilterCore) -> tuple[Any, dict[str, Any]]:
    """The C structure, and the tables that it points to."""
    tables = {
        name: ffi.from_buffer("int32_t[]", np.ascontiguousarray(getattr(core, name), np.int32))
        for name in ("kernel_table", "norm_table", "reciprocal_table")
    }
    formats = {name: getattr(core, name, getattr(core, name.upper(), 0)) for name in _FORMATS}
    coarse = ffi.NULL if core.exact_terms else native_levels(core.coarse_levels, core.coarse_fraction)
    return ffi.new("kaf_core_format *", {**formats, **tables, "coarse": coarse}), tables
