import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pynq_kaf
from pynq_kaf import KNLMS, FilterCore
from pynq_kaf.datasets import amplifier, channel, mackey_glass, wideband

TEXTBOOK = {"gamma": 1.48, "eta": 0.15, "eps": 0.05, "mu0": 0.69, "preprocess": None}
BACKENDS = ["cpu", "emulator"]
SERIES = mackey_glass(2000)
HEARD, SENT = channel(2000)
# A jump in amplitude makes a review choose again, and makes the textbook filter's targets outgrow their unit.
SHIFTED = np.concatenate([SERIES[:900], 9 * SERIES[900:]])
MATRIX = np.column_stack([SERIES, 100 * np.roll(SERIES, 1), HEARD])

SCENARIOS = {
    "textbook series": ({**TEXTBOOK, "taps": 7}, SHIFTED, None),
    "textbook far ahead": ({**TEXTBOOK, "taps": 3, "horizon": 5, "eta": 0.1}, SHIFTED - SERIES[0], None),
    "automatic series": ({"warmup": 200}, SHIFTED, None),
    "automatic far ahead": ({"warmup": 200, "horizon": 3}, SHIFTED.astype(np.float32), None),
    "automatic equaliser": ({"warmup": 200}, HEARD, SENT),
    "textbook equaliser": (
        {**TEXTBOOK, "taps": 3, "lag": 1},
        HEARD.astype(np.float32),
        SENT.astype(np.int16),
    ),
    "automatic matrix": ({"warmup": 200}, MATRIX, np.roll(SERIES, -1)),
    "late target": ({"warmup": 200}, HEARD, np.roll(SERIES + HEARD**2, 20)),
    "complex signals": ({"warmup": 200}, (WIDE := wideband(2000)).astype(np.complex64), amplifier(WIDE)),
    "mixed textbook": ({**TEXTBOOK, "taps": 12, "kernel_taps": [1, 3], "linear": True}, SHIFTED, None),
    "tapped channels": ({"warmup": 200, "taps": 2}, MATRIX, np.roll(SERIES, -1)),
}
scenarios = pytest.mark.parametrize("scenario", SCENARIOS)
backends = pytest.mark.parametrize("backend", BACKENDS)


def feed(model, x, y, cuts):
    edges = [0, *sorted(set(cuts)), len(x)]
    pieces = [slice(low, high) for low, high in zip(edges, edges[1:]) if low < high]  # noqa: RUF007
    return np.concatenate([model.learn(x[piece], None if y is None else y[piece]) for piece in pieces])


@cache
def unbroken(scenario, backend):
    params, x, y = SCENARIOS[scenario]
    model = KNLMS(**params, backend=backend)
    return model.learn(x, y), model.weights_


def embed(series, taps):
    return np.lib.stride_tricks.sliding_window_view(series[:-1], taps)[:, ::-1], series[taps:]


@backends
@scenarios
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(1, 1999) | st.integers(1, 12) | st.integers(895, 912), max_size=10))
def test_the_split_into_calls_changes_nothing(scenario, backend, cuts):
    params, x, y = SCENARIOS[scenario]
    split, (predictions, weights) = KNLMS(**params, backend=backend), unbroken(scenario, backend)
    np.testing.assert_array_equal(feed(split, x, y, cuts), predictions)
    np.testing.assert_array_equal(split.weights_, weights)


@backends
@scenarios
@pytest.mark.parametrize("cut", [3, 150, 902])
def test_a_saved_model_goes_on_as_if_unbroken(scenario, backend, cut, tmp_path):
    params, x, y = SCENARIOS[scenario]
    model = KNLMS(**params, backend=backend)
    head = model.learn(x[:cut], None if y is None else y[:cut])
    model.save(tmp_path / "model.npz")
    tail = pynq_kaf.load(tmp_path / "model.npz").learn(x[cut:], None if y is None else y[cut:])
    np.testing.assert_array_equal(np.concatenate([head, tail]), unbroken(scenario, backend)[0])


