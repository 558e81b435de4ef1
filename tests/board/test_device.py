"""The simulated board under pynq's own DMA driver, against what PG021 says of the registers."""

import numpy as np
import pynq
import pytest
from loopback import CORE, beats, replies

from pynq_kaf.cores.boards import BOARDS
from pynq_kaf.sim.device import BusHangError
from pynq_kaf.sim.host import SimulatedHost

pytestmark = pytest.mark.board
SEND_STATUS, RECEIVE_STATUS = 0x04, 0x34


@pytest.fixture
def overlay():
    with SimulatedHost(BOARDS["pynq-z1"]).loading(CORE) as bitstream:
        overlay = pynq.Overlay(str(bitstream), download=False)
        overlay.clock_dict = {}  # pynq 4 cannot set a Zynq-7000's
        overlay.download()
        yield overlay


def loop(dma, data, room):
    source, sink = pynq.allocate(data.shape, "u4"), pynq.allocate(room, "u4")
    source[:] = data
    dma.recvchannel.transfer(sink)
    dma.sendchannel.transfer(source)
    dma.recvchannel.wait()
    return sink[: dma.recvchannel.transferred // 4].tolist()


def test_the_channels_start_halted_and_are_idle_only_after_a_transfer(overlay):
    raw = pynq.MMIO(0x4040_0000, 0x60)
    raw.write(0x28, 8)  # ignored while halted
    assert [raw.read(offset) for offset in (0x00, SEND_STATUS, 0x28, RECEIVE_STATUS)] == [0x10002, 1, 0, 1]
    dma = overlay.dma
    assert dma.sendchannel.running and not dma.sendchannel.idle
    assert loop(dma, beats(20), 64) == replies(beats(20)).tolist()
    assert raw.read(SEND_STATUS) == raw.read(RECEIVE_STATUS) == 0x1002
    raw.write(SEND_STATUS, 0x1000)
    dma.recvchannel.stop()
    assert (raw.read(SEND_STATUS), raw.read(RECEIVE_STATUS) & 3) == (2, 1)


def test_an_overrun_halts_until_a_reset_which_does_not_reach_the_core(overlay):
    dma = overlay.dma
    with pytest.raises(RuntimeError, match=r"not started|Internal Error"):
        loop(dma, beats(14), 8)
    dma.write(0x30, 1)
    assert dma.read(RECEIVE_STATUS) == 0x4011 and not dma.read(0x30) & 1
    dma.write(0x00, 4)
    assert dma.read(0x30) & 4
    while dma.read(0x00) & 4:
        pass
    dma.sendchannel.start()
    dma.recvchannel.start()
    assert loop(dma, beats(3, seed=1), 64) == replies(beats(14))[12:].tolist()


def test_a_missing_flush_or_invalidate_gives_stale_data(overlay):
    dma, source, sink = overlay.dma, pynq.allocate(2, "u4"), pynq.allocate(1, "u4")
    source[:] = 10
    source.flush()
    source[:] = 500
    dma.recvchannel.transfer(sink)
    dma.write(0x18, source.device_address)
    dma.write(0x28, 8)
    assert dma.recvchannel.idle and sink[0] == 0
    sink.invalidate()
    assert sink[0] == 10 + 10 - 3


def test_an_address_that_nothing_has_is_an_error(overlay):
    dma = overlay.dma
    dma.write(0x18, 0x100)
    dma.write(0x28, 8)
    assert dma.read(SEND_STATUS) == 0x4041
    assert pynq.MMIO(0x43C0_FFFC).read() == 0
    with pytest.raises(BusHangError):
        pynq.MMIO(0x43C1_0000).read()


def test_contiguous_memory_runs_out_and_comes_back(overlay):
    view = pynq.allocate(100 << 20, np.uint8).view(np.ndarray)[5:]
    with pytest.raises(RuntimeError, match="Allocate failed"):
        pynq.allocate(100 << 20, np.uint8)
    del view
    assert pynq.allocate(100 << 20, np.uint8).device_address % 4096 == 0
