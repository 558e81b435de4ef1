"""`pynq_kaf.KNLMS`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import whole
from ..cores.filter import FilterCore
from ..errors import NotFittedError
from ..estimator import PARAMETER, Estimator, flat_params
from .filter import Filter, describe
from .inputs import Samples, prepare, signal, with_inputs
from .stream import Stream

if TYPE_CHECKING:
    from .lending import Buffers

ADJUSTABLE = ("eta", "eps", "mu0", "backend", "core")  # while a model goes on learning
MAX_STEPS = 1_000_000


class KNLMS(Estimator):
    """A kernel adaptive filter. It learns online, and keeps its state from call to call.

    Any of `taps`, `lag`, `gamma`, `eta` and `mu0` that is left out is chosen from the first `warmup` rows,
    which are 500 unless given.

    variant     "knlms", "dknlms", "mdknlms", "dknlms-dg", "dknlms-ct", "lms", "nlms" or "krls". Left out, it
                is the most accurate that the back end runs at full rate.
    taps        Samples of each channel in a row. A matrix with targets has 1 unless told otherwise.
    horizon     How many samples ahead the target lies.
    lag         With two signals, how many samples the target is behind the newest input.
    gamma       The kernel is exp(-gamma * |x - z|^2).
    eta, eps    The step size, and the regulariser of its normalisation.
    mu0         A row enters the dictionary when all its kernel values are below this.
    max_size    The dictionary's limit.
    delay       `d` for "dknlms", and `(dictionary, weights)` for the other delayed variants.
    terms       For "dknlms-ct": "exact", "coarse", or a list of how far back the terms reach.
    kernel      "rbf", or on "cpu" also "laplacian", "poly" (with `degree` and `coef0`) or "linear".
    nu          The admission threshold of "krls".
    preprocess  "auto" picks "differences", "levels" or "centred". None is the textbook algorithm.
    backend     "auto", "cpu", "emulator", "sim" or "fpga".
    core        A board's name or a `FilterCore`, for the last three.
    dtype       The arithmetic of "cpu": "float32" or "float64". Left out, it follows the data.
    """

    def __init__(
        self,
        variant: str | None = None,
        *,
        taps: int | None = None,
        horizon: int = 1,
        lag: int | None = None,
        gamma: float | None = None,
        eta: float | None = None,
        eps: float = 0.05,
        mu0: float | None = None,
        max_size: int | None = None,
        delay: int | tuple[int, int] | None = None,
        terms: str | Iterable[int] | None = None,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        nu: float = 5e-3,
        preprocess: str | None = "auto",
        warmup: int | None = None,
        backend: str = "auto",
        core: str | FilterCore | None = None,
        dtype: Any = None,
    ) -> None:
        self._store(locals())
        self._stream: Stream | None = None
        self._params: dict[str, Any] | None = None  # those that the stream has, once any has been set anew

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and self._stream is not None and self._params is None:
            self._params = self.get_params()
        super().__setattr__(name, value)

    def learn(self, X: Any, y: Any = None, *, inputs: Any = None) -> np.ndarray:
        """Learn from more samples, and return the prediction that was made for each before learning it.

        `learn(series)` forecasts, helped by any other channels in `inputs`. `learn(signal, targets)` taps
        one signal to predict another. `learn(X, y)` takes a row of features for each target.
        """
        return self._learn(prepare(X, y, inputs))

    def partial_fit(self, X: Any, y: Any = None, *, inputs: Any = None) -> "KNLMS":
        self.learn(X, y, inputs=inputs)
        return self

    def fit(self, X: Any, y: Any = None, *, inputs: Any = None) -> "KNLMS":
        """Forget all that was learned, and learn from these samples."""
        fresh = type(self)(**self.get_params())
        fresh.partial_fit(X, y, inputs=inputs)._running()
        self._stream, self._params = fresh._stream, None
        return self

    def stream(self, chunks: Iterable[Any]) -> Iterator[np.ndarray]:
        """Yield the predictions for each chunk of a stream, which need never end. A chunk is X or (X, y)."""
        for chunk in chunks:
            yield self.learn(*chunk) if isinstance(chunk, tuple) else self.learn(chunk)

    @contextmanager
    def buffers(self, size: int, dtype: Any = "float32") -> Iterator["Buffers"]:
        """Lend buffers for `size` samples of a series, float32 or int16. On a board they are the DMA's own.

        with model.buffers(1_000_000) as buffers:
            file.readinto(buffers.samples)
            predictions = buffers.learn()
        """
        from .lending import Buffers

        lent = Buffers(self, size, dtype)
        try:
            yield lent
        finally:
            lent.close()

    def predict(self, X: Any, *, inputs: Any = None) -> np.ndarray:
        """Predict without learning, for each run of `taps` samples in a signal or each row of a matrix."""
        stream, running = self._running()
        x, taps = signal(X, "X"), running.layout.taps
        as_rows = stream.channels == 1 and x.ndim == 2 and x.shape[1] == taps
        if not as_rows:
            x = with_inputs(x, inputs) if stream.forecast and inputs is not None else x
            _check_channels(stream, x, taps)
            if len(x) < taps:
                raise ValueError(f"X has {len(x)} samples, and one row takes {taps}")
        return stream.predict(running, x, as_rows)

    def forecast(self, steps: int) -> np.ndarray:
        """The next `steps` values of the series, each predicted from those before it. Nothing is learned."""
        stream, running = self._running()
        steps, horizon = whole("steps", steps, 1, MAX_STEPS), stream.options.horizon
        if not stream.forecast:
            raise ValueError("this model learned from separate targets, so it has no series to continue")
        if stream.channels > 1 and steps > horizon:
            raise ValueError(f"steps is {steps}, but the other inputs are known only for horizon={horizon}")
        reach = running.layout.taps + horizon - 1
        known = stream.x[-reach:].astype(np.float64)
        if not np.isfinite(known).all():
            raise ValueError(f"the series has a gap in its last {reach} samples; learn more of it first")
        future = []
        for _ in range(0, steps, horizon):
            future.append(stream.predict(running, known, False))
            if stream.channels == 1:
                known = np.concatenate((known, future[-1]))[-reach:]
        return np.concatenate(future)[:steps]

    def score(self, X: Any, y: Any) -> float:
        """R squared of `predict(X)`, as scikit-learn's regressors give it."""
        predictions, targets = self.predict(X), signal(y, "y").astype(np.float64)
        if targets.shape != predictions.shape:
            raise ValueError(f"y has shape {targets.shape}, but X gives {len(predictions)} predictions")
        return 1 - float(np.mean((targets - predictions) ** 2) / (targets.var() or 1))

    @property
    def dictionary_(self) -> np.ndarray:
        """The entries, one in each row, in the data's units. With "differences" they are differences."""
        running = self._running()[1]
        settings = running.design.settings(running.options)
        return running.flushed().centres / (settings.input_scale or 1.0) + (settings.input_offset or 0.0)

    @property
    def weights_(self) -> np.ndarray:
        """One weight for each entry, or for LMS each feature, with every pending update applied."""
        return self._running()[1].flushed().weights.astype(np.float64)

    @property
    def scales_(self) -> np.ndarray:
        """The factor on each feature inside the kernel. It is 1 unless preprocessing scaled the columns."""
        running = self._running()[1]
        return np.array(
            running.design.settings(running.options).input_scale or [1.0] * running.layout.features
        )

    @property
    def params_(self) -> dict[str, Any]:
        """The parameters in use, chosen ones included, as keywords for `run()`."""
        running = self._running()[1]
        return describe(running.design, running.options)

    @property
    def backend_(self) -> str:
        return self._running()[0].options.backend

    @property
    def cycles_(self) -> int | None:
        """The core's own count since the model was made or loaded, on "sim" and "fpga"."""
        return self._running()[0].course.cycles

    def _learn(self, samples: Samples, skip_gaps: bool = False) -> np.ndarray:
        x, y, _ = samples
        stream = self._stream if self._params is None else self._adjusted()
        if stream is None:
            stream = self._new_stream(samples)
        elif stream.forecast != (y is None):
            raise ValueError(
                "this model forecasts its own series, so it takes no y"
                if stream.forecast
                else "this model learns from separate targets, and y is missing"
            )
        elif x.shape[1:] != stream.x.shape[1:]:
            _check_channels(stream, x, 0)
        predictions = stream.learn(x, y, skip_gaps)
        if self._stream is None:
            self._stream = stream
        return predictions

    def _new_stream(self, samples: Samples) -> Stream:
        return Stream(self.get_params(), 1 if samples.x.ndim == 1 else samples.x.shape[1], samples.form)

    def _adjusted(self) -> Stream | None:
        """The stream, with any parameter that has been set since it last ran."""
        if self._params is not None:
            params = self.get_params()
            for name, old in self._params.items():
                if name in ("eta", "mu0") and params[name] is None and old is not None:
                    raise ValueError(
                        f"{name} is chosen only in a warm-up; give a value, or call fit() to start again"
                    )
                if name not in ADJUSTABLE and repr(params[name]) != repr(old):
                    raise ValueError(
                        f"{name} was changed from {old!r} to {params[name]!r}, but a learning model takes "
                        f"changes only to {', '.join(ADJUSTABLE)}; set it back, or call fit() to start again"
                    )
            assert self._stream is not None
            self._stream, self._params = Stream.restore(self._stream.export(), params), None
        return self._stream

    def _running(self) -> tuple[Stream, Filter]:
        stream = self._adjusted()
        running = stream.current() if stream else None
        if stream is None or running is None:
            needed = "" if stream is None else f": its first row takes {stream.course.first + 1} samples"
            raise NotFittedError(
                f"this model has learned nothing yet{needed}; call fit() or learn() with more"
            )
        return stream, running

    def _export(self) -> dict[str, Any]:
        return self._from_version_1(self._state())

    @classmethod
    def _from_version_1(cls, state: dict[str, Any]) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        return {"state": _encode(state, arrays), **arrays}

    @classmethod
    def _restore(cls, flat: dict[str, Any], backend: str | None, core: Any) -> "KNLMS":
        from ..modelfile import decode_version_1

        return cls._from_state(decode_version_1(flat["state"], flat.pop), backend, core)

    def _state(self) -> dict[str, Any]:
        stream = self._adjusted()
        params = {name.removeprefix(PARAMETER): value for name, value in self._export_params().items()}
        if params["dtype"] is not None:
            params["dtype"] = np.dtype(params["dtype"]).name
        if not isinstance(params["terms"], str | None):
            params["terms"] = list(params["terms"])
        return {"params": params, "stream": stream and stream.export()}

    @classmethod
    def _from_state(cls, saved: dict[str, Any], backend: str | None, core: Any) -> "KNLMS":
        model = cls._restore_params(flat_params(saved["params"]), backend, core, FilterCore.from_fields)
        model._stream = saved["stream"] and Stream.restore(saved["stream"], model.get_params())
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._state(), None, None)

    def __sklearn_is_fitted__(self) -> bool:
        return self._stream is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags("regressor", TargetTags(required=False), regressor_tags=RegressorTags())


def _check_channels(stream: Stream, x: np.ndarray, taps: int) -> None:
    if x.shape[1:] == stream.x.shape[1:]:
        return
    expected = f"(samples, {stream.channels})"
    if stream.channels == 1:
        expected = f"(samples,) or (rows, {taps})" if taps else "(samples,)"
    elif stream.forecast:
        expected = f"(samples,), with {stream.channels - 1} more as inputs="
    raise ValueError(f"X has shape {x.shape}, but this model expects {expected}")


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
