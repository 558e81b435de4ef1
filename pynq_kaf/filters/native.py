"""The floating-point engine, and the calls into C that it shares with the emulator."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._native import ffi, lib
from ..cores.filter import FilterCore
from .engine import CoreSettings, FloatSettings, Halt, Outcome, Rows, Schedule, State

MAX_TERMS = 64
_TYPES = {
    np.dtype(np.float32): lib.KAF_SAMPLE_FLOAT32,
    np.dtype(np.float64): lib.KAF_SAMPLE_FLOAT64,
    np.dtype(np.int16): lib.KAF_SAMPLE_INT16,
}
_METHODS = {name: getattr(lib, f"KAF_FILTER_{name.upper()}") for name in ("knlms", "lms", "nlms", "krls")}
_KERNELS = {
    name: getattr(lib, f"KAF_FILTER_{name.upper()}") for name in ("rbf", "laplacian", "poly", "linear")
}
_HALTS = tuple(Halt)
_NUMBERS = ("pointer", "phase", "guard_left", "replacements", "peak")
_KRLS_ARRAYS = ("inverse", "projection", "queued_inputs", "queued_targets")
_NO_MEMORY = "the filter's dictionary does not fit in memory; set max_size, or lower mu0"
_buffer, _NULL = ffi.from_buffer, ffi.NULL


class NativeEngine:
    """A `kaf_filter` of the C library. This checks every size, since C trusts them."""

    cycles: int | None = None

    def __init__(self, handle: Any, schedule: Schedule, saved_type: type, method: str = "knlms") -> None:
        if not handle:
            raise MemoryError(_NO_MEMORY)
        self._handle = ffi.gc(handle, lib.kaf_filter_free)
        self._schedule, self._saved_type, self._method = schedule, saved_type, method

    def run(self, rows: Rows, out: np.ndarray) -> Outcome:
        x, y, length, _ = rows
        schedule = self._schedule
        if x.ndim == 1:
            history = len(x) - length
            fits = history >= schedule.features - 1 + schedule.difference_inputs
        else:
            history = -1
            fits = x.shape == (length, schedule.features) and not schedule.difference_inputs
        if not fits or out.size < length or out.dtype.kind != "f":
            raise ValueError(f"x {x.shape} and out {out.shape} do not hold {length} rows for {schedule}")
        if y is not None and (y.size < length or y.dtype != x.dtype):
            raise ValueError(
                f"y must hold {length} values of x's type, {x.dtype}; it has {y.size} of {y.dtype}"
            )
        outcome = lib.kaf_filter_run(
            self._handle,
            _buffer(x),
            _NULL if y is None else _buffer(y),
            _TYPES[x.dtype],
            length,
            history,
            _buffer(out, require_writable=True),
            _TYPES[out.dtype],
        )
        halt = outcome.halt
        if halt == lib.KAF_HALT_MEMORY:
            raise MemoryError(_NO_MEMORY)
        return tuple.__new__(Outcome, (outcome.done, _HALTS[halt], outcome.skipped))

    def mark(self) -> None:
        if not lib.kaf_filter_mark(self._handle):
            raise MemoryError(_NO_MEMORY)

    def rollback(self) -> None:
        lib.kaf_filter_rollback(self._handle)

    def save(self) -> State:
        native = ffi.new("kaf_filter_state *")
        lib.kaf_filter_save(self._handle, native)
        forms = self._forms(native.size, native.queued)
        arrays: dict[str, Any] = {name: np.empty(*form) for name, form in forms.items()}
        for name, array in arrays.items():
            setattr(native, name, ffi.cast("void *", _buffer(array)))
        lib.kaf_filter_save(self._handle, native)
        matrices = {name: arrays.pop(name) for name in _KRLS_ARRAYS if name in arrays}
        return State(**arrays, **{name: getattr(native, name) for name in _NUMBERS}, matrices=matrices)

    def load(self, state: State) -> None:
        size = len(state.centres)
        queued = len(state.matrices.get("queued_targets", ()))
        if not (0 <= state.pointer < max(size, 1) and 0 <= state.phase < 4):
            raise ValueError(
                f"the state's pointer ({state.pointer}) or phase ({state.phase}) is out of range"
            )
        if queued >= self._schedule.weight_delay:
            raise ValueError(f"the state has {queued} queued rows, which is more than its delay allows")
        numbers = {name: getattr(state, name) for name in _NUMBERS}
        native = ffi.new("kaf_filter_state *", {"size": size, "queued": queued, **numbers})
        arrays = []
        for name, (shape, dtype) in self._forms(size, queued).items():
            given = state.matrices.get(name, ()) if name in _KRLS_ARRAYS else getattr(state, name)
            array: np.ndarray = np.ascontiguousarray(given, dtype)
            if array.shape != shape and (array.size or 0 not in shape):
                raise ValueError(
                    f"the state's {name} have shape {array.shape}, and this filter needs {shape}"
                )
            arrays.append(array)
            setattr(native, name, ffi.cast("void *", _buffer(array)))
        if not lib.kaf_filter_load(self._handle, native):
            raise MemoryError(_NO_MEMORY)

    def _forms(self, size: int, queued: int) -> dict[str, tuple[tuple[int, ...], type]]:
        """The shape and type of each array of a state."""
        features, pending = self._schedule.features, self._schedule.weight_delay - 1
        weights = features if self._method in ("lms", "nlms") else size
        shapes = {"centres": (size, features), "weights": (weights,), "kernels": (pending, weights)}
        shapes |= dict.fromkeys(("errors", "gains", "steps"), (pending,))
        if self._method == "krls":
            shapes |= zip(_KRLS_ARRAYS, [(size, size), (size, size), (queued, features), (queued,)])
        forms = {name: (shape, self._saved_type) for name, shape in shapes.items()}
        return {**forms, "waits": ((size,), np.int64), "used": ((size,), np.bool_)}

    def _reschedule(self, schedule: Schedule) -> Any:
        old = self._schedule
        if (schedule.features, schedule.weight_delay) != (old.features, old.weight_delay):
            raise ValueError("a filter's features and weight delay cannot change once it is built")
        native = native_schedule(schedule)
        self._schedule = schedule
        return native


class FloatEngine(NativeEngine):
    """Any filter in float32 or float64, with no limit on its dictionary. KRLS always computes in float64."""

    def __init__(self, settings: FloatSettings, dtype: DTypeLike) -> None:
        native, _arrays = _native_settings(settings)
        handle = lib.kaf_filter_new_float(native_schedule(settings.schedule), native, _TYPES[np.dtype(dtype)])
        super().__init__(handle, settings.schedule, np.float64, settings.method)

    def configure(self, settings: FloatSettings | CoreSettings) -> None:
        if not isinstance(settings, FloatSettings) or settings.method != self._method:
            raise ValueError(f"this engine takes only floating-point settings for {self._method}")
        native, _arrays = _native_settings(settings)
        lib.kaf_filter_configure_float(self._handle, self._reschedule(settings.schedule), native)


def native_schedule(schedule: Schedule) -> Any:
    max_size = 1 if schedule.max_size is None else schedule.max_size
    counts = (schedule.features, max_size, schedule.dictionary_delay, schedule.weight_delay, schedule.guard)
    if min(counts) < 1 or max(schedule.features, schedule.weight_delay) > 1 << 20:
        raise ValueError(f"a size or a delay is out of range in {schedule}")
    terms = schedule.terms & ((1 << (schedule.weight_delay - 1)) - 1)
    if terms >> MAX_TERMS:
        raise ValueError(f"correction terms reach back at most {MAX_TERMS} rows, not {terms.bit_length()}")
    limit = min(schedule.max_size or 0, 2**31 - 1)
    flags = (schedule.replace, schedule.difference_inputs, schedule.difference_target, schedule.skip_gaps)
    return ffi.new("kaf_schedule *", (schedule.features, limit, *counts[2:], terms, *map(bool, flags)))


@cache
def native_levels(levels: tuple[int, ...], fraction: int) -> Any:
    return ffi.new("kaf_coarse_levels *", (len(levels), fraction, levels))


def _native_settings(settings: FloatSettings) -> tuple[Any, list[Any]]:
    """The C structure, and the arrays that must outlive its use."""
    arrays, features = [], settings.schedule.features
    for values in (settings.input_offset, settings.input_scale):
        if len(values) not in (0, features):
            raise ValueError(f"{features} features need as many offsets and scales, not {len(values)}")
        arrays.append(ffi.new("double[]", tuple(values)) if len(values) else _NULL)
    coarse = (
        native_levels(FilterCore.coarse_levels, FilterCore.coarse_fraction)
        if settings.coarse_terms
        else _NULL
    )
    kernel = (_KERNELS[settings.kernel], settings.degree, settings.gamma, settings.coef0)
    learning = (settings.eta, settings.eps, settings.mu0, settings.nu, settings.clip, settings.target_offset)
    return ffi.new(
        "kaf_float_settings *", (_METHODS[settings.method], *kernel, *learning, coarse, *arrays)
    ), arrays
