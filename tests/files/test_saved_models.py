"""Models saved in format version 1 must open, whole, in every later release. Never replace the files."""

from pathlib import Path

import numpy as np
import pytest

import pynq_kaf

SAVED = Path(__file__).with_name("saved")
FILTERS = ["knlms", "automatic-core", "warming-up", "equaliser", "paper-core", "lms", "krls"]


@pytest.fixture(scope="module")
def expected():
    """For each model, what it answered before it was saved."""
    with np.load(SAVED / "answers.npz") as answers:
        return dict(answers)


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_goes_on_learning(name, expected):
    data = (expected["heard"], expected["sent"]) if name == "equaliser" else (expected["series"],)
    tolerance = 0.01 if name.endswith("core") else 1e-9
    np.testing.assert_allclose(
        pynq_kaf.load(SAVED / f"{name}.npz").learn(*data), expected[name], atol=tolerance
    )


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_the_svms_predict(backend, expected):
    classifier, regressor = (pynq_kaf.load(SAVED / f"{name}.npz", backend=backend) for name in ("svc", "svr"))
    np.testing.assert_array_equal(classifier.predict(expected["rows"]), expected["svc"])
    np.testing.assert_allclose(regressor.predict(expected["rows"]), expected["svr"], atol=1e-4)
