import pytest

import pynq_kaf
from pynq_kaf import FilterCore, SvmCore
from pynq_kaf.backends import choose
from pynq_kaf.board import bitstreams
from pynq_kaf.cores import boards


@pytest.fixture
def on_an_ultra96(tmp_path, monkeypatch):
    (tmp_path / "node").write_text("Ultra96\0")
    monkeypatch.setattr(boards, "BOARD_NODE", str(tmp_path / "node"))
    monkeypatch.setattr(bitstreams, "FOLDER", tmp_path)


def test_off_a_board_auto_is_the_cpu():
    assert pynq_kaf.run([1, 3, 2, 4]).backend == "cpu"


def test_on_a_board_auto_is_the_fpga_for_the_cores_that_have_a_bitstream(on_an_ultra96):
    own = FilterCore(board="ultra96", entries=7)
    bitstreams.bitstream_path(own).touch()
    assert choose("auto", FilterCore, own) == "fpga"
    for cls in (FilterCore, SvmCore):
        with pytest.warns(UserWarning, match=f"no bitstream.*--board ultra96 --core {cls.kind}"):
            assert choose("auto", cls, None) == "cpu"


def test_a_core_with_short_delay_lines_has_a_default_delay():
    series = pynq_kaf.datasets.mackey_glass(1000)
    assert pynq_kaf.run(series, backend="emulator", core=FilterCore(max_delay=4)).params["delay"] == (1, 4)
