"""The build, against a mock Vivado. Whatever it makes stays in the test's own folder."""

import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import CORE

import pynq_kaf
from pynq_kaf import BackendError, FilterCore, SvmCore
from pynq_kaf.cache import verilog_file
from pynq_kaf.cli import main
from pynq_kaf.cores.boards import BOARDS, resolve_core
from pynq_kaf.overlays import bitstreams, vivado
from pynq_kaf.overlays.bitstreams import has_bitstream

MOCK = Path(__file__).with_name("mock_vivado.tcl")
AMD_DESIGNS = Path(find_spec("pynqmetadata").origin).parent / "tests/hwhs"
# Each board's part, and the keys that set its PLL. They are from PYNQ's base overlays for the Z1, the Z2
# and the ZCU104, PYNQ-HelloWorld, Ultra96-PYNQ, AUP-ZU3's boot design and Kria-PYNQ's base overlay.
ZYNQ_PLL = {"PCW_CRYSTAL_PERIPHERAL_FREQMHZ": "50", "PCW_IOPLL_CTRL_FBDIV": "20"}
PLL_1500 = {"PSU__CRL_APB__IOPLL_CTRL__FBDIV": "90", "PSU__CRL_APB__IOPLL_CTRL__DIV2": "1"}
MAKERS = {
    "pynq-z1": ("xc7z020clg400-1", ZYNQ_PLL),
    "pynq-z2": ("xc7z020clg400-1", ZYNQ_PLL),
    "ultra96": ("xczu3eg-sbva484-1-i", PLL_1500),
    "ultra96v2": ("xczu3eg-sbva484-1-i", PLL_1500),
    "aup-zu3": ("xczu3eg-sfvc784-2-e", PLL_1500),
    "kv260": ("xck26-sfvc784-2LV-c", {**PLL_1500, "PSU__CRL_APB__IOPLL_CTRL__FBDIV": "60"}),
    "zcu104": ("xczu7ev-ffvc1156-2-e", PLL_1500),
}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every core's Verilog is the small loopback core's, under a first line that tells the mock its size."""

    def small_verilog(core):
        path = tmp_path / "stand-in.v"
        path.write_text(
            f"// {core.description}\n" + verilog_file(CORE).read_text().replace("loopback", core.kind)
        )
        return path

    verilog_file(CORE)
    for name in ("bin", "installed"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/vivado").write_text(f"#!/bin/sh\nexec '{shutil.which('tclsh')}' '{MOCK}' \"$@\"\n")
    (tmp_path / "bin/vivado").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(bitstreams, "FOLDER", tmp_path / "installed")
    monkeypatch.setattr(vivado, "verilog_file", small_verilog)
    monkeypatch.chdir(tmp_path)


def real_hwh(board):
    return AMD_DESIGNS / ("resizer.hwh" if board.startswith("pynq-z") else "rfsoc_sam.hwh")


def mock(board="pynq-z1", **given):
    usual = {"rams_per_entry": 0.5, "routes_up_to": 999, "path_ns": 1, "phys_opt_ns": 0, "hold_fails": 0}
    settings = {**usual, "synthesis_error": "", "version": 2022.1, "hwh": real_hwh(board), **given}
    Path("mock.tcl").write_text("".join(f"set {name} {{{value}}}\n" for name, value in settings.items()))


def build(*words, board="pynq-z1", **design):
    mock(board, **design)
    return main(["build", "--board", board, "--output", "out", *words])


def recorded(name, folder="out"):
    lines = [line.split("\t") for line in Path(folder, "commands.log").read_text().splitlines()]
    return [words for command, *words in lines if command == name]


def real_modules(board):
    """The IP in two of AMD's designs, from the .hwh files that come with pynqmetadata."""
    files = dict.fromkeys([real_hwh("pynq-z1"), real_hwh(board)])
    return [module for path in files for module in ElementTree.parse(path).iter("MODULE")]


def names(modules, tag, **attributes):
    elements = [element for module in modules for element in module.iter(tag)]
    found = {e.get("NAME") for e in elements if all(e.get(key) == value for key, value in attributes.items())}
    return found | {re.sub("(?i)(hp)2", r"\g<1>0", name) for name in found}  # AMD's design uses port 2