@backends
@pytest.mark.parametrize(
    "params", [{**TEXTBOOK, "taps": 4, "eta": 0.05}, {"warmup": 100}], ids=["given", "auto"]
)
@settings(max_examples=8)
@given(
    horizon=st.integers(1, 12),
    index=st.integers(0, 130) | st.integers(340, 360),
    size=st.sampled_from([0.1, 30]),
)
def test_a_sample_never_changes_a_prediction_made_before_it_was_observed(
    backend, params, horizon, index, size
):
    changed = SERIES[:500].copy()
    changed[index] += size
    before, after = (
        KNLMS(**params, horizon=horizon, backend=backend).learn(s) for s in (SERIES[:500], changed)
    )
    unaffected = max(0, index + horizon - (500 - len(before)))
    np.testing.assert_array_equal(after[:unaffected], before[:unaffected])
    assert not np.array_equal(after, before)


@pytest.mark.parametrize("name", ["baseline", "optimised"])
@pytest.mark.parametrize("form", ["matrix", "series"])
def test_float64_matches_kafbox(shared, name, form):
    reference = np.load(shared / "reference" / f"kafbox-mg30-knlms-{name}.npz")
    params = {key: float(reference[key]) for key in ("gamma", "eta", "eps", "mu0")}
    data = (reference["X"], reference["y"]) if form == "matrix" else (np.loadtxt(shared / "data/mg30.dat"),)
    taps = {} if form == "matrix" else {"taps": 7}
    result = pynq_kaf.run(
        *data, algorithm="knlms", **params, **taps, preprocess=None, backend="cpu", dtype="float64"
    )
    np.testing.assert_allclose(result.predictions, reference["pred"], rtol=0, atol=1e-10)
    np.testing.assert_array_equal(result.model.dictionary_, reference["dict"])
    np.testing.assert_allclose(result.model.weights_, reference["alpha"], rtol=0, atol=1e-10)


@pytest.mark.parametrize("backend, tolerance", [("cpu", 1e-12), ("emulator", 0.01)])
@pytest.mark.parametrize("variant", ["knlms", "mdknlms", "dknlms-ct"])
def test_predict_is_the_kernel_expansion_and_learns_nothing(backend, tolerance, variant):
    model = KNLMS(variant, **{**TEXTBOOK, "eta": 0.05}, taps=5, backend=backend).fit(SERIES[:1000])
    twin = KNLMS(**model.get_params()).fit(SERIES[:1000])
    rows, _ = embed(SERIES[1000:1100], 5)
    distances = ((rows[:, None] - model.dictionary_) ** 2).sum(axis=2)
    expected = np.exp(-1.48 * distances) @ model.weights_
    np.testing.assert_allclose(model.predict(rows), expected, atol=tolerance)
    np.testing.assert_allclose(model.predict(SERIES[1000:1099]), expected, atol=tolerance)
    np.testing.assert_array_equal(model.learn(SERIES[1000:]), twin.learn(SERIES[1000:]))


@backends
def test_predict_far_outside_the_range_gives_zero(backend):
    model = KNLMS(**TEXTBOOK, taps=2, backend=backend).fit(SERIES)
    near = model.predict(SERIES[:2])
    np.testing.assert_allclose(
        model.predict([[1e6, 1e6], SERIES[1::-1], [-500, 1]]), [0, near[0], 0], atol=0.01
    )


@pytest.mark.parametrize("source, destination", [BACKENDS, BACKENDS[::-1]])
@pytest.mark.parametrize("params", [{**TEXTBOOK, "taps": 7}, {"taps": 6}], ids=["given", "auto"])
def test_a_model_moves_between_floating_point_and_a_core(source, destination, params, tmp_path):
    model = KNLMS(**params, backend=source).fit(SERIES[:1500])
    model.save(tmp_path / "model.npz")
    moved = pynq_kaf.load(tmp_path / "model.npz", backend=destination)
    assert moved.backend_ == destination
    np.testing.assert_allclose(moved.predict(SERIES), model.predict(SERIES), atol=0.02)
    errors = [np.mean((it.learn(SERIES[1500:]) - SERIES[1500:]) ** 2) for it in (model, moved)]
    assert errors[1] == pytest.approx(errors[0], rel=0.2)


