"""Runs known inputs through a core, and compares every bit with the emulator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from . import datasets
from .board import connect
from .cores.base import Core
from .cores.filter_base import FilterBase
from .cores.svm import SvmCore
from .errors import BackendError, HardwareError
from .filters.estimator import KNLMS
from .svm.estimators import SVC, SVR

# Samples for the filter and rows for the SVM. A board gets packets of every size, and a full memory.
SIZES = {"sim": (17_000, 100), "fpga": (2_500_000, 2000)}

Outputs = dict[str, Any]
Case = Callable[[str], Outputs]  # takes the back end


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass
class CoreReport:
    core: str
    backend: str
    fingerprint: str
    build: str = ""  # the report of the overlay's build
    checks: list[Check] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __str__(self) -> str:
        lines = [f"       {line}" for line in self.build.splitlines()]
        lines += [f"  {'ok  ' if c.passed else 'FAIL'} {c.name}: {c.detail}" for c in self.checks]
        return "\n".join([f"{self.core}, fingerprint {self.fingerprint}, on {self.backend!r}", *lines])


def _filter_cases(core: FilterBase, samples: int) -> Iterator[tuple[str, Case]]:
    series = np.resize(datasets.mackey_glass(min(samples, 20_000)), samples).astype(np.float32)
    short = series[: min(samples, 1500)]
    taps = min(core.features, 16)
    vectors = np.column_stack([np.roll(short, 3 * tap + 1) for tap in range(taps)])
    heard, sent = (part.astype(np.complex64) for part in datasets.qam16_link(len(short), turn=1e-4))
    # So high a threshold fills every entry.
    textbook: dict[str, Any] = {"gamma": 12 / taps, "mu0": 0.98, "eta": 0.02, "preprocess": None}

    def learn(data: tuple[np.ndarray, ...], options: dict[str, Any], backend: str) -> Outputs:
        model = KNLMS(**options, backend=backend, core=core)
        predictions = model.learn(*data)
        found = {"predictions": predictions, "frozen predictions": model.predict(data[0][-50:])}
        return found | {"dictionary": model.state_.centres, "weights": model.state_.weights}

    def equalise(options: dict[str, Any], backend: str) -> Outputs:
        model, half = KNLMS(**options, backend=backend, core=core), len(heard) // 2
        model.learn(heard[:half], sent[:half])
        soft, state = model.equalise(heard[half:], "qam16"), model.state_
        return {"soft outputs": soft, "weights": state.weights, "phases": state.phases}

    def case(*data: np.ndarray, **options: Any) -> Case:
        return partial(learn, data, textbook | options)

    if core.max_delay < core.full_rate_delay:
        textbook |= {"variant": "dknlms", "delay": core.max_delay}
    yield "float32 series", case(series, taps=taps)
    yield "int16 series", case((short * 4096).astype(np.int16), taps=taps, gamma=12 / taps / 4096**2)
    yield "feature vectors, no delay", case(vectors, short, variant="knlms", delay=None)
    yield "two signals", case(short, np.roll(short, 5) ** 2, taps=taps, lag=0)

    # Half of the slots take linear taps, and the rest a dictionary.
    if (pairs := min(core.linear_taps, core.slots // 2) // 2) and core.outputs == 2 and core.features > 1:
        mixed = textbook | {"taps": pairs, "lag": min(2, pairs - 1), "kernel_taps": [0], "linear": True}
        yield "complex signals, linear taps", case(heard, sent, **mixed)
        yield "decisions and phase loop", partial(equalise, mixed | {"eta": 0.2})
        yield "chosen from the data", partial(learn, (short,), {})


def _svm_cases(core: SvmCore, rows: int) -> Iterator[tuple[str, Case]]:
    features = min(core.feature_lanes, core.max_features)
    rows = min(rows, core.capacity(features) // 2)  # regression has two variables for each
    points = np.random.default_rng(0).uniform(-1, 1, (rows + 10, features))
    values = np.sin(3 * points[:, 0]) + points[:, 1] * points[:, -1]

    def fit(cls: Any, targets: np.ndarray, options: dict[str, Any], backend: str) -> Outputs:
        model = cls(**options, backend=backend, core=core).fit(points[:rows], targets[:rows])
        decide = model.decision_function if cls is SVC else model.predict
        return {
            "coefficients": model.dual_coef_,
            "bias": model.intercept_,
            "decisions": decide(points[rows:]),
        }

    labels = values > np.median(values[:rows])
    yield "Gaussian classifier", partial(fit, SVC, labels, {})
    yield (
        "linear classifier",
        partial(fit, SVC, labels, {"kernel": "linear", "C": 0.1, "second_order": False}),
    )
    yield "polynomial classifier", partial(fit, SVC, labels, {"kernel": "poly", "degree": 2, "coef0": 1.0})
    yield "Gaussian regression", partial(fit, SVR, values, {})


def _cases(core: Core, backend: str, size: int | None) -> Iterator[tuple[str, Case]]:
    samples, rows = SIZES[backend]
    assert isinstance(core, FilterBase | SvmCore)
    return (
        _filter_cases(core, size or samples)
        if isinstance(core, FilterBase)
        else _svm_cases(core, size or rows)
    )


def _as_float64(array: np.ndarray) -> np.ndarray:
    return np.ravel(array).astype(np.result_type(array, np.float64)).view(np.float64)


def _compare(got: Outputs, wanted: Outputs) -> tuple[bool, str]:
    for name, expected in wanted.items():
        if got[name].shape != expected.shape:
            return False, f"the {name} have shape {got[name].shape}, and the emulator's {expected.shape}"
        ours, theirs = (_as_float64(array) for array in (got[name], expected))
        if (wrong := np.flatnonzero(ours.view(np.int64) != theirs.view(np.int64))).size:
            at = wrong[0]
            return False, (
                f"{wrong.size:,} of {ours.size:,} values of the {name} differ; "
                f"the first is [{at}], {float(ours[at])!r} in place of {float(theirs[at])!r}"
            )
    return True, f"all {sum(array.size for array in wanted.values()):,} values equal the emulator's"


def selftest(core: Core, backend: str, size: int | None = None) -> CoreReport:
    """Each failure, of the board or of a comparison, goes into the report. `size` is in samples or rows."""
    report = CoreReport(repr(core), backend, f"{core.fingerprint:08x}")
    try:
        with connect(backend, core) as link:
            loaded = f"identity, version and sizes match, {link.clock_mhz:.1f} MHz"
            report.build = link.build_report
    except (BackendError, HardwareError) as error:
        report.checks.append(Check("overlay", False, str(error)))
        return report
    report.checks.append(Check("overlay", True, loaded))

    for name, case in _cases(core, backend, size):
        wanted = case("emulator")
        try:
            report.checks.append(Check(name, *_compare(case(backend), wanted)))
        except Exception as error:  # a faulty core can upset its driver in any way
            report.checks.append(Check(name, False, f"{type(error).__name__}: {error}"))
    return report
