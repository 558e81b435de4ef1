"""The engine that runs a filter in the gateware, on a board or on the simulated one."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..board import Packet, connect
from ..board.link import Link
from ..checks import whole
from ..cores.filter import FilterCore
from ..cores.filter_state import Readout, empty_state, load_packet
from ..cores.filter_stream import HEADER, TRAILER, pack
from .engine import CoreSettings, FloatSettings, Halt, Outcome, Rows, Schedule, State

BEAT_BYTES = 8
FIRST_PACKET_ROWS = 1 << 14  # packets then double, so that the core starts soon and a halt wastes little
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

    A `State` that the engine holds is never changed in place, so its identity says what the core has.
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
            transfer = _Transfer(self._core, self._schedule, rows, out)
            link.stream(transfer.packets(link.max_packet_bytes))
            skipped = resident.advance(link, "skipped") if self._schedule.skip_gaps else 0
            state = self._state
            if transfer.halt != Halt.OVERFLOW and rows.y is not None:
                replaced = resident.advance(link, "replacements") if self._schedule.replace else 0
                readout = Readout(state, link.read("size"), replaced)
                resident.state = state = readout.parse(link.exchange(readout.packet, readout.reply_words))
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
        link.write(**{name: value for name, value in self._registers.items() if known.get(name) != value})
        resident.settings = self._registers
        if stale and not _is_new(self._state):
            link.exchange(load_packet(self._core, self._state), 1)
        return resident

    def save(self) -> State:
        return deepcopy(self._state)

    def load(self, state: State) -> None:
        size, schedule = len(state.weights), self._schedule
        whole("the dictionary's size", size, 0, self._core.entries)
        shapes = state.centres.shape, state.kernels.shape
        if shapes != ((size, schedule.features), (schedule.weight_delay - 1, size)):
            raise ValueError("this state is of a filter with other features or another weight delay")
        self._state = deepcopy(state)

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


class _Transfer:
    """Lays rows out in packets, and gathers the replies. Each packet starts with the samples for its taps."""

    def __init__(self, core: FilterCore, schedule: Schedule, rows: Rows, out: np.ndarray) -> None:
        if rows.x.dtype not in (np.float32, np.int16):
            raise TypeError(f"a core takes float32 or int16, not {rows.x.dtype}")
        self.done, self.halt = 0, Halt.NONE
        self._rows, self._out, learning = rows, out, rows.y is not None
        self._older = len(rows.x) - rows.length
        self._width, horizon = 1, 0  # of a row, in samples
        if rows.x.ndim == 2:  # to the core, a series in which each target follows its features
            self._width, horizon = schedule.features + learning, int(learning)
            self._fill, lead, gap = self._fill_vectors, self._width - 1, self._width - 1
            self._extra = 0
        elif learning and not 0 < rows.horizon <= core.max_delay:
            self._width = 2
            self._fill, lead, gap = self._fill_pairs, self._older, 0
            self._extra = 2 * lead
        else:
            horizon = rows.horizon if learning else 0
            self._fill, lead, gap = self._fill_series, self._older + horizon, 0
            self._extra = lead
        flags = {
            "pairs": self._fill == self._fill_pairs,
            "int16": rows.x.dtype == np.int16,
            "frozen": not learning,
        }
        self._header = pack(HEADER, lead=lead, gap=gap, horizon=horizon, **flags)[0]

    def packets(self, max_bytes: int) -> Iterator[Packet]:
        rows, size = self._rows, self._rows.x.itemsize
        most = min(((max_bytes - BEAT_BYTES) // size - self._extra) // self._width, max_bytes // 4 - 1)
        start, count = 0, FIRST_PACKET_ROWS
        while start < rows.length:
            count = min(count, most, rows.length - start)
            fill = partial(self._fill_packet, start, start + count)
            send_bytes = BEAT_BYTES + size * (self._extra + count * self._width)
            yield Packet(send_bytes, fill, count + 1, self._take, exact=False)
            start, count = start + count, 2 * count

    def _fill_packet(self, start: int, stop: int, packet: np.ndarray) -> None:
        packet[:BEAT_BYTES].view(np.uint64)[0] = self._header | np.uint64(stop - start)
        x, y = self._rows.x[start : stop + self._older], self._rows.y
        self._fill(packet[BEAT_BYTES:].view(x.dtype), x, x[:0] if y is None else y[start:stop])

    def _fill_series(self, samples: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        samples[: len(x)] = x
        ahead = min(len(samples) - len(x), len(y))  # targets that are not among the inputs yet
        samples[len(samples) - ahead :] = y[len(y) - ahead :]

    def _fill_pairs(self, samples: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        samples[::2] = x
        samples[2 * self._older + 1 :: 2] = y

    def _fill_vectors(self, samples: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        lines = samples.reshape(-1, self._width)
        lines[:, : x.shape[1]] = x[:, ::-1]
        if len(y):
            lines[:, -1] = y

    def _take(self, reply: np.ndarray) -> bool:
        halt, done = divmod(int(reply[-1]), 1 << TRAILER["done"])
        self._out[self.done : self.done + done] = reply[:done].view(np.float32)
        self.done, self.halt = self.done + done, Halt(halt)
        return not halt
