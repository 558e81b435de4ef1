import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from filter_cases import assert_same_state, gappy_rows, part, run, run_in_pieces, schedules
from filter_oracles import FloatSteps, embed, paper_filter, series_rows, wandering
from hypothesis import given, settings
from hypothesis import strategies as st

from pynq_kaf.filters.engine import FloatSettings, Halt, Rows, Schedule
from pynq_kaf.filters.native import FloatEngine

KERNELS = ["rbf", "laplacian", "poly", "linear"]
FLOATS = [np.float32, np.float64]


def learn(X, y, dtype=np.float64, schedule=None, **options):
    schedule = Schedule(features=X.shape[1], **(schedule or {}))
    engine = FloatEngine(FloatSettings(schedule=schedule, **options), dtype)
    return engine, *run(engine, Rows(X, y, len(y)))


@st.composite
def float_settings(draw):
    schedule, kernel = draw(schedules()), draw(st.sampled_from(["rbf", *KERNELS]))
    radial = kernel in KERNELS[:2]
    return FloatSettings(
        schedule=schedule,
        kernel=kernel,
        gamma=draw(st.sampled_from([0.5, 4.0])) if radial else 0.3,
        eta=0.04,
        mu0=draw(st.sampled_from([0.6, 0.95])),
        coarse_terms=radial and draw(st.booleans()),
        clip=draw(st.sampled_from([np.inf, 0.4])),
        input_offset=draw(st.sampled_from([(), (0.7,) * schedule.features])),
        input_scale=draw(st.sampled_from([(), (1.3,) * schedule.features])),
        target_offset=0.5,
    )


@pytest.mark.parametrize("name", ["baseline", "optimised"])
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-12), (np.float32, 3e-6)])
def test_knlms_matches_kafbox(shared, name, dtype, tolerance):
    reference = np.load(shared / f"reference/kafbox-mg30-knlms-{name}.npz")
    parameters = {key: float(reference[key]) for key in ("gamma", "eta", "eps", "mu0")}
    engine, predictions, _ = learn(np.ascontiguousarray(reference["X"]), reference["y"], dtype, **parameters)
    np.testing.assert_allclose(predictions, reference["pred"], atol=tolerance, rtol=0)
    np.testing.assert_allclose(engine.save().weights, reference["alpha"], atol=tolerance, rtol=0)
    np.testing.assert_array_equal(engine.save().centres, reference["dict"].astype(dtype))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "schedule",
    [
        {},
        {"max_size": 5},
        {"dictionary_delay": 8, "weight_delay": 8},
        {"dictionary_delay": 5, "weight_delay": 2},
        {"dictionary_delay": 6, "weight_delay": 3, "guard": 6},
        {"weight_delay": 12, "terms": 0b10100100101},
        {"weight_delay": 64, "terms": 2**63 - 1},
        {"weight_delay": 150},
    ],
    ids=str,
)
def test_variants_follow_the_papers_equations(kernel, schedule):
    X, y = embed(wandering(400), 4)
    options = {"kernel": kernel, "gamma": 0.8, "eta": 0.01, "mu0": 0.93}
    engine, predictions, _ = learn(X, y, schedule=schedule, **options)
    expected, centres, weights = paper_filter(
        X, y, FloatSettings(schedule=Schedule(features=4, **schedule), **options)
    )
    state = engine.save()
    np.testing.assert_allclose(predictions, expected, atol=1e-10, rtol=0)
    np.testing.assert_array_equal(state.centres, centres)
    np.testing.assert_allclose(state.weights + state.steps @ state.kernels, weights, atol=1e-10, rtol=0)


def test_all_exact_terms_give_knlms():
    X, y = embed(wandering(600), 5)
    _, corrected, _ = learn(X, y, schedule={"weight_delay": 16, "terms": 2**15 - 1}, eta=0.5)
    np.testing.assert_allclose(corrected, learn(X, y, eta=0.5)[1], atol=1e-10, rtol=0)


@settings(max_examples=60)
@given(float_settings(), st.integers(0, 999))
def test_any_schedule_matches_the_steps(options, seed):
    rows = gappy_rows(options.schedule, seed, np.float64)
    engine, model = FloatEngine(options, np.float64), FloatSteps(options)
    predictions, outcome = run(engine, rows)
    np.testing.assert_allclose(predictions, model.run(rows)[0], atol=1e-10, rtol=1e-10)
    assert outcome.skipped == np.isnan(predictions).sum() > 0
    frozen = part(rows, 250, 310)._replace(y=None)
    np.testing.assert_allclose(run(engine, frozen)[0], model.run(frozen)[0], atol=1e-10, rtol=1e-10)
    assert_same_state(engine.save(), model.state(), 1e-10, ignore=["peak"])


