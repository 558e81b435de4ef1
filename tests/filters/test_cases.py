"""Small inputs on which other online-learning libraries have failed their users."""

import numpy as np
import pytest

import pynq_kaf
from pynq_kaf import KNLMS

PARAMS = {"gamma": 1, "eta": 0.5, "eps": 0.01, "mu0": 0.9, "preprocess": None}


def embed(series, taps):
    return np.array([series[i : i + taps][::-1] for i in range(len(series) - taps)]), series[taps:]


@pytest.mark.parametrize("backend, tolerance", [("cpu", 1e-6), ("emulator", 0.01)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_do_not_cancel_in_float32(backend, tolerance, dtype):
    rows, targets = np.tile([[0], [0.25], [0.75], [1]], (5, 1)), np.tile([-1.0, -1, 1, 1], 5)
    params = {**PARAMS, "gamma": 4, "taps": 1, "lag": 0}
    model = KNLMS("knlms", **params, backend=backend, dtype="float32")
    predictions = model.learn((4096 + rows).astype(dtype), targets.astype(dtype))
    np.testing.assert_allclose(
        predictions, KNLMS(**params, backend="cpu").learn(rows, targets), atol=tolerance
    )
    np.testing.assert_allclose(model.dictionary_, 4096 + rows[:4], atol=tolerance)


def test_lms_reports_divergence_on_a_large_mean():
    rows, targets = embed(400 + np.sin(np.arange(300)), 4)
    with pytest.raises(pynq_kaf.DivergenceError, match="diverged at sample"):
        KNLMS("lms", eta=0.01, preprocess=None).learn(rows, targets)
    assert KNLMS("lms", eta=1e-6, preprocess=None).learn(rows, targets)[-1] == pytest.approx(
        401.039326, abs=1e-6
    )


@pytest.mark.parametrize("backend, tolerance", [("cpu", 1e-5), ("emulator", 5)])
def test_knlms_on_a_large_mean(backend, tolerance):
    series = 400 + np.sin(np.arange(300))
    model = KNLMS("knlms", **PARAMS, backend=backend)
    assert model.learn(*embed(series, 4))[-1] == pytest.approx(402.449327, abs=tolerance)
    assert len(model.dictionary_) == 21
    assert pynq_kaf.run(series, backend=backend).mse < 0.460 / 10


def test_a_series_is_tapped_newest_first():
    series = np.array([1, 2, 4, 3, 5, 6]) / 10
    result = pynq_kaf.run(series, taps=3, algorithm="knlms", **PARAMS, backend="cpu")
    np.testing.assert_array_equal(result.targets, [0.3, 0.5, 0.6])
    np.testing.assert_allclose(result.predictions, [0, 0.13986602, 0.30241999], atol=1e-8)
    np.testing.assert_array_equal(result.model.dictionary_, [[0.4, 0.2, 0.1], [0.5, 0.3, 0.4]])
    np.testing.assert_allclose(result.model.weights_, [0.41112399, 0.08209019], atol=1e-8)
    linear = pynq_kaf.run(series, taps=3, algorithm="lms", eta=0.5, preprocess=None)
    np.testing.assert_allclose(linear.predictions, [0, 0.033, 0.126725])
    np.testing.assert_allclose(linear.model.weights_, [0.24836875, 0.19439125, 0.156355])


def test_a_series_is_not_taken_for_a_matrix():
    series = np.array([1, 2, 4, 3, 5, 6]) / 10
    model = KNLMS(**PARAMS).fit(*embed(series, 3))
    for call in (lambda: model.predict(series), lambda: model.learn(series, series)):
        with pytest.raises(
            ValueError, match=r"shape \((6|samples),\), but this model expects \(samples, 3\)"
        ):
            call()


@pytest.mark.parametrize("backend, tolerance", [("cpu", 1e-9), ("emulator", 0.02)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["X", "y"])
def test_one_bad_sample_is_skipped_or_refused(backend, tolerance, bad, where):
    rows, targets = embed(np.sin(0.3 * np.arange(60)), 3)
    if where == "X":
        rows[20, 0] = bad
    else:
        targets[20] = bad
    result = pynq_kaf.run(rows, targets, algorithm="knlms", **PARAMS, backend=backend)
    assert (result.skipped, len(result.model.dictionary_)) == (1, 16)
    assert result.predictions[-1] == pytest.approx(-0.621231174127, abs=tolerance)
    assert "1 skipped" in str(result)
    with pytest.raises(ValueError, match=rf"{where}\[20"):
        KNLMS(**PARAMS, backend=backend).learn(rows, targets)