@pytest.mark.parametrize("board", BOARDS)
def test_every_name_is_real_and_every_bus_clock_reset_and_address_is_connected(board):
    assert build(board=board, version=2025.2 if board == "zcu104" else 2022.1) == 0
    cells = {words[-1]: words[-2] for words in recorded("create_bd_cell")}
    config = {(cell, key.removeprefix("CONFIG.")): value for cell, key, value in recorded("set_property")}
    buses = [end for pair in recorded("connect_bd_intf_net") for end in pair]
    drivers = {load: driver for driver, load in recorded("connect_bd_net")}
    assert len(set(buses)) == len(buses) and len(drivers) == len(recorded("connect_bd_net"))

    def used(cell, paths):
        return {path.split("/")[1] for path in paths if path.startswith(f"{cell}/")}

    verilog = Path("out/kaf_filter.v").read_text()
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

    zynq_7000, (part, pll) = board.startswith("pynq-z"), MAKERS[board]
    assert recorded("create_project")[0][-1] == part
    assert {key: config["ps", key] for key in pll} == pll
    assert recorded("make_bd_intf_pins_external") == [["ps/DDR"], ["ps/FIXED_IO"]] * zynq_7000

    mapped = {
        (words[5], words[6].split("/")[0]): int(words[1], 16) for words in recorded("assign_bd_address")
    }
    registers = [0x4040_0000, 0x43C0_0000] if zynq_7000 else [0xA000_0000, 0xA001_0000]
    spaces = [("ps/Data", "dma"), ("ps/Data", "core"), ("dma/Data_MM2S", "ps"), ("dma/Data_S2MM", "ps")]
    assert mapped == dict(zip(spaces, [*registers, 0, 0]))


@pytest.mark.parametrize(
    ("board", "design", "placed", "met", "divisor"),
    [
        ("pynq-z1", {"path_ns": 7.9}, [125], 125, 8),
        ("pynq-z1", {"path_ns": 8.2, "phys_opt_ns": 0.3}, [125], 125, 8),
        ("pynq-z1", {"path_ns": 8.2}, [125], 111.1, 9),
        ("pynq-z2", {"path_ns": 9.5}, [125, 111.1], 100, 10),
        ("ultra96", {"path_ns": 6.5}, [250, 166.7], 150, 10),
        ("kv260", {"path_ns": 4.5}, [250], 200, 5),
    ],
)
def test_missed_timing_steps_the_clock_down_from_one_synthesis(board, design, placed, met, divisor):
    from pynqmetadata.frontends import Metadata

    assert build(board=board, **design) == 0
    assert [round(float(mhz), 1) for (mhz,) in recorded("place_design")] == placed
    assert len(recorded("launch_runs")) == 1
    installed = bitstreams.bitstream_path(resolve_core(board, FilterCore))
    assert bitstreams.check_pair(installed, "") and len(list(installed.parent.iterdir())) == 2

    report = bitstreams.build_report(installed)
    assert (
        f"Vivado 2022.1 met timing at {met:.1f} MHz" in report and "41000 LUTs of 53200, 60000 flip" in report
    )
    assert Path("out", installed.stem + ".txt").read_text() == report + "\n"
    if board != "ultra96":  # as pynq would set the clock, without our driver
        blocks = Metadata(input=str(installed.with_suffix(".hwh"))).blocks.values()
        (ps,) = [block for block in blocks if hasattr(block, "find_clock_divisor")]
        assert (ps.find_clock_divisor(0, 0), ps.find_clock_divisor(0, 1)) == (divisor, 1)


@pytest.mark.parametrize(
    ("design", "tried"),
    [
        ({"rams_per_entry": 2.5}, [60, 51]),
        ({"rams_per_entry": 4}, [60, 30]),
        ({"routes_up_to": 45}, [60, 51, 42]),
    ],
)
def test_a_shipped_core_that_does_not_fit_or_route_is_built_smaller_and_then_used(design, tried):
    assert build(**design) == 0
    assert [int(entries) for _, entries in recorded("launch_runs")] == tried
    core = resolve_core("pynq-z1", FilterCore)
    assert core.entries == tried[-1] and has_bitstream(core)
    assert f"{tried[-1]} entries" in bitstreams.bitstream_path(core).read_text()
    assert resolve_core("pynq-z2", FilterCore).entries == 60

    series = pynq_kaf.datasets.mackey_glass(2000)
    model = pynq_kaf.KNLMS(taps=7, gamma=2, eta=0.1, mu0=0.99, preprocess=None, backend="emulator")
    assert len(model.fit(series).dictionary_) == tried[-1]

    assert build() == 0  # a later build starts from the full size again
    assert resolve_core("pynq-z1", FilterCore).entries == 60


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("cls", [FilterCore, SvmCore])
def test_each_shipped_core_has_three_fallbacks_in_its_folder(board, cls):
    vivado.write_sources(resolve_core(board, cls), Path("out"))
    assert len({path.read_text() for path in Path("out").glob("*.v")}) == 4