@given(
    power=st.integers(-60, 60), offset=st.sampled_from([0, -3e3, 1e7]), dtype=st.sampled_from(["f4", "f8"])
)
def test_a_core_takes_any_scale_and_offset(power, offset, dtype):
    scale = 3.0**power if dtype == "f8" else 1.5**power
    rows, targets = embed(SERIES, 4)
    rows = ((rows + (offset if dtype == "f8" else offset / 1e4) * np.arange(4)) * scale).astype(dtype)
    params = {**TEXTBOOK, "gamma": 1.48 / scale**2, "variant": "knlms"}
    core, exact = (
        KNLMS(**params, backend=backend, dtype="float64").learn(rows, (targets / scale).astype(dtype)) * scale
        for backend in ("emulator", "cpu")
    )
    assert np.mean((core - targets) ** 2) == pytest.approx(np.mean((exact - targets) ** 2), rel=0.05)


def test_a_core_follows_a_signal_out_of_its_first_range():
    series = np.concatenate(
        [np.sin(np.arange(300.0)), 70 + np.sin(np.arange(300.0)), np.sin(np.arange(300.0))]
    )
    core, exact = (KNLMS("knlms", **TEXTBOOK, taps=2, backend=b).learn(series) for b in ("emulator", "cpu"))
    np.testing.assert_allclose(core, exact, atol=0.02 * 70)


def test_a_core_refuses_a_dictionary_wider_than_its_range():
    model = KNLMS(**TEXTBOOK, taps=2, backend="emulator").fit(SERIES)
    weights = model.weights_
    with pytest.raises(pynq_kaf.RangeError, match=r"sample 6 does not fit the core.*backend='cpu'"):
        model.learn([1, 1, 1, 1, 1, 1e4, 1])
    np.testing.assert_array_equal(model.weights_, weights)


@backends
def test_divergence_names_the_sample_and_a_step_size(backend):
    model = KNLMS("dknlms", **{**TEXTBOOK, "eta": 1.0}, delay=32, taps=7, backend=backend)
    with pytest.raises(pynq_kaf.DivergenceError, match=r"diverged at sample \d+.*try eta=0.025"):
        model.learn(SERIES)
    assert np.isfinite(model.set_params(eta=0.025).learn(SERIES)).all()


@backends
@pytest.mark.parametrize("variant, delay", [("dknlms", 32), ("mdknlms", (4, 24)), ("dknlms-dg", (8, 16))])
def test_a_step_size_that_is_left_out_is_stable_for_the_delay(backend, variant, delay):
    slow = np.sin(np.arange(20_000) / 300)  # successive rows are nearly equal, the worst case for a delay
    result = pynq_kaf.run(slow, algorithm=variant, delay=delay, taps=2, preprocess=None, backend=backend)
    assert np.mean((result.predictions - result.targets)[-5000:] ** 2) < 0.1 * slow.var()


@backends
@scenarios
@pytest.mark.parametrize("learned, place", [(0, 0), (50, 70), (1000, 1999)])
def test_learn_refuses_a_gap_and_changes_nothing(scenario, backend, learned, place):
    params, x, y = SCENARIOS[scenario]
    model, rest = KNLMS(**params, backend=backend), None if y is None else y[learned:]
    head = [model.learn(x[:learned], None if y is None else y[:learned])] if learned else []
    bad = x.copy()
    bad[place] = np.inf if place % 2 else np.nan
    with pytest.raises(ValueError, match=rf"X\[{place - learned}(, 0)?\] is (nan|inf)"):
        model.learn(bad[learned:], rest)
    predictions = np.concatenate([*head, model.learn(x[learned:], rest)])
    np.testing.assert_array_equal(predictions, unbroken(scenario, backend)[0])


