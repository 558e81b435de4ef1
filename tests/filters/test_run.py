import json
from functools import partial

import numpy as np
import pytest

import pynq_kaf
from pynq_kaf.datasets import amplifier, channel, lorenz, mackey_glass, pam4_link, qam16_link, wideband
from pynq_kaf.files import write_columns

SERIES = mackey_glass(1200)
NOISE = np.random.default_rng(0).standard_normal(4000)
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
        (SERIES, {"train": 1200}, ValueError, "leaves none"),
        (SERIES, {"train": 1.5}, ValueError, "whole number"),
        (SERIES, {"train": 5, "taps": 9}, ValueError, "5 samples to train on"),
        (SERIES, {"targets": SERIES[1:]}, ValueError, "1,199 targets"),
        (SERIES, {"targets": SERIES, "forecast": 3}, ValueError, "continues a series"),
        (SERIES, {"inputs": SERIES, "forecast": 3}, ValueError, "future of the inputs"),
        (SERIES, {"constellation": "qam16"}, ValueError, "symbols of a preamble"),
        (SERIES, {"targets": SERIES, "constellation": "pam4"}, ValueError, "needs train="),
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


@pytest.mark.parametrize("count", [1200, 100_000, 300_000])
def test_the_figures_do_not_depend_on_what_becomes_of_the_input(count):
    series = np.resize(SERIES, count)
    series[[700, count // 2, -90]] = 50
    expected = pynq_kaf.run(series.copy(), taps=7, **TEXTBOOK)
    result = pynq_kaf.run(series, taps=7, **TEXTBOOK)
    assert expected.mse == pytest.approx(np.mean((series[7:] - result.predictions) ** 2))
    series[series == 50] = 1
    assert result.to_dict() | {"seconds": 0} == expected.to_dict() | {"seconds": 0}
    assert result.figure().axes[0].lines[0].get_ydata()[-90] == 50


def test_a_long_input_that_has_changed_is_not_written_beside_the_predictions(tmp_path):
    series = np.resize(SERIES, 300_000)
    result = pynq_kaf.run(series, taps=7, **TEXTBOOK)
    series[12_345] = 3
    with pytest.raises(ValueError, match="input has changed"):
        result.write(tmp_path / "out.npy")


def test_the_papers_core_defaults_to_its_own_delays_and_refuses_preprocessing():
    paper = {"backend": "emulator", "core": pynq_kaf.FilterCore.paper(), "taps": 7}
    assert pynq_kaf.run(SERIES, **paper, **TEXTBOOK).params["delay"] == (8, 8)
    with pytest.raises(ValueError, match="preprocess=None"):
        pynq_kaf.KNLMS(**paper).learn(SERIES[:20])


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
@pytest.mark.parametrize("lag", [-2, 0, 3])
def test_no_target_after_train_reaches_the_model(backend, lag):
    heard, sent = channel(1500)
    result = pynq_kaf.run(heard, sent, train=0.6, taps=5, lag=lag, backend=backend)
    other = pynq_kaf.run(heard, np.r_[sent[:900], -sent[900:]], train=900, taps=5, lag=lag, backend=backend)
    np.testing.assert_array_equal(result.predictions, other.predictions)
    assert (result.first, len(result.predictions)) == (4 - lag, 1500 - 4 + min(lag, 0))
    frozen = pynq_kaf.KNLMS(taps=5, lag=lag, backend=backend).fit(heard[:900], sent[:900])
    errors = frozen.predict(heard[900 + lag - 4 : 1500 + min(lag, 0)]) - sent[900 : 1500 - max(lag, 0)]
    assert result.mse == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert result.nmse_db == pytest.approx(10 * np.log10(np.mean(errors**2)), abs=1e-3)


def test_a_training_part_shorter_than_a_warm_up_leaves_all_the_rest_scored():
    result = pynq_kaf.run(SERIES[:300], train=200, taps=3)
    assert result.mse == pytest.approx(np.mean((result.predictions[-100:] - SERIES[200:300]) ** 2))


def test_test_data_need_no_targets(tmp_path):
    x = wideband(400)
    known, blind = (pynq_kaf.run(x, 2j * x, test=it, taps=2, lag=1) for it in ((x[:50], 2j * x[:50]), x[:50]))
    np.testing.assert_allclose(blind.predictions, 2j * x[:49], atol=1e-3)
    assert known.nmse_db < -60 and np.isnan(blind.mse) and "no targets" in str(blind)
    blind.write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().endswith("49,,,,\n")


def test_a_test_frames_columns_are_matched_by_name():
    frame = pytest.importorskip("pandas").DataFrame(NOISE.reshape(-1, 2), columns=["a", "b"])
    y = frame.a - 3 * frame.b
    assert pynq_kaf.run(frame[:200], y[:200], test=(frame[["b", "a"]], y)).mse < 1e-4


def test_a_complex_forecast_is_pairs_in_json():
    result = pynq_kaf.run(np.exp(0.3j * np.arange(200)), forecast=1)
    assert json.loads(json.dumps(result.to_dict()))["future"] == [
        pytest.approx([np.cos(60), np.sin(60)], abs=1e-3)
    ]


def test_a_frames_inputs_are_tapped_as_arrays_are():
    frame = pytest.importorskip("pandas").DataFrame(
        {"x": NOISE, "z": NOISE[::-1], "y": np.r_[0, 0, NOISE[:-2]]}
    )
    for inputs in (["x"], ["z", "x"]):
        assert pynq_kaf.run(frame, column="y", inputs=inputs, lag=0).mse < 0.01


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_rows_that_a_log_lacks_are_gaps(tmp_path, backend):
    hours = np.flatnonzero(np.arange(4000) % 130 < 118)
    values = (20 + 8 * np.sin(2 * np.pi * np.arange(4000) / 24) + 0.1 * NOISE)[hours]
    write_columns(tmp_path / "log.csv", {"time": np.datetime64("2020-01-01T00:00") + 60 * hours, "T": values})
    result = pynq_kaf.run(tmp_path / "log.csv", backend=backend)
    assert result.mse < 0.03 and result.baselines["linear filter"] < 0.03 and result.skipped >= 360


def test_a_result_is_never_written_over_its_input(tmp_path):
    path = tmp_path / "in.csv"
    write_columns(path, {"flow": SERIES, "rain": SERIES[::-1]})
    before, result = path.read_bytes(), pynq_kaf.run(path, column="flow", taps=3, **TEXTBOOK)
    for write in (result.write, result.plot):
        with pytest.raises(ValueError, match="input"):
            write(path)
    assert path.read_bytes() == before


def test_a_dated_series_is_plotted_against_its_dates():
    pandas = pytest.importorskip("pandas")
    days = pandas.date_range("2020-01-01", periods=len(SERIES) + 3)
    upper, _ = pynq_kaf.run(pandas.Series(SERIES, days[:-3]), forecast=3, taps=3, **TEXTBOOK).figure().axes
    assert list(upper.lines[1].get_xdata()[-1:]) + list(upper.lines[2].get_xdata()) == list(days[-4:].values)


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_an_amplifier_is_modelled_from_two_files_and_written_in_their_format(tmp_path, backend):
    pairs = np.round(8000 * wideband(6000)).view(float).astype(np.int16)
    pairs.tofile(tmp_path / "tx.cs16")
    rx = amplifier(pairs.astype(float).view(complex) / 8000).astype(np.complex64)
    rx.tofile(tmp_path / "rx.cf32")
    result = pynq_kaf.run(tmp_path / "tx.cs16", tmp_path / "rx.cf32", train=5000, backend=backend)
    result.write(tmp_path / "model.cf32")
    rows = slice(5000, result.first + len(result.predictions))
    error = np.fromfile(tmp_path / "model.cf32", np.complex64)[rows] - rx[rows]
    assert result.nmse_db == pytest.approx(
        20 * np.log10(np.linalg.norm(error) / np.linalg.norm(rx[rows])), abs=0.01
    )
    assert result.mse < result.baselines["linear filter"] / 5
    assert [line.get_label() for line in result.figure().axes[0].lines] == [
        "target",
        "linear filter's error",
        "error",
    ]


def test_predictions_for_a_large_file_stay_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("pynq_kaf.signals.data.MAPPED_SAMPLES", 1000)
    np.save(tmp_path / "in.npy", SERIES)
    for options in ({}, {"train": 0.5}):
        result, expected = (
            pynq_kaf.run(it, taps=3, **TEXTBOOK, **options) for it in (tmp_path / "in.npy", SERIES)
        )
        assert isinstance(result.predictions, np.memmap) and result.mse == expected.mse
        result.write(tmp_path / "out.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "out.npy")["prediction"][3:], expected.predictions)


@pytest.mark.parametrize("link, name", [(pam4_link, "pam4"), (partial(qam16_link, turn=1e-4), "qam16")])
def test_an_equalisers_figures(link, name):
    heard, sent = link(20_000, 22)
    result = pynq_kaf.run(heard, sent / 7, train=2000, constellation=name)
    soft, points = 7 * result.predictions[2000 - result.first :], np.unique(sent)
    decisions = points[abs(soft[:, None] - points).argmin(1)]
    assert result.symbol_error_rate == pytest.approx(np.mean(decisions != sent[2000:][: len(soft)]))
    assert 0 < result.symbol_error_rate < result.linear_symbol_error_rate < 0.1
    assert result.evm == pytest.approx(np.linalg.norm(soft - decisions) / np.linalg.norm(decisions), rel=1e-4)
    blind = pynq_kaf.run(heard, sent[:2000] / 7, constellation=name)
    assert (blind.symbol_error_rate, blind.evm, blind.lost_lock_at) == (None, result.evm, None)
    assert len(result.figure().axes) == len(blind.figure().axes) == 3


@pytest.mark.parametrize("known", [2000, None], ids=["blind", "known"])
@pytest.mark.parametrize("fault", ["noise", "silence", "echo"])
def test_a_loss_of_lock_is_placed(fault, known):
    heard, sent = qam16_link(9000)
    late = {
        "noise": 0.5 * (NOISE + 1j * NOISE[::-1]),
        "silence": 0,
        "echo": heard[5000:] + 0.9j * heard[4997:-3],
    }
    heard[5000:] = late[fault]
    result = pynq_kaf.run(heard, sent[:known], train=2000, constellation="qam16")
    assert result.lost_lock_at == pytest.approx(5000, abs=100)
    assert f"LOST from symbol {result.lost_lock_at:,}" in str(result)
