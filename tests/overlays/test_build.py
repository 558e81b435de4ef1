"""The build, against a mock Vivado. Whatever it makes stays in the test's own folder."""

import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from loopback import CORE, LoopbackCore

from pynq_kaf import BackendError
from pynq_kaf.board import bitstreams, has_bitstream
from pynq_kaf.cache import verilog_file
from pynq_kaf.cli import build, main
from pynq_kaf.overlays import vivado
from pynq_kaf.overlays.design import block_design

BOARDS = ["pynq-z1", "ultra96"]
MOCK = Path(__file__).with_name("mock_vivado.tcl")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    for name in ("bin", "installed"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/vivado").write_text(f"#!/bin/sh\nexec '{shutil.which('tclsh')}' '{MOCK}' \"$@\"\n")
    (tmp_path / "bin/vivado").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    for name, value in {"PATH_NS": "1", "CLOCK_ERROR": "1", "PROGRESS": "100%", "MISSING_IP": "none"}.items():
        monkeypatch.setenv(f"MOCK_{name}", value)
    monkeypatch.setattr(bitstreams, "FOLDER", tmp_path / "installed")
    monkeypatch.setattr(build, "chosen_core", lambda args: LoopbackCore(board=args.board or "pynq-z1"))
    monkeypatch.chdir(tmp_path)


def recorded(name, folder="out"):
    lines = [line.split("\t") for line in Path(folder, "commands.log").read_text().splitlines()]
    return [words for command, *words in lines if command == name]


def real_modules(board):
    """The IP in two of AMD's designs, from the .hwh files that come with pynqmetadata."""
    folder = Path(find_spec("pynqmetadata").origin).parent / "tests/hwhs"
    files = ["resizer.hwh", *(["rfsoc_sam.hwh"] if board == "ultra96" else [])]
    return [module for name in files for module in ElementTree.parse(folder / name).iter("MODULE")]


def names(modules, tag, **attributes):
    elements = [element for module in modules for element in module.iter(tag)]
    found = {e.get("NAME") for e in elements if all(e.get(key) == value for key, value in attributes.items())}
    return found | {re.sub("(?i)(hp)2", r"\g<1>0", name) for name in found}  # AMD's design uses port 2


@pytest.mark.parametrize("board", BOARDS)
def test_every_name_is_real_and_every_bus_clock_reset_and_address_is_connected(board):
    assert main(["build", "--board", board, "--output", "out"]) == 0
    cells = {words[-1]: words[-2] for words in recorded("create_bd_cell")}
    config = {(cell, key.removeprefix("CONFIG.")): value for cell, key, value in recorded("set_property")}
    buses = [end for pair in recorded("connect_bd_intf_net") for end in pair]
    drivers = {load: driver for driver, load in recorded("connect_bd_net")}
    assert len(set(buses)) == len(buses) and len(drivers) == len(recorded("connect_bd_net"))

    def used(cell, paths):
        return {path.split("/")[1] for path in paths if path.startswith(f"{cell}/")}

    verilog = Path("out/kaf_loopback.v").read_text()
    top = verilog.split(f"module {cells.pop('core')}(")[1].split("endmodule")[0]
    ports = set(re.findall(r"^  (?:input|output) (?:\[\d+:0\] )?(\w+);", top, re.MULTILINE))
    in_buses = {f"{bus}_{pin.lower()}" for bus, pin in re.findall(r'interface:\w+:1.0 (\w+) (\w+)"', top)}
    assert {port.rpartition("_")[0] for port in in_buses} == used("core", buses)
    assert ports - in_buses == used("core", drivers) == {"aclk", "aresetn"}

    for cell, vlnv in cells.items():
        real = [module for module in real_modules(board) if module.get("MODTYPE") == vlnv.split(":")[2]]
        keys = {key for owner, key in config if owner == cell}
        assert keys <= names(real, "PARAMETER") and used(cell, buses) <= names(real, "BUSINTERFACE")
        assert used(cell, drivers) <= names(real, "PORT", DIR="I")
        assert used(cell, drivers.values()) <= names(real, "PORT", DIR="O")
        if "interconnect" in vlnv:
            sides = [f"{side}{n:02}_" for side in "SM" for n in range(int(config[cell, f"NUM_{side}I"]))]
            assert used(cell, buses) == {f"{side}AXI" for side in sides}
            assert used(cell, drivers) == {side + pin for side in ["", *sides] for pin in ("ACLK", "ARESETN")}
        elif cell == "dma":
            assert used(cell, buses) == names(real[:1], "BUSINTERFACE")
            assert used(cell, drivers) == {
                p for p in names(real[:1], "PORT") if re.search("aclk|axi_resetn", p)
            }
    assert len(used("ps", drivers)) == len(used("ps", buses)) == 2

    clocks = {driver for load, driver in drivers.items() if load.lower().endswith("clk")}
    resets = {driver for load, driver in drivers.items() if load.lower().endswith("resetn")}
    assert (
        len(clocks) == 1
        and clocks.pop().startswith("ps/")
        and drivers["reset/ext_reset_in"].startswith("ps/")
    )
    assert resets == {"reset/interconnect_aresetn", "reset/peripheral_aresetn"}

    mapped = {
        (words[5], words[6].split("/")[0]): int(words[1], 16) for words in recorded("assign_bd_address")
    }
    registers = [0x4040_0000, 0x43C0_0000] if board == "pynq-z1" else [0xA000_0000, 0xA001_0000]
    spaces = [("ps/Data", "dma"), ("ps/Data", "core"), ("dma/Data_MM2S", "ps"), ("dma/Data_S2MM", "ps")]
    assert mapped == dict(zip(spaces, [*registers, 0, 0]))
    ps = block_design(LoopbackCore(board=board)).processor
    assert {ps.timed_mhz_key, ps.port_bits_key} <= names(real_modules(board), "PARAMETER")


@pytest.mark.parametrize(
    ("board", "path_ns", "tried"),
    [
        ("pynq-z1", 6.9, [142.9]),
        ("pynq-z1", 8.2, [142.9, 125, 111.1]),
        ("ultra96", 3.4, [300, 250]),
        ("ultra96", 6.5, [300, 166.7, 150]),
    ],
)
def test_the_clock_steps_down_until_timing_is_met(board, path_ns, tried, monkeypatch, capfd):
    monkeypatch.setenv("MOCK_PATH_NS", str(path_ns))
    assert main(["build", "--board", board, "--output", "out"]) == 0
    assert [round(float(mhz), 1) for (mhz,) in recorded("launch_runs")] == tried
    assert f"met timing at {tried[-1]:.1f} MHz, and will run at {tried[-1]:.1f} MHz" in capfd.readouterr().out
    installed = bitstreams.bitstream_path(LoopbackCore(board=board))
    assert installed.read_text().endswith(f"{recorded('launch_runs')[-1][0]} MHz\n")
    assert bitstreams.check_pair(installed, "") and len(list(installed.parent.iterdir())) == 2


def test_a_clock_that_vivado_changes_is_reported_as_the_board_will_run_it(monkeypatch, capfd):
    monkeypatch.setenv("MOCK_CLOCK_ERROR", "0.97")
    monkeypatch.setenv("MOCK_MISSING_IP", "*zynq_ultra*")
    assert main(["build", "--board", "ultra96", "--output", "out", "--mhz", "260"]) == 0
    assert "met timing at 242.5 MHz, and will run at 214.3 MHz" in capfd.readouterr().out
    assert ["-type", "ip", "-vlnv", "xilinx.com:ip:zynq_ultra_ps_e:*", "ps"] in recorded("create_bd_cell")


@pytest.mark.parametrize(("name", "value"), [("MOCK_PATH_NS", "50"), ("MOCK_PROGRESS", "40%")])
def test_a_failed_build_installs_nothing_and_leaves_no_older_result(name, value, monkeypatch):
    vivado.write_sources(CORE, Path("out"))
    vivado.run_vivado(Path("out"))
    monkeypatch.setenv(name, value)
    assert main(["build", "--output", "out"]) != 0
    assert main(["build", "--install", "out"]) != 0
    assert not has_bitstream(CORE) and not list(Path("out").glob("*.bit"))


def test_without_vivado_the_folder_can_be_finished_elsewhere(capfd):
    verilog_file(CORE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        assert main(["build"]) == 0
    assert "vivado -mode batch -source build.tcl" in capfd.readouterr().out and not has_bitstream(CORE)

    elsewhere = Path(bitstreams.overlay_name(CORE)).rename("a $folder [with] {odd} names")
    vivado.run_vivado(elsewhere)
    assert main(["build", "--install", str(elsewhere)]) == 0 and has_bitstream(CORE)

    bitstream = next(elsewhere.glob("*.bit"))
    bitstream.write_text("from a later build")
    with pytest.raises(BackendError, match="from another build"):
        vivado.install(elsewhere)
    bitstream.with_suffix(".hwh").write_text("<EDKSYSTEM/>")
    with pytest.raises(ValueError, match="may miss timing"):
        vivado.install(elsewhere)


def test_the_verilog_option_writes_what_the_overlay_uses():
    assert main(["build", "--verilog", "core.v"]) == main(["build", "--output", "out"]) == 0
    assert Path("core.v").read_text() == Path("out/kaf_loopback.v").read_text()


def test_a_folder_of_other_files_is_left_alone(capfd):
    Path("build.tcl").write_text("mine")
    assert main(["build", "--output", "."]) == 2
    assert "choose an empty folder" in capfd.readouterr().err and Path("build.tcl").read_text() == "mine"
