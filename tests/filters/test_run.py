import json

import numpy as np
import pytest

import pynq_kaf
from pynq_kaf.datasets import channel, lorenz, mackey_glass

SERIES = mackey_glass(1200)
TEXTBOOK = {"gamma": 1.48, "eta": 0.15, "mu0": 0.69, "preprocess": None}


@pytest.mark.parametrize("taps, horizon", [(1, 1), (7, 1), (3, 5)])
def test_a_forecast_is_scored_against_the_right_samples(taps, horizon):
    result = pynq_kaf.run(SERIES, taps=taps, horizon=horizon, **TEXTBOOK)
    targets, last_known = SERIES[taps + horizon - 1 :], SERIES[taps - 1 : -horizon]
    np.testing.assert_array_equal(result.targets, targets)
    assert result.mse == pytest.approx(np.mean((targets - result.predictions) ** 2))
    assert result.baselines["repeat-last-value"] == pytest.approx(np.mean((targets - last_known) ** 2))


@pytest.mark.parametrize("lag", [0, 1, 4])
def test_two_signals_give_the_rows_that_the_manual_promises(lag):
    heard, sent = channel(300)
    rows = np.array([heard[i : i + 5][::-1] for i in range(296)])
    tapped = pynq_kaf.run(heard, sent, taps=5, lag=lag, **TEXTBOOK)
    np.testing.assert_array_equal(tapped.targets, sent[4 - lag :][:296])
    np.testing.assert_allclose(tapped.predictions, pynq_kaf.run(rows, tapped.targets, **TEXTBOOK).predictions)


def test_the_warm_up_repeats_the_last_value_and_is_not_scored():
    result = pynq_kaf.run(SERIES, taps=4, warmup=100)
    np.testing.assert_array_equal(result.predictions[:100], SERIES[3:103])
    assert result.mse == pytest.approx(np.mean((result.predictions - result.targets)[100:] ** 2))
    assert pynq_kaf.run(SERIES[:101]).warmup == 50


def test_the_report_says_when_a_baseline_did_better():
    noise = np.random.default_rng(0).normal(size=2000)
    text = str(pynq_kaf.run(400 + noise.cumsum(), taps=4, **TEXTBOOK))
    assert "repeat-last-value, which did better" in text
    assert "linear filter, which did better" in text
    assert "did better" not in str(pynq_kaf.run(SERIES))


@pytest.mark.parametrize(
    "form", ["list", "strided", "big-endian", "long double", "column", "series", "frame"]
)
def test_any_container_gives_the_same_result(form):
    pandas = pytest.importorskip("pandas")
    dates = pandas.date_range("2020-01-01", periods=len(SERIES), freq="h")
    data = {
        "list": SERIES.tolist(),
        "strided": np.repeat(SERIES[::-1], 2)[::-2],
        "big-endian": SERIES.astype(">f8"),
        "long double": SERIES.astype(np.longdouble),
        "column": SERIES[:, None],
        "series": pandas.Series(SERIES, dates).iloc[::-1],
        "frame": pandas.DataFrame({"when": dates, "flow": SERIES}),
    }[form]
    np.testing.assert_array_equal(pynq_kaf.run(data).predictions, pynq_kaf.run(SERIES).predictions)


