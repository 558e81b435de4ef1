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


def test_a_links_carrier_turns_and_its_echo_grows():
    still, sent = datasets.qam16_link(40_000, 200)
    assert set(sent) == {complex(i, q) for i in (-3, -1, 1, 3) for q in (-3, -1, 1, 3)}
    turned = datasets.qam16_link(40_000, 200, turn=1e-5)[0]
    assert np.angle(turned[-1] / still[-1]) == pytest.approx(0.39999)
    doubled, tripled = (datasets.qam16_link(40_000, 200, echo_growth=g / 40_000)[0] for g in (1, 2))
    assert tripled - still == pytest.approx(2 * (doubled - still), abs=1e-8)
    assert np.std((doubled - still)[-1000:]) == pytest.approx(0.4 * still.std(), rel=0.15)


@pytest.mark.parametrize("link", [datasets.pam4_link, datasets.qam16_link])
def test_a_link_has_the_noise_that_was_asked_for(link):
    clean = link(20_000, 300)[0]
    assert np.std(link(20_000, 20)[0] - clean) == pytest.approx(0.1 * clean.std(), rel=0.03)


def test_the_amplifier_compresses_and_spreads_the_spectrum():
    weak, strong = (abs(datasets.amplifier(np.full(9, level))[-1]) / level for level in (0.01, 1))
    assert 20 * np.log10([weak, strong]) == pytest.approx([0.3, -1.7], abs=0.3)
    x = datasets.wideband(4096)
    outside = abs(np.fft.fftfreq(4096)) > 0.1
    before, after = (np.mean(abs(np.fft.fft(signal)[outside]) ** 2) for signal in (x, datasets.amplifier(x)))
    assert before < 1e-20 and after > 1e-2
