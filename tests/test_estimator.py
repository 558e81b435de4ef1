"""What the filter and the SVMs share."""

import pickle

import numpy as np
import pytest
from sklearn import exceptions, metrics

import pynq_kaf
from pynq_kaf.estimator import r_squared


@pytest.mark.parametrize("kind", [pynq_kaf.KNLMS, pynq_kaf.SVC])
@pytest.mark.parametrize("caught", [exceptions.NotFittedError, pynq_kaf.NotFittedError])
def test_both_libraries_errors_catch_an_unfitted_model(kind, caught):
    with pytest.raises(caught) as raised:
        kind().predict([[1.0]])
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), caught)


@pytest.mark.parametrize("shape", [(30,), (30, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_r_squared_is_scikit_learns(shape, seed):
    rng = np.random.default_rng(seed)
    (targets, errors), weights = rng.normal(size=(2, *shape)), rng.uniform(size=30)
    expected = metrics.r2_score(targets, targets + errors, sample_weight=weights)
    assert r_squared(targets, targets + errors, weights) == pytest.approx(expected)
    assert r_squared(1j * targets, 1j * (targets + errors), weights) == pytest.approx(expected)


def test_r_squared_of_a_constant_does_not_hang_on_rounding():
    constant = np.full(1000, 0.1)
    assert (r_squared(constant, constant), r_squared(constant, constant + 0.01)) == (1, 0)