@given(st.sampled_from(list(BOARDS)), st.floats(25.1, 333))
def test_the_first_clock_is_the_fastest_that_the_board_can_make_within_the_request(board, mhz):
    tcl = vivado.design_tcl(resolve_core(board, SvmCore), mhz)
    first = float(re.search(r"set clocks {\s+([\d.]+)", tcl)[1])
    possible = [(1000 if board.startswith(("pynq", "kv")) else 1500) / n for n in range(1, 64)]
    assert first == pytest.approx(max(rate for rate in possible if rate <= 1.001 * mhz))


TOO_MANY_RAMS = "ERROR: [Synth 8-5834] Design needs 500 RAMB18, which exceeds the device capacity of 280."


@pytest.mark.parametrize(
    ("words", "design", "advice"),
    [
        (
            ["--set", "entries=100"],
            {"rams_per_entry": 1.905},
            "190.5 block RAMs of 140; try --set entries=70",
        ),
        (
            ["--set", "entries=40"],
            {"routes_up_to": 5},
            "could not be placed and routed; try --set entries=34",
        ),
        (
            ["--set", "entries=80"],
            {"synthesis_error": TOO_MANY_RAMS},
            "500 RAMB18 of 280; try --set entries=40",
        ),
        (["--paper"], {"routes_up_to": 5}, "try --set entries=25"),
        (["--core", "svm", "--set", "lanes=8"], {"routes_up_to": 0}, "try --set lanes=4 --set sample_words="),
        ([], {"routes_up_to": 5}, "try --set entries=21"),
        ([], {"rams_per_entry": 99}, "try a much smaller core"),
        ([], {"synthesis_error": "ERROR: [Common 17-345] A valid license was not found"}, "see runme.log"),
        ([], {"path_ns": 50}, "no clock met timing"),
        ([], {"hold_fails": 1}, "no clock met timing"),
    ],
)
def test_a_failed_build_gives_advice_and_leaves_no_older_result(words, design, advice, capfd):
    assert build(*words) == 0
    shutil.rmtree("installed")
    Path("installed").mkdir()
    assert build(*words, **design) == 3
    assert advice in capfd.readouterr().err and len(recorded("place_design")) <= 1 + 4
    assert main(["build", "--install", "out"]) == 2
    assert not list(Path("installed").iterdir()) and not list(Path("out").glob("*.bit"))


def test_without_vivado_for_linux_the_folder_can_be_finished_elsewhere(capfd):
    core = resolve_core(None, FilterCore)
    Path("bin/vivado.bat").touch()  # as WSL sees it
    assert main(["build"]) == 0
    assert "vivado -mode batch -source build.tcl" in capfd.readouterr().out and not has_bitstream(core)

    mock()
    elsewhere = Path(bitstreams.overlay_name(core)).rename("a $folder [with] {odd} names")
    vivado.run_vivado(elsewhere)
    assert main(["build", "--install", str(elsewhere)]) == 0 and has_bitstream(core)

    bitstream = next(elsewhere.glob("*.bit"))
    bitstream.write_text("from a later build")
    with pytest.raises(BackendError, match="from another build"):
        vivado.install(elsewhere)
    bitstream.with_suffix(".hwh").write_text("<EDKSYSTEM/>")
    with pytest.raises(ValueError, match="may miss timing"):
        vivado.install(elsewhere)


@pytest.mark.parametrize("option", ["--output", "--ip"])
def test_a_folder_of_other_files_is_left_alone(option, capfd, monkeypatch):
    monkeypatch.setattr("pynq_kaf.overlays.ip.verilog_file", vivado.verilog_file)
    for name in ("build.tcl", "README.md"):
        Path(name).write_text("mine")
    assert main(["build", option, "."]) == 2
    assert "choose an empty folder" in capfd.readouterr().err
    assert Path("build.tcl").read_text() == Path("README.md").read_text() == "mine"
