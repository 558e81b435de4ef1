"""Moves packets through pynq's DMA channels, with a bound on every wait."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import HardwareError
from . import dma
from .buffers import POOL_SIZES, Buffer
from .loading import Loaded

SPIN_SECONDS = 1e-3  # a longer wait sleeps between polls, which saves power and frees the GIL


@dataclass(frozen=True)
class Packet:
    """One packet to the core and its reply. The views that `fill` and `take` get last only for the call."""

    send_bytes: int  # padded with zeros to whole beats
    fill: Callable[[np.ndarray], object] | None  # writes a uint8 view of `send_bytes`
    reply_words: int
    take: Callable[[np.ndarray], bool | None] | None  # reads a uint32 view; False ends the stream
    exact: bool = True  # or the reply may be shorter
    cycles: int = 0  # the longest that the core may work without taking or giving a beat
    source: Buffer | None = None  # from `Link.lend`, to send from or receive into with no copy
    sink: Buffer | None = None


@dataclass
class Counters:
    """Totals since the overlay was loaded. `dma_seconds` is simulated time on a simulated board."""

    packets: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    dma_seconds: float = 0.0  # from starting each packet to seeing its reply complete


@dataclass
class _Flight:
    packet: Packet
    source: Buffer
    sink: Buffer
    padded_bytes: int
    started: float = 0.0


class Mover:
    def __init__(self, loaded: Loaded, beat_bytes: int, read_core: Callable[[str], int]) -> None:
        from pynq.lib.dma import DMA

        self._host, self._loaded = loaded.host, loaded
        self._beat_bytes, self._read_core = beat_bytes, read_core
        self._mmio = loaded.registers(loaded.dma_block)
        dma.restart(self._host, self._mmio)  # first, because making pynq's driver waits for the DMA to start
        driver = DMA(loaded.dma_block)
        self._send, self._receive = driver.sendchannel, driver.recvchannel
        self.max_lent_bytes: int = driver.buffer_max_size // beat_bytes * beat_bytes
        self.max_packet_bytes = min(POOL_SIZES[-1], self.max_lent_bytes)
        self.counters = Counters()
        self._in_flight: _Flight | None = None  # keeps its buffers alive until the DMA has stopped
        self._words_received = 0

    def is_running(self) -> bool:
        return not self._in_flight and not self._mmio.read(dma.DMASR) & dma.STOPPED

    def reset(self) -> None:
        """Only while the core is held in reset."""
        dma.restart(self._host, self._mmio)
        self._send.start()
        self._receive.start()
        self._in_flight, self._words_received = None, 0

    def padded(self, size: int) -> int:
        return -(-size // self._beat_bytes) * self._beat_bytes

    def stream(self, packets: Iterable[Packet]) -> None:
        if self._in_flight:
            raise RuntimeError("a packet cannot be sent from inside a stream of packets")
        for number, packet in enumerate(packet for packet in packets if packet.send_bytes):
            transfer, previous = self._prepare(packet, number % 2), self._in_flight
            if previous is None:
                self._start(transfer)
                continue
            reply = self._finish(previous)
            self._start(transfer)
            if not self._deliver(previous.packet, reply):
                self._finish(transfer)
                return
        if last := self._in_flight:
            self._deliver(last.packet, self._finish(last))

    def _buffer(self, direction: str, half: int, size: int, lent: Buffer | None) -> Buffer:
        limit = lent.bytes.size if lent else self.max_packet_bytes
        if not 0 < size <= limit:
            raise ValueError(f"a packet to {direction} must have 1 to {limit:,} bytes, not {size:,}")
        if lent is None:
            return self._host.buffers.get(direction, half, size)
        if lent.block.device is not self._host.device:
            raise ValueError("this buffer was lent by another board")
        if self._in_flight and (lent is self._in_flight.source or lent is self._in_flight.sink):
            raise ValueError("this buffer is still in flight; alternate between two for each direction")
        return lent

    def _prepare(self, packet: Packet, half: int) -> _Flight:
        size = self.padded(int(packet.send_bytes))
        source = self._buffer("send", half, size, packet.source)
        sink = self._buffer("receive", half, 4 * packet.reply_words, packet.sink)
        if size > packet.send_bytes:
            source.bytes[packet.send_bytes : size] = 0
        if packet.fill:
            packet.fill(source.bytes[: packet.send_bytes])
        return _Flight(packet, source, sink, size)

    def _start(self, transfer: _Flight) -> None:
        self._require_loaded()
        self._in_flight, transfer.started = transfer, self._host.now()
        # The reply has somewhere to go before anything is sent, or a full pipeline would stop both.
        self._receive.transfer(transfer.sink.block[: 4 * transfer.packet.reply_words])
        self._send.transfer(transfer.source.block[: transfer.padded_bytes])

    def _finish(self, transfer: _Flight) -> np.ndarray:
        packet, counters = transfer.packet, self.counters
        self._wait(packet)
        counters.dma_seconds += self._host.now() - transfer.started
        self._receive.wait()  # returns at once, having invalidated the cache
        words = self._receive.transferred // 4
        self._words_received = (self._words_received + words) % 2**32
        short = words != packet.reply_words
        if short and (packet.exact or self._read_core("beats_out") != self._words_received):
            raise self._failure(f"the reply ended early, after {words:,} of {packet.reply_words:,} words")
        counters.packets += 1
        counters.bytes_sent += transfer.padded_bytes
        counters.bytes_received += 4 * words
        self._in_flight = None
        return transfer.sink.words[:words]

    def _deliver(self, packet: Packet, reply: np.ndarray) -> bool:
        verdict = packet.take(reply) if packet.take else None
        return verdict is None or bool(verdict)

    def _wait(self, packet: Packet) -> None:
        """Wait while beats move, or while the core says that it is busy and is within `packet.cycles`."""
        host, read = self._host, self._mmio.read
        began = checked = moved = host.now()
        allowance = 2 * packet.cycles / (self._loaded.clock_mhz * 1e6)
        counts: list[int] = []
        while True:
            now = host.now()  # before the reads, in case this process is paused between them
            self._require_loaded()
            received, sent = read(dma.S2MM + dma.DMASR), read(dma.DMASR)
            if received & dma.INTERNAL_ERROR:
                raise self._failure(f"the reply overran the {packet.reply_words:,} words expected")
            if (received | sent) & dma.STOPPED:
                raise self._failure("the DMA stopped with an error")
            if received & sent & dma.IDLE:
                return
            if now - checked > host.patience:
                before, checked = counts, now
                counts = [self._read_core(name) for name in ("beats_in", "beats_out", "cycles")]
                if counts[:2] != before[:2]:
                    moved = now
                elif received & dma.IDLE:
                    raise self._failure("the reply ended early, before the core had taken all its input")
                elif counts == before or now - moved > allowance:
                    raise self._failure("the transfer timed out")
            if now - began > SPIN_SECONDS:
                host.sleep(min((now - began) / 32, SPIN_SECONDS))

    def _require_loaded(self) -> None:
        if not self._loaded.overlay.is_loaded():  # the quick half of the check, for each poll
            self._loaded.require_current()

    def _failure(self, what: str) -> HardwareError:
        sent, received = (dma.describe(self._mmio.read(side + dma.DMASR)) for side in (0, dma.S2MM))
        return HardwareError(
            f"{what}. DMA send: {sent}; receive: {received}; since its last reset the core took "
            f"{self._read_core('beats_in'):,} beats and gave {self._read_core('beats_out'):,}. "
            "Try the call again, and if it keeps failing, run `pynq-kaf selftest`"
        )
