"""The cocotb side: cocotbext-axi's bus models, pausing at random on every channel, in place of pynq."""

import dataclasses
import os
import pickle
import random
from contextlib import nullcontext
from threading import RLock
from types import SimpleNamespace

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, RisingEdge, gather
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp, AxiStreamBus, AxiStreamSink, AxiStreamSource
from filter_cases import assert_same_state, send
from filter_core_cases import laid_out, signal, textbook

from pynq_kaf.board import Link, connection
from pynq_kaf.cores.filter_state import empty_state, load_packet, read_state
from pynq_kaf.cores.filter_stream import HEADER, pack
from pynq_kaf.filters.engines.emulator import Emulator
from pynq_kaf.selftest import selftest

CORE, SIZE = pickle.loads(bytes.fromhex(os.environ["BENCH_JOB"]))


def pauses(seed):
    """Single cycles, and now and then a long wait or a long run."""
    rng = random.Random(seed)
    while True:
        yield from [rng.random() < 0.5] * rng.choice([1] * 12 + [2, 3, 20])


async def start(dut):
    Clock(dut.aclk, 10, "ns").start()
    timing = (dut.aclk, dut.aresetn, False)
    lite = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), *timing)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), *timing)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), *timing)
    write, read = lite.write_if, lite.read_if
    channels = [
        write.aw_channel,
        write.w_channel,
        write.b_channel,
        read.ar_channel,
        read.r_channel,
        source,
        sink,
    ]
    for seed, channel in enumerate(channels):
        channel.set_pause_generator(pauses(seed))
    for model in (write, read, source, sink):
        model.log.setLevel("WARNING")
    dut.aresetn.value = 0
    await ClockCycles(dut.aclk, 16)
    dut.aresetn.value = 1
    return lite, source, sink


class BusLink(Link):
    """The link's own register logic, over the bus models."""

    clock_mhz, build_report, max_packet_bytes = 100, "", 512

    def __init__(self, dut, lite, source, sink):
        async def exchange(data):
            await source.send(data)
            return await sink.recv()

        async def hold():
            await ClockCycles(dut.aclk, 16)

        self.core, self.token, self._exchange, self._hold = CORE, None, resume(exchange), resume(hold)
        self._registers = SimpleNamespace(read=resume(lite.read_dword), write=resume(lite.write_dword))

    def is_usable(self):
        return True

    def reset(self):
        self.token = None
        self.write(reset=1)
        self._hold()
        self.write(reset=0)

    def stream(self, packets):
        for packet in packets:
            data = np.zeros(-(-packet.send_bytes // 8) * 8, np.uint8)
            packet.fill(data[: packet.send_bytes])
            reply = np.frombuffer(self._exchange(data.tobytes()).tdata, np.uint32)
            assert len(reply) == packet.reply_words or (len(reply) < packet.reply_words and not packet.exact)
            if packet.take(reply) is False:
                return


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def every_address_answers_and_settings_keep_their_bytes(dut):
    lite, _, _ = await start(dut)
    registers, rng = CORE.registers, random.Random(1)
    await lite.write_dword(registers.offsets["reset"], 1)
    wanted = {
        r.name: r.value % 2**r.width if r.access == "constant" else rng.getrandbits(r.width)
        for r in registers
        if r.access != "status"
    }
    wanted["reset"] = 1

    # Each byte on its own, all queued at once, with junk for the constants and for addresses beyond the map.
    writes = [lite.write(address, b"\xff" * 4) for address in (registers.span, 0x101C, 0x800C, 0xFFFC)]
    for name, value in wanted.items():
        data = (value ^ (registers[name].access == "constant")).to_bytes(4 * registers[name].words, "little")
        writes += [lite.write(registers.offsets[name] + at, bytes([byte])) for at, byte in enumerate(data)]
    rng.shuffle(writes)
    assert {answer.resp for answer in await gather(*writes)} == {AxiResp.OKAY}

    reads = [lite.read(registers.offsets[name], 4 * registers[name].words) for name in wanted]
    answers = await gather(*reads, *(lite.read(address, 4) for address in (registers.span, 0x1000, 0xFFFC)))
    assert [int.from_bytes(answer.data, "little") for answer in answers] == [*wanted.values(), 0, 0, 0]
    assert {answer.resp for answer in answers} == {AxiResp.OKAY}


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def the_self_test_passes(dut):
    link = BusLink(dut, *await start(dut))
    connection.hosts["sim", CORE.board] = SimpleNamespace(
        turn=RLock(), in_use=False, claim=nullcontext, link=link
    )
    report = await bridge(selftest)(CORE, "sim", SIZE)
    assert report.passed and len(report.checks) >= 5, str(report)


async def handshakes(dut, bus, seen):
    """Notes the clock and the data of each beat, and of each clock in which one is kept waiting."""
    valid, ready, data = (getattr(dut, f"{bus}_t{name}") for name in ("valid", "ready", "data"))
    for clock in range(1 << 30):
        await RisingEdge(dut.aclk)
        if valid.value:
            seen.append((clock, bool(ready.value), int(data.value)))


@cocotb.test(timeout_time=5, timeout_unit="ms", skip=CORE.kind != "filter")
async def a_stream_never_waits_and_has_a_fixed_latency(dut):
    lite, source, sink = await start(dut)
    link, rng = BusLink(dut, lite, source, sink), np.random.default_rng(0)
    shape = {"channels": 2, "outputs": 2, "linear": True, "bias": True, "max_size": 1, "terms": 31}
    settings = textbook(CORE, 1, weight_delay=CORE.delay_for(2), **shape)
    fixed = dataclasses.replace(settings, admit=False)
    rows, emulator = laid_out(np.float32(signal(200, 2, rng)), settings), Emulator(fixed, CORE)
    state = empty_state(settings)
    wanted, _ = send(emulator, rows, 2)

    def enter():
        link.reset()
        link.write(**settings.register_values(CORE), stream_header=int(pack(HEADER, targets=1)[0]))
        link.exchange(load_packet(CORE, settings, state), 1)
        link.write(streaming=1)
        return link.read("stream_latency")

    latency, beats, words = await bridge(enter)(), [], []
    for model in (source, sink):
        model.clear_pause_generator()
        model.pause = False
    await ClockCycles(dut.aclk, 4)
    for bus, seen in ("s_axis", beats), ("m_axis", words):
        cocotb.start_soon(handshakes(dut, bus, seen))
    for part in np.split(np.hstack([rows.y, rows.x]), [1, 120]):  # each ends in a TLAST, which means nothing
        await source.send(part.tobytes())
        await source.wait()
        await ClockCycles(dut.aclk, 7)
    await ClockCycles(dut.aclk, latency + 4)

    assert len(beats) == 2 * rows.length and all(ready for _, ready, _ in beats)
    assert [word for *_, word in words] == wanted.view(np.uint32).ravel().tolist()
    assert {out[0] - beat[0] for beat, out in zip(beats[1::2], words[::2])} == {latency}

    await lite.write_dword(CORE.registers.offsets["streaming"], 0)
    assert np.frombuffer((await sink.recv()).tdata, np.uint32)[-1] == wanted.size
    learned = await bridge(read_state)(link.exchange, CORE, settings, state, 0, 0)
    assert_same_state(learned, emulator.state())
