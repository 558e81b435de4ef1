import json
from argparse import ArgumentParser

import pytest
from loopback import CORE

from pynq_kaf.cli import main, synth
from pynq_kaf.cli.core_options import add_core_options, chosen_core, core_words
from pynq_kaf.cores.boards import resolve_core
from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.cores.svm import SvmCore
from pynq_kaf.synthesis import Synthesis, VerilogDesign, route, synthesise

pytestmark = pytest.mark.xdist_group("yosys")  # whose first run compiles it

# One multiplier, half a block RAM, 5 shift registers and 6 bits of LUT RAM, and no other logic.
KNOWN = """
module top(input clk, input [15:0] a, b, input [9:0] at, output reg [31:0] product, output [4:0] late,
           output [5:0] word);
  reg [15:0] ram [0:1023];
  reg [15:0] fetched;
  reg [5:0] tiny [0:31];
  reg [79:0] line;
  assign late = line[79:75], word = tiny[at[9:5]];
  always @(posedge clk) begin
    ram[at] <= a;
    fetched <= ram[at];
    product <= fetched * b;
    line <= {line[74:0], a[4:0]};
    tiny[at[4:0]] <= b[5:0];
  end
endmodule
"""


def test_each_resource_is_counted_and_a_path_through_a_dsp_is_found():
    report = synthesise(VerilogDesign(KNOWN, board="ultra96"))
    assert report.used == {"dsps": 1, "luts": 5 + 4, "flip_flops": 0, "block_rams": 0.5}
    assert report.shares["dsps"] == 1 / 360 and report.fits
    deepest = report.paths[0]
    assert deepest.cells == {"DSP multiplier": 1}
    assert deepest.start == "fetched (block RAM)" and deepest.end == "product (M register)"


def test_block_ram_is_counted_at_the_depth_that_vivado_gives_it():
    verilog = """module top(input clk, input [35:0] a, input [11:0] at, output reg [35:0] word);
  reg [35:0] bank [3071:0];
  always @(posedge clk) begin bank[at] <= a; word <= bank[at]; end endmodule"""
    assert synthesise(VerilogDesign(verilog)).used["block_rams"] == 4


@pytest.mark.parametrize(
    ("cells", "fits"),
    [
        ({"DSP48E1": 220, "LUT6": 42_556, "RAM64M": 1, "RAMB36E1": 125, "RAMB18E1": 2}, True),
        ({"DSP48E1": 221}, False),
        ({"LUT6": 42_556, "RAM64M": 1, "SRLC32E": 1}, False),
        ({"RAMB36E1": 126, "RAMB18E1": 1}, False),
    ],
)
def test_a_core_must_leave_room_for_the_dma(cells, fits):
    report = Synthesis("pynq-z1", "Yosys", cells, [], {})
    assert report.fits == fits == ("over the limit" not in str(report))


def test_the_command_labels_its_figures_and_lists_shared_blocks(monkeypatch, capsys):
    monkeypatch.setattr(synth, "chosen_core", lambda args: CORE)
    assert main(["synth", "--quick"]) == 0
    assert "From open synthesis" in capsys.readouterr().out
    assert main(["synth", "--quick", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    flip_flops = {
        name: cells.get("FDRE", 0) + cells.get("FDSE", 0) for name, cells in report["modules"].items()
    }
    assert flip_flops["kaf_loopback_slice"] == 2 * 33 + 3
    assert report["used"]["flip_flops"] == flip_flops["kaf_loopback"] + 3 * flip_flops["kaf_loopback_slice"]


def test_deeper_logic_routes_at_a_lower_clock():
    def rate(expression):
        verilog = f"""module top(input clk, input [7:0] a, output reg [7:0] x, y);
                      always @(posedge clk) begin x <= a; y <= {expression}; end endmodule"""
        return route(VerilogDesign(verilog), seeds=[1]).mhz

    assert rate("x + y") > 2 * rate("(x * y) * (x + y)") > 40


def parsed(*words):
    parser = ArgumentParser()
    add_core_options(parser)
    return parser.parse_args(words)


def test_options_pick_any_core():
    assert chosen_core(parsed("--board", "ultra96v2", "--core", "svm")) == resolve_core("ultra96", SvmCore)
    args = parsed("--set", "max-delay=8", "--set", "coarse_levels=0,4,15", "--set", "exact_terms=True")
    core = chosen_core(args)
    assert (core.max_delay, core.correction_terms, core.coarse_levels, core.exact_terms) == (
        8,
        7,
        (0, 4, 15),
        True,
    )
    assert chosen_core(parsed(*core_words(args))) == core
    assert chosen_core(parsed("--paper", "--set", "delay=12")) == FilterCore.paper(delay=12)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set", "entrie=3"], "did you mean 'entries'"),
        (["--set", "entries"], "FIELD=VALUE"),
        (["--set", "entries=many"], "like the shipped"),
        (["--set", "entries=0"], "entries is 0"),
        (["--paper", "--core", "svm"], "is a filter core"),
        (["--ecp5", "--seeds", "0"], "seeds is 0"),
    ],
)
def test_a_bad_option_is_refused(words, message, capsys):
    assert main(["synth", *words]) == 2
    assert message in capsys.readouterr().err
