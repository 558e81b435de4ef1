"""A filter's parameters, checked. Those that are left to be chosen from the data stay None."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import choose
from ..checks import number, one_of, whole
from ..cores.boards import resolve_core
from ..cores.filter import FilterCore
from .inputs import Form
from .scaling import check_parameter
from .variants import KNLMS_FAMILY, MAX_HORIZON, VARIANTS, Delays, plan_delays

KERNELS = ("rbf", "laplacian", "poly", "linear")
# What the filter sees, and what it predicts: changes and the next change, levels and the next change, or
# levels and the target itself. Levels have their mean removed.
PREPROCESSING = ("differences", "levels", "centred")
FLOAT32: np.dtype = np.dtype(np.float32)
FLOAT64: np.dtype = np.dtype(np.float64)
MAX_FEATURES = 10_000
MAX_SIZE = 1_000_000
WARMUP = 500
MAX_WARMUP = 100_000


@dataclass(frozen=True, kw_only=True)
class Options:
    variant: str
    backend: str
    core: FilterCore  # on "cpu" it only guides the defaults, so that a model also fits a board
    dtype: np.dtype | None
    delays: Delays
    horizon: int
    preprocess: str | None
    warmup: int
    kernel: str
    degree: int
    coef0: float
    eps: float
    nu: float
    max_size: int | None
    taps: int | None
    lag: int | None
    gamma: float | None
    eta: float | None
    mu0: float | None

    @property
    def on_core(self) -> bool:
        return self.backend != "cpu"

    @property
    def method(self) -> str:
        return "knlms" if self.variant in KNLMS_FAMILY else self.variant

    @property
    def tunable(self) -> tuple[str, ...]:
        """Those of gamma, eta and mu0 that this variant and kernel use."""
        used = {"knlms": ("gamma", "eta", "mu0"), "krls": ("gamma",)}.get(self.method, ("eta",))
        return tuple(name for name in used if name != "gamma" or self.kernel != "linear")

    def check_features(self, features: int) -> None:
        if self.on_core and features > self.core.features:
            raise ValueError(
                f"the model has {features} features but the {self.core.board} core takes "
                f"{self.core.features}; use fewer taps or columns, backend='cpu', or a wider core"
            )
        if features > MAX_FEATURES:
            raise ValueError(
                f"a row has {features:,} features, and the limit is {MAX_FEATURES:,}; is X transposed?"
            )

    def check_size(self, size: int, what: str) -> None:
        if self.on_core and size > self.core.entries:
            raise ValueError(
                f"{what} is {size} but the {self.core.board} core holds {self.core.entries} entries; use a "
                f"smaller dictionary, backend='cpu', or a core with entries >= {size}"
            )


def check_options(params: dict[str, Any], channels: int, form: Form) -> Options:
    forecast = form == "forecast"
    if form == "matrix" and params["taps"] is None:  # each line is a row
        params = {**params, "taps": 1, "lag": params["lag"] or 0}

    def optional(check: Any, name: str, *bounds: float) -> Any:
        return None if params[name] is None else check(name, params[name], *bounds)

    core = resolve_core(params["core"], FilterCore)
    kernel = one_of("kernel", params["kernel"], KERNELS)
    variant = params["variant"]
    if variant is not None:
        one_of("the algorithm", variant, VARIANTS)
    cpu_only = ""  # what keeps this filter off a core
    if variant not in (None, *KNLMS_FAMILY):
        cpu_only = repr(variant)
    elif kernel != "rbf":
        cpu_only = f"the {kernel} kernel"
    backend = (
        "cpu" if cpu_only and params["backend"] == "auto" else choose(params["backend"], FilterCore, core)
    )
    on_core = backend != "cpu"
    if on_core and cpu_only:
        raise ValueError(
            f"{cpu_only} runs only on backend='cpu'; the core has Gaussian KNLMS and its variants"
        )
    if variant is None:
        variant = _best_variant(params["delay"], params["terms"], core, on_core)
    horizon = whole("horizon", params["horizon"], 1, MAX_HORIZON)
    options = Options(
        variant=variant,
        backend=backend,
        core=core,
        dtype=_arithmetic(params["dtype"]),
        delays=plan_delays(variant, params["delay"], params["terms"], horizon, core, on_core),
        horizon=horizon,
        preprocess=one_of("preprocess", params["preprocess"], ("auto", None, *PREPROCESSING)),
        warmup=optional(whole, "warmup", 1, MAX_WARMUP) or WARMUP + horizon - 1,
        kernel=kernel,
        degree=whole("degree", params["degree"], 1, 32),
        coef0=number("coef0", params["coef0"]),
        eps=number("eps", params["eps"], 0),
        nu=number("nu", params["nu"], 0),
        max_size=optional(whole, "max_size", 1, MAX_SIZE),
        taps=optional(whole, "taps", 1, MAX_FEATURES),
        lag=optional(whole, "lag", 0, MAX_HORIZON),
        gamma=optional(number, "gamma", 0),
        eta=optional(number, "eta", 0, np.inf if variant == "lms" else 2),
        mu0=optional(number, "mu0", 0),
    )
    if options.mu0 is not None and options.mu0 > 1:
        raise ValueError(f"mu0 is {options.mu0:g}; a coherence is at most 1")
    if options.delays.coarse and options.delays.terms and kernel not in ("rbf", "laplacian"):
        raise ValueError(f"coarse terms need kernel values from 0 to 1; use terms='exact' with {kernel!r}")
    if forecast and options.lag is not None:
        raise ValueError("lag= is for two signals; to forecast further ahead, use horizon=")
    if not forecast and options.preprocess in ("differences", "levels"):
        raise ValueError(f"preprocess={options.preprocess!r} is for a forecast; with targets use 'centred'")
    if options.preprocess == "differences" and options.taps == 1:
        raise ValueError("preprocess='differences' needs taps of at least 2")
    if options.taps is not None:
        differences = forecast and options.preprocess in ("auto", "differences")
        options.check_features(channels * max(1, options.taps - differences))
    if on_core and options.preprocess is not None and not core.can_replace:
        raise ValueError("the paper's core runs only the textbook filter; pass preprocess=None")
    if on_core:
        for name in ("eta", "eps", "mu0"):
            if (value := getattr(options, name)) is not None:
                check_parameter(name, value, core)
    if options.max_size is not None:
        options.check_size(options.max_size, "max_size")
    return options


def _best_variant(delay: Any, terms: Any, core: FilterCore, on_core: bool) -> str:
    """The most accurate filter that runs at full rate, and that takes the delay in the form given."""
    if delay is not None and not isinstance(delay, tuple | list):
        return "dknlms"
    if terms is not None:
        return "dknlms-ct"
    if on_core:
        return "dknlms-ct" if core.correction_terms else "mdknlms"
    return "knlms" if delay is None else "dknlms-ct"


def _arithmetic(dtype: Any) -> np.dtype | None:
    if dtype is None:
        return None
    for known in (FLOAT32, FLOAT64):
        if dtype is known.type or dtype is known or dtype == known.name:
            return known
    raise ValueError(f"dtype is {dtype!r}; use 'float32' or 'float64'")
