import json
from dataclasses import replace

import pytest

from pynq_kaf import sim
from pynq_kaf.board import Link
from pynq_kaf.cli import main
from pynq_kaf.cores.boards import BOARDS, core_class, resolve_core
from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.selftest import selftest

pytestmark = [pytest.mark.board, pytest.mark.xdist_group("shipped filter core")]


def test_both_shipped_cores_pass_on_the_simulated_board(capsys):
    assert main(["selftest"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("values equal the emulator's") == 11
    assert printed.endswith("Passed on the simulated board; no real board was used.\n")


@pytest.mark.parametrize("board", sorted({board.name for board in BOARDS.values()} - {"pynq-z1"}))
@pytest.mark.parametrize(("kind", "size"), [("filter", 600), ("svm", 20)])
def test_it_passes_on_each_simulated_board(board, kind, size):
    """With the Pynq-Z1's sizes, whose gateware is already compiled."""
    report = selftest(replace(resolve_core("pynq-z1", core_class(kind)), board=board), "sim", size)
    assert report.passed and len(report.checks) > 1, str(report)


def test_one_wrong_bit_is_found_and_placed(monkeypatch):
    def stream(link, packets, real=Link.stream):
        def corrupted(packet):
            def take(reply):
                reply = reply.copy()
                reply[300:301] ^= len(reply) == 501
                return packet.take(reply)

            return replace(packet, take=take)

        real(link, map(corrupted, packets))

    monkeypatch.setattr(Link, "stream", stream)
    report = selftest(resolve_core(None, FilterCore), "sim", 500)
    assert not report.passed
    assert (
        "FAIL feature vectors, no delay: 1 of 500 values of the predictions differ; the first is [300]"
        in str(report)
    )


def test_a_fault_goes_into_the_report_and_the_other_checks_still_run(capsys):
    with sim.inject("missing tlast"):
        assert main(["selftest", "--core", "filter", "--json"]) == 1
    (core,) = json.loads(capsys.readouterr().out)["cores"]
    assert [check["passed"] for check in core["checks"]] == [True, False, *[True] * 6]
    assert "timed out" in core["checks"][1]["detail"]

    assert main(["selftest", "--backend", "fpga"]) == 1
    assert "needs a board that runs PYNQ" in capsys.readouterr().out
