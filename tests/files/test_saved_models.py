"""Saved models must open, whole, in every later release. Never replace the files."""

from pathlib import Path

import numpy as np
import pytest

import pynq_kaf

SAVED = Path(__file__).with_name("saved")
TEXTBOOK = ["knlms", "equaliser", "paper-core", "lms", "krls"]
CHOSEN = ["automatic-core", "inputs-core", "inputs-nlms"]


@pytest.fixture(scope="module")
def expected():
    """For each model, what it answered before it was saved."""
    with np.load(SAVED / "answers.npz") as answers:
        return dict(answers)


@pytest.fixture(scope="module")
def frozen():
    """What the release that saved each filter predicted with it."""
    with np.load(SAVED / "frozen.npz") as answers:
        return dict(answers)


def helpers(name, expected):
    scale = {"inputs-core": 50, "inputs-nlms": 50, "textbook-core": 0.5}.get(name)
    return {} if scale is None else {"inputs": scale * expected["heard"][: len(expected["series"])]}


@pytest.mark.parametrize("name", [*TEXTBOOK, *CHOSEN, "textbook-core"])
def test_a_filter_gives_the_same_frozen_predictions(name, expected, frozen):
    samples = expected["heard" if name == "equaliser" else "series"]
    predictions = pynq_kaf.load(SAVED / f"{name}.npz").predict(samples, **helpers(name, expected))
    np.testing.assert_allclose(predictions, frozen[name], rtol=0, atol=0 if name.endswith("core") else 1e-12)


@pytest.mark.parametrize("name", TEXTBOOK)
def test_a_textbook_filter_goes_on_learning(name, expected):
    data = (expected["heard"], expected["sent"]) if name == "equaliser" else (expected["series"],)
    predictions = pynq_kaf.load(SAVED / f"{name}.npz").learn(*data)
    np.testing.assert_allclose(predictions, expected[name], atol=0.01 if name.endswith("core") else 1e-9)


@pytest.mark.parametrize("name", ["paper-core", "textbook-core"])
def test_a_textbook_filter_on_a_core_goes_on_with_the_same_bits(name, expected, frozen):
    predictions = pynq_kaf.load(SAVED / f"{name}.npz").learn(expected["series"], **helpers(name, expected))
    np.testing.assert_array_equal(predictions, frozen[f"{name}-learned"])


@pytest.mark.parametrize("name", ["automatic-core", "warming-up"])
def test_a_filter_that_chose_its_parameters_goes_on_at_least_as_well(name, expected, tmp_path):
    series, path = expected["series"], tmp_path / "again.npz"
    pynq_kaf.load(SAVED / f"{name}.npz").save(path)
    predictions = pynq_kaf.load(path).learn(series)
    assert np.mean((predictions - series) ** 2) < 1.05 * np.mean((expected[name] - series) ** 2)


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_the_svms_predict(backend, expected):
    classifier, regressor = (pynq_kaf.load(SAVED / f"{name}.npz", backend=backend) for name in ("svc", "svr"))
    np.testing.assert_array_equal(classifier.predict(expected["rows"]), expected["svc"])
    np.testing.assert_allclose(regressor.predict(expected["rows"]), expected["svr"], atol=1e-4)


@pytest.mark.parametrize("name", ["mixed", "complex", "two-targets", "equaliser", "krls-t", "warming-up"])
def test_a_filter_of_format_2_goes_on_as_it_did(name):
    """A core gives the same bits everywhere. Each run ends before the filter's next review."""
    model = pynq_kaf.load(SAVED / f"2-{name}.npz")
    with np.load(SAVED / "2-answers.npz") as answers:
        x, y, expected = (answers.get(f"{name}.{part}") for part in ("x", "y", "predictions"))
    predictions = model.equalise(x, "qam16") if name == "equaliser" else model.learn(x, y)
    np.testing.assert_allclose(predictions, expected, rtol=0, atol=1e-9 * (name == "krls-t"))
