"""Each fault ends in bounded time with a message that says what to do, and the next call works."""

import gc
import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from loopback import CORE, LoopbackCore, beats, replies

from pynq_kaf import BackendError, HardwareError, sim
from pynq_kaf.board import Packet, connect, connection

pytestmark = pytest.mark.board

DMA_STATE = r"DMA send: .*receive: .*took \d+ beats and gave \d+.*selftest"
OUTCOMES = {
    "send stall": (HardwareError, "timed out. DMA send: busy.*took 250 beats and gave 250"),
    "receive stall": (HardwareError, f"timed out. {DMA_STATE}"),
    "send error": (HardwareError, "stopped with an error. DMA send: halted, memory error"),
    "receive error": (HardwareError, "receive: halted, memory error"),
    "early tlast": (HardwareError, f"ended early.*{DMA_STATE}"),
    "late tlast": (HardwareError, f"overran the 500 words expected. {DMA_STATE}"),
    "missing tlast": (HardwareError, "timed out. DMA send: idle.*receive: busy.*took 500 beats and gave 500"),
    "interrupt": (KeyboardInterrupt, None),
    "overlay in transfer": (HardwareError, "another overlay was loaded.*try again"),
    "allocation": (HardwareError, "contiguous memory.*free other pynq buffers"),
    "missing bitstream": (BackendError, r"\.bit is missing; run `pynq-kaf build --board pynq-z1"),
    "missing hwh": (BackendError, r"\.hwh is missing; run `pynq-kaf build"),
    "stale hwh": (BackendError, "from another build.*pynq-kaf build"),
    "foreign hwh": (BackendError, "does not describe this overlay.*other_loopback.*pynq-kaf build"),
    "wrong version": (BackendError, "version is 0x4.*expects 0x3.*pynq-kaf build"),
}


def call(count=500, offset=7, core=CORE):
    """One checked packet. Gives the token that the previous call left, if the core still had its state."""
    with connect("sim", core) as link:
        token, link.token = link.token, "kept"
        link.write(offset=offset)
        assert np.array_equal(link.exchange(beats(count), count), replies(beats(count), offset))
        return token


def test_every_fault_is_tested():
    assert set(sim.FAULTS) == {*OUTCOMES, "other overlay", "stuck reset"}
    with pytest.raises(ValueError, match="'send stall'"), sim.inject("gremlins"):
        pass


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_fault_is_named_and_the_next_call_works(name):
    with connect("sim", CORE) as link:
        link.reset()
        link.token = "kept"
    error, message = OUTCOMES[name]
    with sim.inject(name) as fault:
        with pytest.raises(error, match=message):
            call()
        assert fault.struck
        assert call() is None
    assert call() == "kept"


def test_another_overlay_between_calls_is_replaced_without_touching_it():
    call()
    with sim.inject("other overlay") as fault:
        assert call() is None and fault.struck


def test_a_dma_that_cannot_be_reset_is_reloaded():
    with sim.inject("stuck reset"), connect("sim", CORE) as stuck:
        stuck.exchange(beats(1), 1)
        with pytest.raises(HardwareError, match="did not finish its reset; the next call will load"):
            stuck.reset()
    assert call() is None


def test_a_fault_that_never_struck_is_gone_after_its_block():
    with sim.inject("early tlast") as fault:
        call(1)
    assert not fault.struck and call() == "kept"


def test_a_fault_in_mid_stream_spares_the_packets_before_it():
    got = []
    packets = [Packet(800, None, 100, lambda reply: got.append(len(reply)))] * 5
    with connect("sim", CORE) as link:
        with sim.inject("send error", after=2), pytest.raises(HardwareError):
            link.stream(packets)
        assert got == [100, 100]
        link.stream(packets)
    assert len(got) == 7


@pytest.mark.parametrize(("count", "exact"), [(3, True), (3, False), (500, False)])
def test_an_early_tlast_is_caught_even_where_a_reply_may_be_short(count, exact):
    with sim.inject("early tlast"), pytest.raises(HardwareError, match="ended early"):
        with connect("sim", CORE) as link:
            link.exchange(beats(count), count, exact)


@pytest.mark.parametrize(("expected", "message"), [(99, "overran the 99 words"), (101, "after 100 of 101")])
def test_a_wrong_word_count_is_named(expected, message):
    with pytest.raises(HardwareError, match=message), connect("sim", CORE) as link:
        link.exchange(beats(100), expected)
    assert call() is None


def test_a_real_signal_ends_a_long_transfer():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), sim.stalls(idle=0.99), connect("sim", CORE) as link:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            link.exchange(beats(500_000), 500_000)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert call() is None


def test_an_error_in_the_callers_code_resets_the_core():
    with pytest.raises(ZeroDivisionError), connect("sim", CORE) as link:
        link.stream([Packet(8000, None, 1000, lambda reply: 1 / 0)] * 3)
    assert call() is None


def test_threads_take_turns_and_a_nested_call_is_refused():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(call, [3000] * 40, range(40))) <= {None, "kept"}
    with connect("sim", CORE), pytest.raises(HardwareError, match="middle of another call"):
        call()


def test_two_cores_take_turns_on_one_fabric_and_two_boards_do_not():
    call()
    call(core=LoopbackCore(board="ultra96"))
    assert call() == "kept"
    with connect("sim", LoopbackCore(stages=1)) as link:
        assert link.read("stages") == 1
    assert call() is None


def test_a_forked_child_gets_its_own_board_while_the_parent_holds_the_core():
    with connect("sim", CORE):
        child = multiprocessing.get_context("fork").Process(target=call, daemon=True)
        child.start()
        child.join(60)
    assert child.exitcode == 0


def test_many_faults_leave_no_more_buffers_than_a_few():
    rng = np.random.default_rng(1)
    for name in rng.choice(list(OUTCOMES), 60):
        with sim.inject(name), pytest.raises(OUTCOMES[name][0]):
            call(int(rng.integers(10, 2000)))
    call()
    gc.collect()
    assert len(connection.hosts["sim", "pynq-z1"].device.memory.blocks) <= 4
