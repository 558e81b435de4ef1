"""The packets that carry rows to a filter core."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial

import numpy as np

from ..board import Buffer, Packet
from ..cores.filter import FilterCore
from ..cores.filter_stream import HEADER, TRAILER, pack
from ..errors import HardwareError
from .engine import Halt, Rows, Schedule

BEAT_BYTES = 8
FIRST_PACKET_ROWS = 1 << 17  # packets then double, so that the core starts soon and a halt wastes little


class Loan:
    """A pair of DMA buffers that the user holds. `source` has room for a header before its samples."""

    def __init__(self, source: Buffer, sink: Buffer) -> None:
        self.source, self.sink = source, sink
        self.transfers: list[bool] = []  # in this call, whether each was in place

    @contextmanager
    def active(self) -> Iterator[None]:
        """While this lasts, rows that lie in the buffers are sent from there."""
        self.transfers, token = [], _loan.set(self)
        try:
            yield
        finally:
            _loan.reset(token)
            if self.transfers != [True]:  # the processor wrote predictions, which must not outlive the DMA's
                self.sink.block.flush()

    def lead(self, targets: np.ndarray, out: np.ndarray) -> int | None:
        """How many samples of the source come before these targets, if they can be sent in place."""
        offset = _address(targets) - _address(self.source.bytes) - BEAT_BYTES
        inside = 0 <= offset < self.source.bytes.size and offset >> HEADER["lead"] == 0
        first = not self.transfers and _address(out) == _address(self.sink.bytes)
        return offset // targets.itemsize if inside and first else None


_loan: ContextVar[Loan | None] = ContextVar("loan", default=None)


@lru_cache
def _header(**fields: int) -> np.uint64:
    return pack(HEADER, **fields)[0]


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Transfer:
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
        self._loan = loan = _loan.get()
        if loan is not None:
            in_place = loan.lead(rows.y, out) if rows.y is not None and rows.horizon else None
            loan.transfers.append(in_place is not None)
            if in_place is None:
                self._loan = None
            else:
                lead = self._extra = in_place
        self._header = _header(lead=lead, gap=gap, horizon=horizon, **flags)

    def packets(self, max_bytes: int) -> Iterator[Packet]:
        rows, size = self._rows, self._rows.x.itemsize
        if self._loan is not None:
            send_bytes = BEAT_BYTES + size * (self._extra + rows.length)
            source, sink = self._loan.source, self._loan.sink
            source.bytes[:BEAT_BYTES].view(np.uint64)[0] = self._header | np.uint64(rows.length)
            # Whole beats, since the link would pad with zeros over samples that are the user's.
            send_bytes += -send_bytes % BEAT_BYTES
            yield Packet(send_bytes, None, rows.length + 1, self._take, exact=False, source=source, sink=sink)
            return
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
        if not halt and done != len(reply) - 1:
            raise HardwareError(f"the core counts {done:,} predictions, but sent {len(reply) - 1:,}")
        if self._loan is None:
            self._out[self.done : self.done + done] = reply[:done].view(np.float32)
        self.done, self.halt = self.done + done, Halt(halt)
        return not halt
