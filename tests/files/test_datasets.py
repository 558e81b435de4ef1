import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from pynq_kaf import datasets


def test_wdbc_equals_scikit_learns():
    expected = pytest.importorskip("sklearn.datasets").load_breast_cancer()
    features, labels = datasets.wdbc()
    assert_array_equal(features, expected.data)
    assert_array_equal(labels == "B", expected.target)


def test_ionosphere_has_its_published_counts():
    features, labels = datasets.ionosphere()
    assert (features.shape, (labels == "g").sum(), (labels == "b").sum()) == ((351, 34), 225, 126)


@pytest.mark.parametrize("generate", [datasets.mackey_glass, datasets.lorenz, datasets.channel])
def test_a_seed_fixes_a_signal_of_any_length(generate):
    long = np.array(generate(300))
    assert_array_equal(generate(101), long[..., :101])
    assert long.shape[-1] == 300 and not np.allclose(generate(300, seed=1), long)
    with pytest.raises(ValueError, match="n is 0"):
        generate(0)


def test_mackey_glass_has_the_character_of_the_published_series(shared):
    def character(x):
        centred = x - x.mean()
        return [x.mean(), x.std(), *(centred[k:] @ centred[:-k] / (centred @ centred) for k in range(1, 20))]

    published = np.loadtxt(shared / "data/mg30.dat")
    assert character(datasets.mackey_glass(5000)) == pytest.approx(character(published), abs=0.06)


def test_a_short_delay_settles_at_the_fixed_point():
    assert datasets.mackey_glass(3, tau=2) == pytest.approx([1, 1, 1])


def test_lorenz_has_the_attractors_spread():
    x = datasets.lorenz(10_000)
    assert np.mean(x * x) == pytest.approx(8 / 3 * 23.55, rel=0.02)  # beta times the mean of z


def test_the_channel_needs_a_nonlinear_equaliser():
    heard, sent = datasets.channel(4000, snr_db=25)
    z = sent[1:] + 0.5 * sent[:-1]
    clean = z - 0.9 * z * z
    assert 10 * np.log10(clean.var() / (heard[1:] - clean).var()) == pytest.approx(25, abs=0.3)

    rows, targets = sliding_window_view(heard, 3), sent[1:-1]
    kernel = np.exp(-((rows[:, None] - rows[:60]) ** 2).sum(axis=2))
    errors = []
    for features in (np.column_stack([rows, np.ones(len(rows))]), kernel):
        weights = np.linalg.lstsq(features, targets, rcond=None)[0]
        errors.append(np.mean(np.sign(features @ weights) != targets))
    assert errors[0] > 0.1 and errors[1] < 0.01
