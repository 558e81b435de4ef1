"""The "fpga" back end's own code, with a simulated device in the place of the board's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pynq
import pynqmetadata
import pytest
from loopback import CORE, LoopbackCore, beats, replies

from pynq_kaf import BackendError, HardwareError
from pynq_kaf.board import Packet, bitstreams, connect, connection, detect, has_bitstream, zynq
from pynq_kaf.cores import boards
from pynq_kaf.cores.boards import find_board
from pynq_kaf.overlays.design import block_design
from pynq_kaf.sim.device import SimulatedDevice
from pynq_kaf.sim.host import activated
from pynq_kaf.sim.hwh import handoff
from pynq_kaf.sim.verilator import library_file

pytestmark = pytest.mark.board
ULTRA96 = LoopbackCore(board="ultra96")
AMD_HWH = Path(pynqmetadata.__file__).parent / "tests/hwhs/resizer.hwh"


@pytest.fixture
def core():
    return CORE


@pytest.fixture
def hwh(core, tmp_path, monkeypatch):
    """Makes this computer pass for a board with the core installed, and gives the path of its .hwh."""
    board = find_board(core.board)
    (tmp_path / "node").write_text(f"{board.title}\0")
    monkeypatch.setattr(boards, "BOARD_NODE", str(tmp_path / "node"))
    monkeypatch.setattr(zynq, "LOCK_FILE", str(tmp_path / "lock"))
    monkeypatch.setattr(bitstreams, "FOLDER", tmp_path)
    monkeypatch.setattr(pynq.pl_server.global_state, "STATE_DIR", str(tmp_path))
    monkeypatch.setattr(connection, "hosts", {})
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("XILINX_XRT", "/usr")
    bitstream = bitstreams.bitstream_path(core)
    bitstream.write_text(str(library_file(core)))
    bitstream.with_suffix(".hwh").write_text(handoff(block_design(core), board.goal_mhz(core.kind)))
    with activated(SimulatedDevice(board)):
        yield bitstream.with_suffix(".hwh")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def call(core=CORE):
    with connect("fpga", core) as link:
        token, link.token = link.token, "kept"
        assert np.array_equal(link.exchange(beats(9000), 9000), replies(beats(9000)))
        return token


def record_download():
    state = pynq.pl_server.global_state
    state.save_global_state(state.GlobalState(bitfile_name=__file__, active_name="x", timestamp="then"))
    return next(Path(state.STATE_DIR).glob("global_pl_state*.json"))


def test_off_a_board_the_error_names_the_other_back_ends():
    assert detect() is None and not has_bitstream(CORE)
    with pytest.raises(BackendError, match=r"needs a Pynq-Z1 or an Ultra96.*emulator"):
        call()


def test_the_wrong_board_or_user_is_refused(hwh, monkeypatch):
    assert detect() == "pynq-z1" and has_bitstream(CORE)
    with pytest.raises(BackendError, match="for the ultra96, but the board is a pynq-z1"):
        call(ULTRA96)
    monkeypatch.delenv("XILINX_XRT")
    with pytest.raises(BackendError, match="sudo -i"):
        call()


def test_pynqs_cached_description_is_cleared_before_loading(hwh):
    record = record_download()
    assert call() is None and call() == "kept" and not record.exists()


def test_a_download_by_anyone_else_is_noticed(hwh):
    call()
    record_download()  # another process
    assert call() is None
    pynq.Overlay(str(hwh.with_suffix(".bit")))  # this one
    assert call() is None
    device = pynq.Device.active_device
    stamp = device.timestamp
    pynq.Overlay(str(hwh.with_suffix(".bit")))  # another process loads the same file, which leaves no record
    device.timestamp = stamp
    assert call() is None


def test_a_second_process_waits_and_then_says_why(hwh, monkeypatch):
    monkeypatch.setattr(zynq, "LOCK_SECONDS", 0.1)
    hold = "import fcntl, sys; fcntl.flock(f := open(sys.argv[1], 'a'), fcntl.LOCK_EX); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, zynq.LOCK_FILE], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(HardwareError, match=r"another process.*shut down the other notebook"):
            call()
        other.kill()
    assert call() is None


@pytest.mark.parametrize(
    ("core", "timed", "divisor", "runs"),
    [
        (CORE, "142.857132", 7, 142.857),
        (CORE, "100.000000", 16, 100),  # from Vivado's default PLL, which would run at 62.5 MHz
        (CORE, "140.000000", 7, 125),
        (CORE, "10.000000", 7, 10),
        (ULTRA96, "187.500000", 7, 187.5),  # would run at 214 MHz
    ],
)
def test_the_clock_is_the_fastest_that_was_timed(hwh, core, timed, divisor, runs):
    board = find_board(core.board)
    goal = board.goal_mhz("filter")
    edit(hwh, f'"{goal:.6f}"', f'"{timed}"')
    edit(hwh, f'DIVISOR0" VALUE="{round(board.pll_mhz / goal)}"', f'DIVISOR0" VALUE="{divisor}"')
    with connect("fpga", core) as link:
        assert link.clock_mhz == pynq.Clocks.fclk0_mhz == pytest.approx(runs, rel=1e-4)


def test_a_short_length_register_lowers_the_packet_limit(hwh):
    edit(hwh, 'c_sg_length_width" VALUE="26"', 'c_sg_length_width" VALUE="14"')
    with connect("fpga", CORE) as link:
        assert link.max_packet_bytes == 16_376
        assert np.array_equal(link.exchange(beats(2047), 2047), replies(beats(2047)))
        with pytest.raises(ValueError, match="16,376 bytes, not 32,768"):
            link.exchange(beats(4096), 4096)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('HP0_DATA_WIDTH" VALUE="64"', 'HP0_DATA_WIDTH" VALUE="32"', "port's width is 32, not 64"),
        ("0x43c0", "0x43c1", "address of 'core' is 0x43c10000, not 0x43c00000"),
        ("</EDKSYSTEM>", "", "pynq cannot read"),
        (None, None, "its block 'dma' is None"),
    ],
)
def test_a_wrong_hwh_is_refused_before_anything_is_loaded(hwh, old, new, message):
    if old:
        edit(hwh, old, new)
    else:
        shutil.copy(AMD_HWH, hwh)
    with pytest.raises(BackendError, match=f"{message}.*pynq-kaf build"):
        call()
    assert pynq.Device.active_device.fabric is None


def test_a_hwh_that_vivado_wrote_loads_once_its_blocks_have_our_names(hwh):
    shutil.copy(AMD_HWH, hwh)
    for old, new in {
        "axi_dma_0": "dma",
        "processing_system7_0": "ps",
        "resize_accel_0": "core",
        "xilinx.com:hls:resize_accel:1.0": "xilinx.com:module_ref:kaf_loopback:1.0",
    }.items():
        edit(hwh, old, new)
    assert call() is None
    with connect("fpga", CORE) as link:
        assert (link.clock_mhz, link.vivado) == (100, "2019.2")


def test_a_bitstream_of_other_sizes_is_refused(hwh):
    hwh.with_suffix(".bit").write_text(str(library_file(LoopbackCore(stages=1))))
    with pytest.raises(BackendError, match="holds another core: its fingerprint"):
        call()


def test_a_long_stream_needs_four_small_cacheable_buffers(hwh, monkeypatch):
    device, sizes = pynq.Device.active_device, []

    def allocate(shape, dtype, cacheable=False):
        sizes.append(shape if cacheable else None)
        return SimulatedDevice.allocate(device, shape, dtype)

    monkeypatch.setattr(device, "allocate", allocate)
    with connect("fpga", CORE) as link:
        link.stream([Packet(1 << 18, None, 1 << 15, None)] * 40)
        assert link.counters.bytes_sent == 40 << 18
    assert sizes == [1 << 18] * 4


def test_simulating_on_a_board_leaves_the_board_alone(hwh):
    call()
    device, clocks, record = pynq.Device.active_device, pynq.Clocks._real_instance, record_download()
    before = device.fabric.call("cycles"), device.timestamp, json.loads(record.read_text())
    with connect("sim", ULTRA96) as link:
        link.exchange(beats(5), 5)
    assert (pynq.Device.active_device, pynq.Clocks._real_instance) == (device, clocks)
    assert (device.fabric.call("cycles"), device.timestamp, json.loads(record.read_text())) == before
    assert pynq.Clocks.fclk0_mhz == pytest.approx(142.857, rel=1e-4)
