"""Idle and loaded watts round a piece of work: from a board's rails, a meter's log or typed figures."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from threading import Event
from typing import Any

import numpy as np

from ..checks import number
from ..cores.boards import detect

# For each board, the sets of rails that it may have, the best first, and what each covers. The names are
# from the makers' sensor configurations. Kria-PYNQ has none, so its one sensor keeps libsensors' own name.
RAILS = {
    "ultra96": {
        "VSYS": "the whole board",
        "INT PSINT_FP PSINT_LP PSAUX PSPLL PSDDR AUX 1V2 3V3 3V3_D": "which is less than the whole board",
    },
    "kv260": {"power1": "the module without its carrier card"},
    "zcu104": {"12V": "the whole board"},
}

SAMPLE_SECONDS = 0.1
MAX_WATTS = 60  # more than any board's supply gives, so a larger figure is in another unit

Meter = str | os.PathLike[str] | float | tuple[float, float] | None
Span = tuple[float, float]


@dataclass(frozen=True)
class Power:
    """A figure that was not measured is None, and `source` then says why."""

    source: str
    idle_watts: float | None = None
    loaded_watts: float | None = None
    calls: int = 0  # of the work, in `seconds`. With nothing to measure, the work is not run.
    seconds: float = 0.0
    rails: dict[str, tuple[float, float]] = field(default_factory=dict)  # each one's idle and loaded watts

    def joules_each(self, per_second: float) -> float | None:
        """The loaded energy for each of some items, such as samples, that the work does at this rate."""
        return None if self.loaded_watts is None else self.loaded_watts / per_second

    def __str__(self) -> str:
        if self.loaded_watts is None:
            return f"not measured: {self.source}"
        idle = "idle not measured" if self.idle_watts is None else f"{self.idle_watts:.2f} W idle"
        return f"{idle}, {self.loaded_watts:.2f} W loaded ({self.source})"


def measure(work: Callable[[], object], seconds: float = 10.0, meter: Meter = None) -> Power:
    """Rest for `seconds`, then call `work` again and again for as long, and average the power in each.

    `meter` is None for the board's own rails; or the loaded watts, or the pair (idle, loaded), read off an
    external meter; or the path of a log that such a meter is writing, with a column of times (Unix
    seconds or ISO dates, by this computer's clock) and a column of watts.
    """
    seconds = number("seconds", seconds, above=0)
    if meter is None:
        return _from_rails(work, seconds)
    if isinstance(meter, str | os.PathLike):
        return _from_log(work, seconds, meter)
    idle, loaded = meter if isinstance(meter, tuple) else (None, meter)
    idle = None if idle is None else number("the idle watts", idle, 0, MAX_WATTS)
    loaded = number("the loaded watts", loaded, 0, MAX_WATTS)
    calls, (start, end) = _repeat(work, seconds)
    return Power("typed in", idle, loaded, calls, end - start)


def _repeat(work: Callable[[], object], seconds: float) -> tuple[int, Span]:
    calls, start, began = 0, time.time(), time.perf_counter()
    while not calls or time.perf_counter() - began < seconds:
        work()
        calls += 1
    return calls, (start, start + time.perf_counter() - began)


def _sensors() -> tuple[dict[str, Any], str]:
    """This board's sensors, and what they cover. Only their names tell the two Ultra96 versions apart."""
    for names, covers in RAILS.get(detect() or "", {}).items():
        import pynq

        rails = pynq.get_rails()
        if sensors := {
            name: rails[name].power for name in names.split() if name in rails and rails[name].power
        }:
            return sensors, covers
    return {}, ""


def _averaged(sensors: dict[str, Any], during: Callable[[], Any]) -> tuple[np.ndarray, Any]:
    """The mean of each sensor while `during()` runs, and its result."""
    done = Event()

    def sample() -> np.ndarray:
        readings: list[list[float]] = []
        while not done.wait(SAMPLE_SECONDS) or not readings:
            readings.append([sensor.value for sensor in sensors.values()])
        return np.mean(readings, axis=0)

    with ThreadPoolExecutor(1) as pool:
        means = pool.submit(sample)
        try:
            result = during()
        finally:
            done.set()
    return means.result(), result


def _from_rails(work: Callable[[], object], seconds: float) -> Power:
    way_out = "give a meter's log or type its reading"
    sensors, covers = _sensors()
    if not sensors:
        return Power(f"this machine has no power rail with a sensor; {way_out}")
    idle, _ = _averaged(sensors, lambda: time.sleep(seconds))
    loaded, (calls, (start, end)) = _averaged(sensors, lambda: _repeat(work, seconds))
    if not (idle.sum() > 0 and loaded.sum() > 0):
        return Power(f"the sensors of {', '.join(sensors)} give no reading; {way_out}")
    source = f"rail{'s' * (len(sensors) > 1)} {' + '.join(sensors)}, {covers}"
    rails = dict(zip(sensors, zip(idle.tolist(), loaded.tolist())))
    return Power(source, float(idle.sum()), float(loaded.sum()), calls, end - start, rails)


def _read_log(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    from ..files import read_series

    log = read_series(path)
    if log.labels is None:
        raise ValueError(
            f"{path} has no column of times; a meter's log needs one named 'time', and the watts"
        )
    if not 0 < (typical := np.nanmedian(log.values)) < MAX_WATTS:
        raise ValueError(f"in {path}, {log.name!r} is typically {typical:g}; it must be in watts")
    if log.labels.dtype.kind != "S":
        return log.labels, log.values
    dates = (datetime.fromisoformat(text.decode().replace("Z", "+00:00")) for text in log.labels)
    return np.array([date.timestamp() for date in dates]), log.values


def _from_log(work: Callable[[], object], seconds: float, path: str | os.PathLike[str]) -> Power:
    _read_log(path)  # so that a wrong file is refused before the wait
    _, rest = _repeat(lambda: time.sleep(seconds), 0)
    calls, busy = _repeat(work, seconds)
    times, watts = _read_log(path)
    idle, loaded = (watts[(start <= times) & (times <= end) & (watts > 0)] for start, end in (rest, busy))
    if not (idle.size and loaded.size):
        return Power(
            f"{path} has no readings from the time of the run; keep the meter logging to it, by this "
            "computer's clock"
        )
    return Power(f"meter log {path}", float(idle.mean()), float(loaded.mean()), calls, busy[1] - busy[0])