@given(float_settings(), st.integers(0, 999), st.sampled_from(FLOATS))
def test_splits_and_rollbacks_change_no_bit(options, seed, dtype):
    rows = gappy_rows(options.schedule, seed, dtype)
    whole, pieces = FloatEngine(options, dtype), FloatEngine(options, dtype)
    early = run(pieces, part(rows, 0, 30))[0]
    pieces.mark()
    run(pieces, gappy_rows(options.schedule, seed + 2, dtype))
    pieces.rollback()
    pieces.configure(options)
    late = run_in_pieces(pieces, part(rows, 30, rows.length), seed)
    np.testing.assert_array_equal(np.concatenate([early, late]), run(whole, rows)[0])
    assert_same_state(pieces.save(), whole.save())


@given(float_settings(), st.integers(0, 999))
def test_a_loaded_state_carries_on(options, seed):
    rows, cut = gappy_rows(options.schedule, seed, np.float64), seed % 300
    first, second = FloatEngine(options, np.float64), FloatEngine(options, np.float64)
    run(first, part(rows, 0, cut))
    run(second, rows)
    second.load(first.save())
    assert_same_state(second.save(), first.save())
    rest = part(rows, cut, rows.length)
    np.testing.assert_allclose(run(second, rest)[0], run(first, rest)[0], atol=1e-10, rtol=1e-10)


def test_each_column_has_its_own_offset_and_scale():
    rng = np.random.default_rng(1)
    X, y, offset, scale = rng.normal(size=(300, 3)), rng.normal(size=300), (1.0, -2.0, 0.5), (0.5, 2.0, 1.0)
    _, predictions, _ = learn(X, y, input_offset=offset, input_scale=scale)
    np.testing.assert_array_equal(predictions, learn((X - offset) * scale, y)[1])


def test_int16_is_the_same_as_its_floats():
    X, y = embed((1000 * wandering(300)).astype(np.int16), 4)
    np.testing.assert_array_equal(learn(X, y, gamma=1e-6)[1], learn(X * 1.0, y * 1.0, gamma=1e-6)[1])


def test_float32_keeps_small_distances_beside_a_large_offset():
    X, y = np.float32([[0], [0.25], [0.75], [1]] * 5), np.float32([-1, -1, 1, 1] * 5)
    np.testing.assert_array_equal(
        learn(X + 4096, y, np.float32, gamma=4)[1], learn(X, y, np.float32, gamma=4)[1]
    )


