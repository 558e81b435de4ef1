"""The engine that runs a filter in the gateware, on a board or on the simulated one."""

from dataclasses import dataclass, field

import numpy as np

from ..board import connect
from ..board.link import Link
from ..checks import whole
from ..cores.filter import FilterCore
from ..cores.filter_state import empty_state, load_packet, read_state
from .engine import CoreSettings, FloatSettings, Halt, Outcome, Rows, State
from .transfer import Transfer

_COUNTERS = ("cycles", "replacements", "skipped")


@dataclass
class _Resident:
    """What the core holds, as far as the last engine to use it knows."""

    state: State | None = None
    settings: dict[str, int] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTERS, 0))

    def advance(self, link: Link, counter: str) -> int:
        """How far a counter has moved since it was last read."""
        before, self.counters[counter] = self.counters[counter], link.read(counter)
        return (self.counters[counter] - before) % (1 << link.core.registers[counter].width)


class HardwareEngine:
    """The host keeps the state after every run, and the core only a copy, so a fault loses nothing.

    A `State` is never changed in place, so its identity says what the core has.
    """

    def __init__(self, settings: CoreSettings, core: FilterCore, backend: str) -> None:
        self._core, self._backend = core, backend
        self.cycles: int | None = 0
        self._schedule = settings.schedule
        self._state = self._marked = empty_state(self._schedule.features, self._schedule.weight_delay)
        self.configure(settings)

    def configure(self, settings: FloatSettings | CoreSettings) -> None:
        if not isinstance(settings, CoreSettings):
            raise ValueError("the gateware takes only a core's settings")
        old, new = self._schedule, settings.schedule
        if (new.features, new.weight_delay) != (old.features, old.weight_delay):
            raise ValueError("the features and the weight delay of a filter cannot change")
        self._registers, self._schedule = _register_values(settings, self._core), new

    def run(self, rows: Rows, out: np.ndarray) -> Outcome:
        if not rows.length:
            return Outcome(0, Halt.NONE, 0)
        with connect(self._backend, self._core) as link:
            resident = self._prepare(link)
            transfer = Transfer(self._core, self._schedule, rows, out)
            link.stream(transfer.packets(link.max_packet_bytes))
            skipped = resident.advance(link, "skipped") if self._schedule.skip_gaps else 0
            state = self._state
            if transfer.halt != Halt.OVERFLOW and rows.y is not None:
                replaced = resident.advance(link, "replacements") if self._schedule.replace else 0
                resident.state = state = read_state(link.exchange, state, link.read("size"), replaced)
            elif not transfer.halt:
                resident.state = state
            cycles = resident.advance(link, "cycles")
        self._state, self.cycles = state, (self.cycles or 0) + cycles
        return Outcome(transfer.done, transfer.halt, skipped)

    def _prepare(self, link: Link) -> _Resident:
        """Give the core whatever it lacks of the settings and the state."""
        resident = link.token if isinstance(link.token, _Resident) else _Resident()
        stale = resident.state is not self._state
        if stale:
            link.reset()
            link.token = resident = _Resident(settings=resident.settings)
        resident.state = None
        known = resident.settings
        if known is not self._registers:
            link.write(**{name: value for name, value in self._registers.items() if known.get(name) != value})
        resident.settings = self._registers
        if stale and not _is_new(self._state):
            link.exchange(load_packet(self._core, self._state), 1)
        return resident

    def save(self) -> State:
        return self._state

    def load(self, state: State) -> None:
        size, schedule = len(state.weights), self._schedule
        whole("the dictionary's size", size, 0, self._core.entries)
        shapes = state.centres.shape, state.kernels.shape
        if shapes != ((size, schedule.features), (schedule.weight_delay - 1, size)):
            raise ValueError("this state is of a filter with other features or another weight delay")
        self._state = state

    def mark(self) -> None:
        self._marked = self._state

    def rollback(self) -> None:
        self._state = self._marked


def _is_new(state: State) -> bool:
    counters = (state.weights.size, state.pointer, state.phase, state.guard_left)
    return not (any(counters) or np.any([state.errors, state.gains, state.steps]))


def _register_values(settings: CoreSettings, core: FilterCore) -> dict[str, int]:
    schedule = settings.schedule
    values = {**vars(settings), **vars(schedule)}
    values["active_features"] = whole("the number of features", schedule.features, 1, core.features)
    whole("max_size", schedule.max_size, 1, core.entries)
    for name in ("dictionary_delay", "weight_delay", "guard"):
        whole(name, values[name], 1, core.max_delay)
    values["terms"] &= (1 << min(schedule.weight_delay - 1, core.correction_terms)) - 1
    return {
        r.name: int(values[r.name]) for r in core.registers if r.access == "setting" and r.name != "reset"
    }