def test_predictions_are_written_beside_their_dates(tmp_path):
    dates = np.datetime_as_string(np.datetime64("2020-01-01") + np.arange(len(SERIES)))
    lines = [f"{date},{value!r}" for date, value in zip(dates, SERIES.tolist())]
    (tmp_path / "in.csv").write_text("\n".join(["day,prediction", *lines]))
    result = pynq_kaf.run(tmp_path / "in.csv", taps=5, horizon=2)
    result.write(tmp_path / "out.csv")
    header, *rows = (line.split(",") for line in (tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["day", "prediction (measured)", "prediction"]
    assert [row[0] for row in rows] == dates.tolist()
    assert {row[2] for row in rows[:507]} == {""}
    assert np.mean([(float(row[1]) - float(row[2])) ** 2 for row in rows[507:]]) == pytest.approx(result.mse)


def test_a_columns_name_stays_text(tmp_path):
    name = "<b>$x^$</b>"
    np.savetxt(tmp_path / "in.csv", SERIES, header=name, comments="")
    result = pynq_kaf.run(tmp_path / "in.csv")
    assert name in str(result)
    assert "<b>" not in result._repr_html_()
    result.plot(tmp_path / "plot.png")  # an unescaped formula would fail to parse
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["column"] == name


@pytest.mark.parametrize("data", [(SERIES,), channel(900), (np.ones(40),), ([1, 2, 3],)])
def test_the_plots_show_the_predictions_and_the_learning_curve(data):
    result = pynq_kaf.run(*data)
    upper, lower = result.figure().axes
    assert upper.lines[1].get_ydata()[-1] == result.predictions[-1]
    assert np.mean(lower.lines[1].get_ydata()) == pytest.approx(result.mse, rel=0.1)
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in (upper, lower))


@pytest.mark.parametrize(
    "data, options, error, message",
    [
        ([1.0, 2.0], {}, ValueError, "at least 3"),
        (SERIES[:7], {"taps": 7, **TEXTBOOK}, ValueError, "at least 8"),
        (SERIES, {"warmup": 2000}, ValueError, "leaves none"),
        (np.full(50, np.nan), {}, ValueError, "every row has a gap"),
        (SERIES, {"gama": 1}, TypeError, "did you mean 'gamma'"),
        (SERIES, {"column": 1}, ValueError, "pass that column"),
        (SERIES * 1e200, {}, pynq_kaf.RangeError, "scale them"),
    ],
)
def test_bad_calls_name_the_cause(data, options, error, message):
    with pytest.raises(error, match=message):
        pynq_kaf.run(data, **options)


@pytest.mark.parametrize("task", ["mackey-glass", "lorenz", "equaliser"])
@pytest.mark.parametrize("eta", [0.1, 0.5])
def test_the_shipped_core_learns_like_knlms(task, eta):
    data, shape = {
        "mackey-glass": ((mackey_glass(5000),), {"taps": 7}),
        "lorenz": ((lorenz(5000),), {"taps": 7}),
        "equaliser": (channel(5000), {"taps": 3, "lag": 1}),
    }[task]
    tuned = pynq_kaf.tune(
        *data, **shape, eta=eta, preprocess=None, backend="emulator", trials=60
    ).search_.params
    core = pynq_kaf.run(*data, **tuned, backend="emulator")
    exact = pynq_kaf.run(
        *data, **{**tuned, "algorithm": "knlms", "delay": None, "terms": None}, backend="cpu"
    )
    errors = [np.mean((result.predictions - result.targets)[2500:] ** 2) for result in (core, exact)]
    assert errors[0] == pytest.approx(errors[1], rel=0.15)


@pytest.mark.parametrize("eps", [1e-4, 0.05])
def test_the_shipped_core_stays_stable_when_the_signal_leaves_a_full_dictionary(eps):
    series = mackey_glass(30_000) + np.clip(np.arange(30_000) - 5000, 0, None) / 12_000
    options = {**TEXTBOOK, "taps": 7, "mu0": 0.9, "eta": 0.5, "eps": eps}
    result = pynq_kaf.run(series, **options, backend="emulator")
    assert result.size == 60
    assert np.abs(result.predictions).max() < 2 * series.max()


def test_a_result_never_scores_an_array_that_was_reused():
    short, long = SERIES.copy(), np.tile(SERIES, 100)
    results = [pynq_kaf.run(series, taps=7, **TEXTBOOK) for series in (short, long)]
    short[:], long[:] = 0, 0
    assert results[0].mse == pynq_kaf.run(SERIES, taps=7, **TEXTBOOK).mse
    with pytest.raises(ValueError, match="input has changed"):
        print(results[1])


def test_the_papers_core_defaults_to_its_own_delays_and_refuses_preprocessing():
    paper = {"backend": "emulator", "core": pynq_kaf.FilterCore.paper(), "taps": 7}
    assert pynq_kaf.run(SERIES, **paper, **TEXTBOOK).params["delay"] == (8, 8)
    with pytest.raises(ValueError, match="preprocess=None"):
        pynq_kaf.KNLMS(**paper).learn(SERIES[:20])