def test_an_interrupted_call_changes_nothing(monkeypatch):
    model, twin = (KNLMS(warmup=100).partial_fit(SERIES) for _ in range(2))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pynq_kaf.progress.Progress.advance", interrupt)
        model.learn(np.tile(SERIES, 5))
    np.testing.assert_array_equal(model.learn(SERIES), twin.learn(SERIES))


@pytest.mark.parametrize(
    "params, message",
    [
        ({"gamma": -1}, "gamma is -1; it must be a finite number above 0"),
        ({"eta": 2.5}, "eta is 2.5"),
        ({"mu0": 1.5}, "at most 1"),
        ({"eps": float("nan")}, "eps is nan"),
        ({"taps": 2.5}, "taps is 2.5; it must be a whole number"),
        ({"variant": "klms"}, "'knlms'"),
        ({"backend": "gpu"}, "'emulator'"),
        ({"preprocess": "scale"}, "'auto'"),
        ({"dtype": "int16"}, "float32"),
        ({"lag": 1}, "horizon="),
        ({"variant": "knlms", "delay": 4}, "has no delay"),
        ({"variant": "mdknlms", "delay": 4}, "pair"),
        ({"variant": "dknlms-ct", "delay": (1, 4), "terms": [4]}, "from 1 to 3"),
        ({"backend": "emulator", "max_size": 61}, "holds 60 entries"),
        ({"backend": "emulator", "taps": 12, "preprocess": None}, "takes 8"),
        ({"backend": "emulator", "taps": 12, "kernel_taps": [0, 9]}, "span 10 .* takes 8"),
        ({"backend": "emulator", "taps": 60, "linear": True}, "60 linear taps.*fewer taps, backend='cpu'"),
        ({"backend": "emulator", "taps": 60}, "60 linear taps"),
        ({"backend": "emulator", "taps": 500, "kernel_taps": [0]}, "a row has 500 values"),
        ({"taps": 4, "kernel_taps": [4]}, "position 4, which is outside the row"),
        ({"kernel_taps": [-1]}, "a position in kernel_taps is -1"),
        ({"kernel_taps": 3}, "a list of positions"),
        ({"kernel_taps": [], "preprocess": None}, "nothing could learn"),
        ({"variant": "nlms", "kernel_taps": [0]}, "has no kernel"),
        ({"variant": "krls", "linear": True}, "never has linear weights"),
        ({"linear": "yes"}, "True or False"),
        ({"forgetting": 0.9}, "is for 'krls-t'"),
        ({"backend": "emulator", "horizon": 40}, "at most 32"),
        ({"backend": "emulator", "variant": "krls"}, "only on backend='cpu'"),
        ({"backend": "emulator", "terms": "exact"}, "exact_terms=True"),
        ({"backend": "emulator", "eta": 1e-5}, "number format"),
    ],
)
def test_bad_parameters_name_the_cause(params, message):
    with pytest.raises(ValueError, match=message):
        KNLMS(**params).learn(SERIES[:20])


@pytest.mark.parametrize(
    "x, y, message",
    [
        ([], None, "0 sample"),
        (np.zeros((5, 3)), None, "no targets"),
        (np.zeros((5, 3)), np.zeros(4), r"must be \(4, features\)"),
        (np.zeros((5, 3)), np.zeros((5, 3)), "one complex target or two real ones"),
        (np.zeros((2, 2, 2)), np.zeros(2), r"\(2, 2, 2\)"),
    ],
)
def test_bad_shapes_name_the_cause(x, y, message):
    with pytest.raises(ValueError, match=message):
        KNLMS().learn(x, y)


def test_an_unfitted_model_says_so():
    with pytest.raises(pynq_kaf.NotFittedError, match="first row takes 8 samples"):
        KNLMS(taps=7).partial_fit([1, 2, 3]).predict(SERIES)