@pytest.mark.parametrize("level", [3.0, 30.0, 4096.0])
def test_float32_stays_accurate_far_from_the_first_row(level):
    series = np.float32(wandering(900) + level * (np.arange(900) // 300))
    X, y = embed(series, 7)[0], np.sin(series[7:])
    np.testing.assert_allclose(learn(X, y, np.float32)[1], learn(X, y, np.float64)[1], atol=2e-6, rtol=0)


def test_a_spike_or_a_huge_constant_does_no_harm_in_float32():
    X, y = embed(np.float32(wandering(200)), 3)
    X[100] = 3e38, -3e38, 1e30
    schedule = {"max_size": 10}
    np.testing.assert_allclose(
        learn(X, y, np.float32, schedule)[1], learn(X, y, np.float64, schedule)[1], atol=2e-6
    )
    assert learn(np.full_like(X, 1e30), y, np.float32)[2] == (len(y), Halt.NONE, 0)


def test_a_repeated_row_is_never_admitted():
    X, y = embed(np.tile(np.random.default_rng(0).normal(size=50), 6), 7)
    assert len(learn(X, y, np.float32, gamma=0.3, mu0=1)[0].save().weights) == 50


def test_a_dictionary_too_large_for_memory_is_a_memory_error():
    script = """
import resource, numpy as np
from pynq_kaf.filters.engine import *
from pynq_kaf.filters.native import FloatEngine
engine = FloatEngine(FloatSettings(schedule=Schedule(features=1, weight_delay=50_000)), np.float64)
x, out = np.arange(9000.0), np.empty(9000)
engine.mark()
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**25,) * 2)
try:
    engine.run(Rows(x, x, 9000), out)
except MemoryError as error:
    engine.rollback()
    print(error, engine.run(Rows(x[:9], x, 9), out).done)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    ).stdout
    assert printed == "the filter's dictionary does not fit in memory; set max_size, or lower mu0 9\n"


def test_offsets_come_off_before_narrowing_to_float32():
    X, y = embed(wandering(300), 3)
    far = learn(X + 1e8, y + 1e8, np.float32, input_offset=(1e8,) * 3, target_offset=1e8)[1]
    np.testing.assert_allclose(far - 1e8, learn(X, y)[1], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-25, 1e20])
def test_float32_copes_with_extreme_units(unit):
    X, y = embed(wandering(200), 3)
    np.testing.assert_allclose(learn(X * unit, y, np.float32, gamma=unit**-2)[1], learn(X, y)[1], atol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("in_target", [False, True])
def test_one_bad_sample_halts_and_leaves_the_state_usable(bad, in_target):
    X, y = embed(np.sin(0.3 * np.arange(60)), 3)
    (y if in_target else X[:, 0])[20] = bad
    engine, _, outcome = learn(X, y, eta=0.5, eps=0.01)
    assert outcome == (20, Halt.NOT_FINITE, 0)
    assert run(engine, Rows(X[21:], y[21:], 36))[0][-1] == pytest.approx(-0.621231174127, abs=1e-9)
    assert len(engine.save().weights) == 16


def test_taps_come_newest_first():
    options = FloatSettings(schedule=Schedule(features=3), eta=0.5, eps=0.01)
    engine = FloatEngine(options, np.float64)
    predictions, _ = run(engine, series_rows(np.array([1, 2, 4, 3, 5, 6]) / 10, 2))
    np.testing.assert_allclose(predictions, [0, 0.13986602, 0.30241999], atol=1e-8)
    np.testing.assert_array_equal(engine.save().centres, [[0.4, 0.2, 0.1], [0.5, 0.3, 0.4]])


def test_divergence_halts_at_the_first_wild_prediction():
    X, y = embed(wandering(500), 4)
    options = FloatSettings(schedule=Schedule(features=4, weight_delay=8), eta=0.9)
    wild = abs(paper_filter(X, y, options)[0]) > 100 * np.maximum.accumulate(abs(y))
    assert run(FloatEngine(options, np.float64), Rows(X, y, len(y)))[1] == (wild.argmax(), Halt.OVERFLOW, 0)


@pytest.mark.parametrize(
    "unit, options",
    [(1e3, {"kernel": "poly", "degree": 7}), (30, {"kernel": "poly", "degree": 7}), (1e39, {})],
)
def test_values_too_large_for_float32_halt(unit, options):
    X, y = np.array([[-2.0], [-1], [1], [2]]) * unit, np.array([-1.0, -1, 1, 1])
    assert learn(X, y, np.float32, **options)[2] == (0, Halt.OVERFLOW, 0)
    assert learn(X, y, np.float64, **options)[2] == (4, Halt.NONE, 0)


def test_the_dictionary_grows_without_limit():
    X, y = np.arange(1500.0)[:, None], np.ones(1500)
    engine, predictions, _ = learn(X, y, gamma=1e4, eta=0.5, eps=1)
    assert not predictions.any()
    np.testing.assert_array_equal(engine.save().weights, np.full(1500, 0.25))


def test_new_settings_apply_from_the_next_row():
    before = FloatSettings(schedule=Schedule(features=3, weight_delay=5, terms=15, max_size=8), kernel="poly")
    after = replace(before, schedule=replace(before.schedule, max_size=30), kernel="rbf", coarse_terms=True)
    engine, model, rows = (
        FloatEngine(before, np.float64),
        FloatSteps(before),
        series_rows(wandering(200) / 4, 2),
    )
    run(engine, part(rows, 0, 90))
    model.run(part(rows, 0, 90))
    engine.configure(after)
    model.settings, model.schedule = after, after.schedule
    np.testing.assert_allclose(run(engine, rows)[0], model.run(rows)[0], atol=1e-10)


def test_arrays_of_the_wrong_size_are_refused():
    options = FloatSettings(schedule=Schedule(features=3))
    engine, ten = FloatEngine(options, np.float64), np.zeros(10)
    for rows in (
        Rows(ten, ten, 9),
        Rows(np.zeros((10, 2)), ten, 10),
        Rows(ten, ten[:7], 8),
        Rows(np.zeros(20), None, 11),
    ):
        with pytest.raises(ValueError, match="hold"):
            engine.run(rows, ten.copy())
    with pytest.raises(ValueError, match="weights have shape"):
        engine.load(replace(engine.save(), weights=ten))
    with pytest.raises(ValueError, match="cannot change"):
        engine.configure(replace(options, schedule=Schedule(features=4)))
