import time
from datetime import datetime, timezone

import pynq
import pytest
from pynq.pmbus import Rail

from pynq_kaf.board import power

pytestmark = pytest.mark.board


class Bench:
    """Work that draws power, and rails that see it."""

    def __init__(self, monkeypatch, watts, board="ultra96"):
        self.calls = 0
        rails = {name: Rail(name) for name in watts}
        for name, levels in watts.items():
            rails[name].power = levels and Sensor(self, levels)
        monkeypatch.setattr(power, "SAMPLE_SECONDS", 0.02)
        monkeypatch.setattr(power, "detect", lambda: board)
        monkeypatch.setattr(pynq, "get_rails", lambda: rails)

    def work(self):
        self.calls += 1
        time.sleep(0.001)


class Sensor:
    def __init__(self, bench, levels):
        self.bench, self.levels = bench, levels

    @property
    def value(self):
        return self.levels[self.bench.calls > 0]


def test_v1_reports_the_whole_board(monkeypatch):
    bench = Bench(monkeypatch, {"VSYS": (4.5, 6.25), "temp1": None})
    result = power.measure(bench.work, 0.1)
    assert str(result) == "4.50 W idle, 6.25 W loaded (rail VSYS, the whole board)"
    assert result.calls == bench.calls > 0 and result.seconds >= 0.1
    assert result.joules_each(per_second=1e6) == pytest.approx(6.25e-6)


@pytest.mark.parametrize(
    ("board", "source"),
    [("zcu104", "rail 12V, the whole board"), ("kv260", "rail power1, the module without its carrier card")],
)
def test_each_board_reads_its_own_rail(monkeypatch, board, source):
    bench = Bench(monkeypatch, {"12V": (4, 6), "power1": (4, 6), "INT": (1, 2), "in1": None}, board)
    assert str(power.measure(bench.work, 0.05)) == f"4.00 W idle, 6.00 W loaded ({source})"


def test_v2_adds_its_regulators_and_names_them(monkeypatch):
    watts = {"INT": (0.15, 1.5), "PSINT_FP": (0.6, 0.75), "PSDDR": None, "5V": (3, 3), "VIN": None}
    result = power.measure(Bench(monkeypatch, watts).work, 0.1)
    assert (result.idle_watts, result.loaded_watts) == pytest.approx((0.75, 2.25))
    assert result.rails["INT"] == pytest.approx((0.15, 1.5))
    assert result.source == "rails INT + PSINT_FP, which is less than the whole board"


@pytest.mark.parametrize("watts", [{}, {"INT": None, "VIN": None}, {"VSYS": (0.0, 0.0)}, None])
def test_a_missing_sensor_is_never_zero_watts(monkeypatch, watts):
    result = power.measure(Bench(monkeypatch, watts).work if watts is not None else None, 0.05)
    assert result.idle_watts is result.loaded_watts is result.joules_each(1) is None
    assert str(result).startswith("not measured: ") and "meter" in str(result)


def test_typed_figures():
    assert str(power.measure(int, 0.01, (1.4, 2.5))) == "1.40 W idle, 2.50 W loaded (typed in)"
    assert str(power.measure(int, 0.01, 2.5)) == "idle not measured, 2.50 W loaded (typed in)"
    for bad in (0, 2500, (-1, 2), float("nan")):
        with pytest.raises(ValueError, match="watts"):
            power.measure(int, 0.01, bad)


@pytest.mark.parametrize(
    "stamp",
    [
        repr,
        lambda t: datetime.fromtimestamp(t, timezone.utc).isoformat(),
        lambda t: str(datetime.fromtimestamp(t)),
    ],
)
def test_a_meter_log_is_averaged_over_the_times_of_the_run(tmp_path, stamp):
    log, began = tmp_path / "meter.csv", time.time()
    log.write_text("time,watts\n" + "".join(f"{stamp(began - n + 0.5)},9.5\n" for n in (9, 8, 7)))

    def work():
        with log.open("a") as file:
            if not marks:
                file.write(f"{stamp(time.time() - 0.15)},1.5\n")
            marks.append(2 + len(marks) % 2)
            time.sleep(0.001)
            file.write(f"{stamp(time.time())},{marks[-1]}\n")
        time.sleep(0.02)

    marks = []
    result = power.measure(work, 0.3, log)
    assert (result.idle_watts, result.loaded_watts) == pytest.approx((1.5, sum(marks) / len(marks)))
    assert "no readings from the time of the run" in str(power.measure(int, 0.01, log))


@pytest.mark.parametrize(
    ("text", "message"),
    [("time,mW\n1,2400\n2,2500\n", "must be in watts"), ("2.4\n2.5\n", "no column of times")],
)
def test_an_unusable_log_is_refused_before_the_work(tmp_path, text, message):
    (tmp_path / "meter.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        power.measure(None, 100, tmp_path / "meter.csv")