@backends
def test_the_step_size_can_change_while_learning_and_the_taps_cannot(backend):
    model = KNLMS("knlms", **TEXTBOOK, taps=7, backend=backend).fit(SERIES[:1000])
    twin = pickle.loads(pickle.dumps(model)).set_params(eta=0.3)
    start = model.weights_
    steps = [each.partial_fit(SERIES[1000:1001]).weights_ - start for each in (model, twin)]
    np.testing.assert_allclose(steps[1], 2 * steps[0], rtol=0.02, atol=1e-5)
    model.taps = 3
    with pytest.raises(ValueError, match="taps was changed from 7 to 3"):
        model.learn(SERIES)
    assert model.fit(SERIES).dictionary_.shape[1] == 3


@backends
@pytest.mark.parametrize("horizon", [1, 3])
def test_forecast_continues_a_periodic_series(backend, horizon):
    wave = 50 + np.sin(np.arange(4020) / 3)
    model = KNLMS(horizon=horizon, backend=backend).fit(wave[:4000])
    np.testing.assert_allclose(model.forecast(20), wave[4000:], atol=0.1)


def test_a_stream_of_chunks_is_learned_lazily():
    chunks = iter(np.split(SERIES, 20))
    predictions = KNLMS(**TEXTBOOK, taps=3).stream(chunks)
    first = np.concatenate([next(predictions), next(predictions)])
    np.testing.assert_array_equal(first, KNLMS(**TEXTBOOK, taps=3).learn(SERIES[:200]))
    assert len(list(chunks)) == 18


def test_scikit_learn_can_cross_validate_it():
    selection = pytest.importorskip("sklearn.model_selection")
    assert selection.cross_val_score(KNLMS(), *embed(SERIES, 6), cv=3).min() > 0.9


@pytest.mark.parametrize(
    "core", [FilterCore(entries=20, kernel_fraction=9), FilterCore.paper(word_bits=16)], ids=["own", "paper"]
)
def test_a_saved_model_remembers_its_core(core, tmp_path):
    model = KNLMS(**TEXTBOOK, taps=7, backend="emulator", core=core).fit(SERIES[:1000])
    model.save(tmp_path / "model.npz")
    loaded = pynq_kaf.load(tmp_path / "model.npz")
    assert loaded.core == core
    np.testing.assert_array_equal(loaded.learn(SERIES[1000:]), model.learn(SERIES[1000:]))


def test_a_gap_at_the_edge_of_a_piece_is_refused():
    heard, sent = channel(10_000)
    sent[4095] = np.nan
    with pytest.raises(ValueError, match=r"y\[4095\]"):
        KNLMS(lag=2).learn(heard, sent)


def test_a_matrix_of_one_column_is_not_tapped():
    rows = np.random.default_rng(0).uniform(0, 6, (400, 1))
    assert KNLMS().fit(rows, np.sin(rows[:, 0])).score(rows, np.sin(rows[:, 0])) > 0.99
    assert KNLMS().fit(np.sort(rows, axis=0), np.sin(np.sort(rows[:, 0]))).params_["lag"] == 0


@backends
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_the_split_changes_nothing_after_another_type(backend, dtype):
    samples = (np.tile(SERIES, 4) * 1000).astype(dtype)
    whole, split = (KNLMS(backend=backend).fit(SERIES * 1000) for _ in range(2))
    np.testing.assert_array_equal(feed(split, samples, None, range(0, 8000, 200)), whole.learn(samples))


@pytest.mark.parametrize("backend, tolerance", [("cpu", 1e-12), ("emulator", 1e-3)])
def test_weights_include_the_updates_that_are_still_pending(backend, tolerance):
    model = KNLMS("mdknlms", delay=(1, 8), **TEXTBOOK, backend=backend).fit(
        [[0.0, 0.0], [9.0, 9.0]], [2.0, -1.0]
    )
    np.testing.assert_allclose(model.weights_, 0.15 * np.array([2, -1]) / 1.05, atol=tolerance)
