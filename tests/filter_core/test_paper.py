"""Fraser and Leong's datapath: its emulator and its gateware."""

import numpy as np
import pytest
from filter_cases import send
from filter_core_cases import (
    assert_same_life,
    codes,
    engines,
    laid_out,
    random_rows,
    random_shape,
    textbook,
)

import pynq_kaf
from pynq_kaf.cores.filter import FilterCore
from pynq_kaf.datasets import mackey_glass
from pynq_kaf.filters.engines.emulator import Emulator
from pynq_kaf.filters.engines.protocol import Rows

PAPER_PARAMETERS = {"gamma": 1.48, "eta": 0.15, "eps": 0.05, "mu0": 0.69}
CORES = {
    "preset": FilterCore.paper(entries=5, features=3),
    "combinational": FilterCore.paper(entries=3, features=2, word_bits=14, delay=1, max_delay=4),
    "pipelined": FilterCore.paper(
        entries=3, features=2, word_bits=22, delay=(10, 11), table_bits=6, rounding=True, interpolated=True
    ),
}


@pytest.mark.parametrize("core", CORES.values(), ids=CORES)
def test_gateware_matches_the_emulator(core):
    for seed in range(40):
        rng, one = np.random.default_rng(seed), 2**core.kernel_fraction
        shape = random_shape(core, rng)
        rows, unit = random_rows(core, shape, rng)
        settings = codes(
            core,
            unit,
            input_exponent=int(np.log2(unit)) - core.feature_fraction,
            input_offsets=(77, -5),
            gamma=int(one * rng.uniform(0.5, 2)),
            eta=int(one * rng.choice([0.05, 0.05, 0.9])),
            mu0=int(one * 0.6),
            **shape,
        )
        assert_same_life(core, settings, rows, rng)


def transcription(core, X, y, gamma, eta, eps, mu0):
    """The paper's MDKNLMS on codes, truncating after every product, with 1,024-entry tables."""
    f, (dictionary_delay, weight_delay) = core.kernel_fraction, core.delay
    entered, alphas, predictions = [], [np.zeros(len(X), np.int64)], []

    def kernel(x, centres):
        place = ((x - centres) ** 2 >> f).sum(-1) * gamma >> f >> f - 7
        return np.rint(np.exp(-(place + 0.5) / 128) * 2**f).astype(np.int64) * (place < 1024)

    for n, x in enumerate(X):
        old, k = [i for i in entered if i <= n - dictionary_delay], np.zeros(len(X), np.int64)
        k[old] = kernel(x, X[old])
        if k.max() < mu0 and len(entered) < core.entries:
            entered.append(n)
            k[n] = kernel(x, x)
        predictions.append((k * alphas[max(n + 1 - weight_delay, 0)] >> f).sum())
        place = eps + (k * k >> f).sum() >> f - 5
        step = ((y[n] - predictions[-1]) * eta >> f) * round(2**f * 32 / (place + 0.5)) >> f
        alphas.append(alphas[-1] + (step * k >> f))
    return np.array(predictions)


@pytest.mark.parametrize("bits", [14, 18, 22])
def test_emulator_follows_the_paper(bits):
    core = FilterCore.paper(word_bits=bits)
    f = core.kernel_fraction
    series = np.rint(mackey_glass(600) * 2**f).astype(np.int64)
    X, y = np.lib.stride_tricks.sliding_window_view(series[:-1], 7)[:, ::-1], series[7:]
    parameters = {name: round(value * 2**f) for name, value in PAPER_PARAMETERS.items()}
    as_they_are = {
        "input_exponent": 0,
        "input_offsets": (0, 0),
        "target_exponent": 0,
        "target_offsets": (0, 0),
    }
    settings = textbook(core, 7, dictionary_delay=8, weight_delay=8, **as_they_are, **parameters)
    got = send(Emulator(settings, core), Rows(np.float32(series[:-1, None]), np.float32(y[:, None]), len(y)))[
        0
    ][:, 0]
    np.testing.assert_array_equal(got, transcription(core, X, y, **parameters))


def learn(series, **options):
    options = {"algorithm": "mdknlms", "delay": (8, 8), "max_size": 30, **PAPER_PARAMETERS, **options}
    return pynq_kaf.run(series, taps=7, preprocess=None, **options)


def test_finer_arithmetic_comes_nearer_to_floating_point():
    series = mackey_glass(1500)
    exact = learn(series, backend="cpu").predictions
    finer = [{"word_bits": 14}, {}, {"word_bits": 22, "rounding": True, "interpolated": True}]
    results = [learn(series, backend="emulator", core=FilterCore.paper(**options)) for options in finer]
    coarse, preset, fine = (np.std(result.predictions - exact) for result in results)
    assert coarse > 2 * preset > 20 * fine
    assert preset < 0.01


def test_data_of_any_scale_is_mapped_into_the_words():
    series, core = mackey_glass(1000), FilterCore.paper()
    usual = learn(series, backend="emulator", core=core)
    scaled = learn(series * 3000, backend="emulator", core=core, gamma=PAPER_PARAMETERS["gamma"] / 3000**2)
    assert scaled.mse / 3000**2 == pytest.approx(usual.mse, rel=0.05)
    np.testing.assert_allclose(scaled.model.dictionary_ / 3000, usual.model.dictionary_, atol=1e-3)


def test_preprocessing_is_refused():
    with pytest.raises(ValueError, match="preprocess=None"):
        pynq_kaf.run(mackey_glass(2000), backend="emulator", core=FilterCore.paper())


@pytest.mark.parametrize("core", CORES.values(), ids=CORES)
def test_the_built_delays_run_at_full_rate(core):
    delays = {"dictionary_delay": core.delay[0], "weight_delay": core.delay[1]}
    settings = textbook(core, 2, max_size=3, gamma=100, eta=1, mu0=1, saturate_inputs=True, **delays)
    engine = engines(core, settings)[0]
    outcome = send(engine, laid_out(np.float32(mackey_glass(5000))[:, None], settings, 1))[1]
    assert outcome.done == 4998 and engine.cycles < 5300
