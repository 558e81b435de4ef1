"""A core as others' tools take it: its tagged Verilog, its IP-XACT description and its FuseSoC core."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from loopback import CORE

from pynq_kaf.cache import verilog_file
from pynq_kaf.cli import build, main

SPIRIT = "{http://www.spiritconsortium.org/XMLSchema/SPIRIT/1685-2009}"
AXI_LITE = "AWADDR AWVALID AWREADY WDATA WSTRB WVALID WREADY BRESP BVALID BREADY ARADDR ARVALID ARREADY"
AXI_LITE += " RDATA RRESP RVALID RREADY"
STREAM = "TDATA TKEEP TLAST TVALID TREADY"
SIGNALS = {"aclk": ("aclk", "CLK"), "aresetn": ("aresetn", "RST")} | {
    f"{bus}_{signal.lower()}": (bus, signal)
    for bus, signals in {"s_axi": AXI_LITE, "s_axis": STREAM, "m_axis": STREAM}.items()
    for signal in signals.split()
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "chosen_core", lambda args: CORE)
    assert main(["build", "--ip", str(tmp_path / "ip")]) == 0
    return tmp_path / "ip"


def test_each_interface_tag_is_on_its_own_port_and_nowhere_else(folder):
    assert main(["build", "--verilog", str(folder / "alone.v")]) == 0
    verilog = (folder / "alone.v").read_text()
    assert verilog == (folder / "kaf_loopback.v").read_text() == verilog_file(CORE).read_text()
    tags = re.findall(r'INFO = "\S+ (\w+) (\w+)" \*\)\n(?:  \(\*.*\n)*  (\w+) .*?(\w+);', verilog)
    assert {port: (bus, signal) for bus, signal, kind, port in tags if kind != "wire"} == SIGNALS
    assert verilog.count("X_INTERFACE_INFO") == len(SIGNALS) and verilog.count("X_INTERFACE_PARAMETER") == 3


def test_the_ip_describes_the_verilogs_ports_in_the_order_of_the_standard(folder):
    root = ElementTree.parse(folder / "component.xml").getroot()
    for element in root.iter():
        element.tag = element.tag.removeprefix(SPIRIT)
    order = "vendor library name version busInterfaces memoryMaps model fileSets description parameters"
    assert [child.tag for child in root] == [*order.split(), "vendorExtensions"]

    buses = {bus.findtext("name"): bus for bus in root.iter("busInterface")}
    assert {
        pair.findtext("physicalPort/name"): (name, pair.findtext("logicalPort/name"))
        for name, bus in buses.items()
        for pair in bus.iter("portMap")
    } == SIGNALS
    assert [name for name, bus in buses.items() if bus.find("master") is not None] == ["m_axis"]
    assert {p.findtext("name"): p.findtext("value") for p in buses["aclk"].iter("parameter")} == {
        "ASSOCIATED_BUSIF": "s_axi:s_axis:m_axis",
        "ASSOCIATED_RESET": "aresetn",
    }
    reference = buses["s_axi"].find("slave/memoryMapRef").get(f"{SPIRIT}memoryMapRef")
    assert reference == root.findtext("memoryMaps/memoryMap/name")

    ports = {
        p.findtext("name"): (p.findtext("*/direction"), p.findtext("*/*/left")) for p in root.iter("port")
    }
    assert ports.keys() == SIGNALS.keys()
    assert (ports["s_axis_tdata"], ports["s_axi_bresp"]) == (("in", "63"), ("out", "1"))
    assert ports["m_axis_tready"] == ("in", None)
    sets = {found.findtext("name"): found.findtext("file/name") for found in root.iter("fileSet")}
    assert [sets[name.text] for name in root.iter("localName")] == [*["kaf_loopback.v"] * 2, "dialog.tcl"]
    assert all((folder / name).exists() for name in sets.values())
    assert "| 0x024 | `offset` | setting | 12, signed |" in (folder / "README.md").read_text()


def lint(folder):
    command = [Path(sys.executable).with_name("fusesoc"), "--cores-root", ".", "run", "--target", "lint"]
    name = re.search("name: (.*)", next(folder.glob("*.core")).read_text())[1]
    return subprocess.run([*command, name], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("kind", ["filter", "svm"])
def test_fusesoc_lints_a_shipped_core(kind, tmp_path):
    assert main(["build", "--core", kind, "--ip", str(tmp_path)]) == 0
    done = lint(tmp_path)
    assert done.returncode == 0 and "%Warning" not in done.stderr, done.stdout + done.stderr
    assert ".py" not in (tmp_path / f"kaf_{kind}.v").read_text()


def test_fusesocs_lint_can_fail(folder):
    source = folder / "kaf_loopback.v"
    source.write_text(source.read_text().replace("endmodule", "assign nowhere = nothing;\nendmodule"))
    assert "nothing" in lint(folder).stderr
