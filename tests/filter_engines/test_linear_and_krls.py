import numpy as np
import pytest
from filter_cases import part, run, run_in_pieces
from filter_oracles import embed, kernel_of, series_rows, wandering

from pynq_kaf.filters.engine import FloatSettings, Halt, Rows, Schedule
from pynq_kaf.filters.native import FloatEngine


def engine_for(method, features, dtype=np.float64, **options):
    return FloatEngine(FloatSettings(schedule=Schedule(features=features), method=method, **options), dtype)


def kafbox_rows(reference):
    return Rows(np.ascontiguousarray(reference["X"]), reference["y"], len(reference["y"]))


def linear_filter(X, y, options):
    weights, predictions = [np.zeros(X.shape[1])] * options.schedule.weight_delay, []
    for x, target in zip(X, y):
        predictions.append(x @ weights[-options.schedule.weight_delay])
        gain = options.eta / (options.eps + x @ x) if options.method == "nlms" else options.eta
        weights.append(
            weights[-1] + gain * np.clip(target - predictions[-1], -options.clip, options.clip) * x
        )
    return np.array(predictions)


def krls_filter(X, y, options):
    """Solves for the weights from scratch after every row, where the C code updates two matrices."""
    kernel, delay = kernel_of(options), options.schedule.weight_delay
    centres, mixtures, weights, predictions = X[:0], np.zeros((len(X), 0)), np.zeros(0), []
    for n in range(len(X)):
        predictions.append(kernel(X[n], centres) @ weights)
        if (i := n - delay + 1) < 0:
            continue
        k = kernel(X[i], centres)
        mixture = np.linalg.solve(kernel(centres[:, None], centres), k)
        if kernel(X[i], X[i]) - k @ mixture > options.nu and len(centres) != options.schedule.max_size:
            centres, mixtures = np.vstack([centres, X[i]]), np.pad(mixtures, [(0, 0), (0, 1)])
            mixtures[i, -1] = 1
        else:
            mixtures[i] = mixture
        fitted = np.linalg.lstsq(mixtures[: i + 1], y[: i + 1], rcond=None)[0]
        weights = np.linalg.solve(kernel(centres[:, None], centres), fitted)
    return np.array(predictions)


def check_on_differences(options, oracle, tolerance):
    """Against the oracle, then in pieces, from a saved state, and frozen."""
    series, taps = wandering(150 + options.schedule.features), options.schedule.features
    rows, engine, second = series_rows(series, taps), *(FloatEngine(options, np.float64) for _ in range(2))
    expected = series[taps:-1] + oracle(*embed(np.diff(series), taps), options)
    whole = run(FloatEngine(options, np.float64), rows)[0]
    np.testing.assert_allclose(whole, expected, atol=tolerance, rtol=0)
    np.testing.assert_array_equal(run_in_pieces(engine, part(rows, 0, 70), 1), whole[:70])
    second.load(engine.save())
    frozen = run(second, part(rows, 70, 80)._replace(y=None))[0]
    assert frozen[0] == pytest.approx(expected[70], abs=tolerance)
    np.testing.assert_allclose(
        run(second, part(rows, 70, rows.length))[0], expected[70:], atol=tolerance, rtol=0
    )


def differenced(features, **options):
    return Schedule(features=features, difference_inputs=True, difference_target=True, **options)


def test_lms_matches_kafbox(shared):
    reference, engine = np.load(shared / "reference/kafbox-mg30-lms.npz"), engine_for("lms", 7, eta=0.05)
    np.testing.assert_allclose(run(engine, kafbox_rows(reference))[0], reference["pred"], atol=1e-12, rtol=0)
    np.testing.assert_allclose(engine.save().weights, reference["w"], atol=1e-12, rtol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_krls_matches_kafbox(shared, dtype):
    reference = np.load(shared / "reference/kafbox-mg30-krls.npz")
    engine = engine_for("krls", 7, dtype, gamma=1.39, nu=5e-3)
    np.testing.assert_allclose(run(engine, kafbox_rows(reference))[0], reference["pred"], atol=1e-8, rtol=0)
    np.testing.assert_allclose(engine.save().weights, reference["alpha"], atol=1e-6, rtol=0)
    np.testing.assert_array_equal(engine.save().centres, reference["dict"])


@pytest.mark.parametrize("method", ["lms", "nlms"])
@pytest.mark.parametrize("taps, delay, clip", [(1, 1, np.inf), (7, 2, 0.3), (17, 1, 0.3), (70, 5, np.inf)])
def test_linear_filters(method, taps, delay, clip):
    options = FloatSettings(
        schedule=differenced(taps, weight_delay=delay), method=method, eta=0.02, clip=clip
    )
    series, rows = wandering(300), series_rows(wandering(300), taps)
    expected = series[taps:-1] + linear_filter(*embed(np.diff(series), taps), options)
    np.testing.assert_allclose(run(FloatEngine(options, np.float32), rows)[0], expected, atol=1e-5, rtol=0)
    check_on_differences(options, linear_filter, 1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("delay, max_size", [(1, None), (4, None), (2, 9)])
def test_krls_solves_its_least_squares_problem(kernel, delay, max_size):
    schedule = differenced(3, weight_delay=delay, max_size=max_size)
    options = FloatSettings(schedule=schedule, method="krls", kernel=kernel, gamma=2, nu=0.01)
    check_on_differences(options, krls_filter, 1e-6)


def test_krls_clips_the_pull_of_an_outlier():
    engine, x = engine_for("krls", 1, clip=2), np.zeros((3, 1))
    assert run(engine, Rows(x, np.array([1.0, 1e3, 1]), 3))[0].tolist() == [0, 1, 2]


def test_lms_reports_divergence_on_a_large_mean():
    rows = series_rows(400 + np.sin(np.arange(300)), 3)
    assert run(engine_for("lms", 4, eta=0.01), rows)[1] == (2, Halt.OVERFLOW, 0)
    assert run(engine_for("lms", 4, eta=1e-6), rows)[0][-1] == pytest.approx(401.039326, abs=1e-6)
