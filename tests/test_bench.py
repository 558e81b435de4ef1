import json

import pytest

import pynq_kaf
from pynq_kaf.benchmarking import measuring, workloads
from pynq_kaf.benchmarking.measuring import Row, Spread, Times, crossover
from pynq_kaf.board.power import Power
from pynq_kaf.cli import main


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(workloads, "BULK_SAMPLES", dict.fromkeys(workloads.BULK_SAMPLES, 20_000))


@pytest.mark.xdist_group("shipped filter core")
def test_off_a_board_rates_are_projected_from_cycles_and_power_is_not_measured(tmp_path, capsys):
    words = ["bench", "--tasks", "filter", "--seconds", "0.01", "--clock-mhz", "100"]
    assert main([*words, "--json", "--plot", str(tmp_path / "bench.png")]) == 0
    figures = json.loads(capsys.readouterr().out)
    rows = {row["backend"]: row for row in figures["tasks"]["filter"]["rows"]}
    assert list(rows) == ["cpu", "emulator", "sim"]
    assert list(figures["absent"]) == ["filter on fpga"]
    sim = rows["sim"]
    cycles = sim["bulk"]["cycles"]["median"]
    assert 20_000 < cycles < 25_000
    assert (sim["label"], sim["bulk"]["end_to_end"]) == ("projected", None)
    assert sim["per_second"]["median"] == pytest.approx(20_000 / cycles * 100e6)
    assert sim["gops"] == pytest.approx(sim["per_second"]["median"] * 1922 / 1e9)
    assert sim["bulk"]["core"]["median"] <= sim["bulk"]["dma"]["median"] < 1.1 * sim["bulk"]["core"]["median"]
    assert all(row["power"]["loaded_watts"] is None for row in rows.values())
    assert figures["tasks"]["filter"]["fpga_overtakes_cpu_at"] is None
    assert (tmp_path / "bench.png").stat().st_size > 10_000


def test_the_table_puts_both_tasks_beside_the_papers():
    text = str(pynq_kaf.bench(["cpu", "emulator"], seconds=0.01))
    for part in ("emulator, measured", "66.7 M", "Virtex-6", "fits/s", "not measured"):
        assert part in text


def test_on_a_board_typed_watts_give_the_energy(monkeypatch):
    for module in ("pynq_kaf.benchmarking", "pynq_kaf.benchmarking.measuring"):
        monkeypatch.setattr(f"{module}.detect", lambda: "pynq-z1")
    monkeypatch.setattr(measuring, "LARGER_BATCHES", (512,))
    report = pynq_kaf.bench("cpu", tasks="filter", seconds=0.01, meter=(1.5, 2.0), power_seconds=0.01)
    row = report.to_dict()["tasks"]["filter"]["rows"][0]
    assert row["power"]["joules_each"] == pytest.approx(2.0 / row["per_second"]["median"])
    assert "1.50 W idle, 2.00 W loaded (typed in)" in str(report)
    with pytest.raises(ValueError, match="one back end and one task"):
        pynq_kaf.bench(meter=2.0)


def test_a_wrong_answer_is_never_timed(monkeypatch):
    learn = pynq_kaf.KNLMS.learn
    monkeypatch.setattr(
        pynq_kaf.KNLMS, "learn", lambda self, x, *_, **__: learn(self, x) + (self.dtype is None)
    )
    with pytest.raises(pynq_kaf.HardwareError, match="wrong answer on 'cpu'"):
        pynq_kaf.bench("cpu", tasks="filter", seconds=0.01)


def test_a_named_back_end_must_run():
    with pytest.raises(pynq_kaf.BackendError):
        pynq_kaf.bench("fpga", tasks="filter")


@pytest.mark.parametrize("fpga, expected", [((9, 9, 9, 9), 256), ((0, 9, 9, 9), 256), ((9, 9, 9, 999), None)])
def test_the_crossover_is_where_the_fpga_stays_ahead(fpga, expected):
    def row(seconds):
        latency = {size: Times(size, 1, Spread(s, s, s)) for size, s in zip((1, 16, 256, 4096), seconds)}
        return Row("filter", "", "measured", None, latency[1], latency, Power(""))

    assert crossover(row(fpga), row((1, 2, 10, 100))) == expected
