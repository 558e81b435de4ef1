import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import pynq_kaf
from pynq_kaf.cli import main
from pynq_kaf.datasets import amplifier, channel, mackey_glass, wideband

SERIES = mackey_glass(2000)
SEARCH = {"taps": 7, "preprocess": None, "trials": 60}


def second_half_mse(*data, **params):
    result = pynq_kaf.run(*data, **params)
    return np.mean((result.predictions - result.targets)[len(data[0]) // 2 - result.first :] ** 2)


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_the_score_is_the_a_priori_error_of_the_best_parameters(backend):
    search = pynq_kaf.tune(SERIES, **SEARCH, backend=backend).search_
    assert search.score == pytest.approx(second_half_mse(SERIES, **search.params, backend=backend), rel=1e-6)
    papers = {"gamma": 1.48, "eta": 0.15, "eps": 0.05, "mu0": 0.69}
    assert search.score < 0.7 * second_half_mse(SERIES, **papers, taps=7, preprocess=None, backend=backend)


@pytest.mark.parametrize("data", [(SERIES,), channel(2000, 12)], ids=["forecast", "equaliser"])
def test_a_search_does_no_worse_than_the_defaults_and_its_model_is_ready(data):
    model = pynq_kaf.tune(*data, trials=30)
    assert model.search_.score <= 1.05 * second_half_mse(*data)
    assert model.search_.score == pytest.approx(second_half_mse(*data, **model.search_.params), rel=0.1)
    assert len(model.learn(*(signal[:10] for signal in data))) == 10


def test_the_seed_decides_the_result():
    first, same, other = (pynq_kaf.tune(SERIES, **SEARCH, seed=seed).search_ for seed in (1, 1, 2))
    assert first == same != other


def test_a_core_and_given_parameters_are_respected_and_diverged_trials_are_discarded():
    core = pynq_kaf.FilterCore(entries=12)
    given = {"algorithm": "mdknlms", "delay": (1, 32), "eps": 0.01, "backend": "emulator", "core": core}
    model = pynq_kaf.tune(SERIES, **SEARCH, **given)
    assert len(model.weights_) <= 12
    assert (model.params_["delay"], model.params_["eps"]) == ((1, 32), 0.01)
    assert 0 < model.search_.discarded < 60
    with pytest.raises(pynq_kaf.DivergenceError, match="all 60 trials failed"):
        pynq_kaf.tune(SERIES, **SEARCH, **given, eta=1.9, gamma=1)


def test_the_papers_score_is_ten_fold_validation_of_a_learning_filter():
    given = {"gamma": 1.48, "eta": 0.15, "eps": 0.05, "mu0": 0.69, "preprocess": None}
    rows, targets = np.lib.stride_tricks.sliding_window_view(SERIES[:106], 7)[:, ::-1], SERIES[7:107]
    errors = []
    for held in np.split(np.arange(100), 10):
        model = pynq_kaf.KNLMS(**given)
        for count, row in enumerate(np.setdiff1d(np.arange(100), held), 1):
            model.learn(rows[[row]], targets[[row]])
            if count > 50:
                errors.append(np.mean((model.predict(rows[held]) - targets[held]) ** 2))
    search = pynq_kaf.tune(SERIES[:107], taps=7, **given, trials=1, scoring="paper").search_
    assert search.score == pytest.approx(np.mean(errors))


def dask_executor():
    distributed = pytest.importorskip("dask.distributed")
    with distributed.LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster:
        with distributed.Client(cluster) as client:
            yield client.get_executor()


@pytest.fixture(params=["one thread", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield from dask_executor()
        return
    with (
        ThreadPoolExecutor(1)
        if request.param == "one thread"
        else ProcessPoolExecutor(2, get_context("spawn")) as pool
    ):
        yield pool


def test_any_executor_gives_the_same_result(executor):
    for backend in ("cpu", "emulator"):
        elsewhere = pynq_kaf.tune(SERIES, **SEARCH, backend=backend, executor=executor)
        assert elsewhere.search_ == pynq_kaf.tune(SERIES, **SEARCH, backend=backend).search_


def test_the_command_prints_and_saves_the_best_model(tmp_path, capsys):
    np.savetxt(tmp_path / "series.txt", SERIES)
    words = ["tune", str(tmp_path / "series.txt"), "--taps", "7", "--preprocess", "none", "--trials", "60"]
    assert main([*words, "--json", "--save", str(tmp_path / "best.npz")]) == 0
    expected = pynq_kaf.tune(SERIES, **SEARCH)
    assert json.loads(capsys.readouterr().out)["params"] == expected.search_.params
    np.testing.assert_allclose(pynq_kaf.load(tmp_path / "best.npz").weights_, expected.weights_)
    assert main(words) == 0
    assert f"--gamma {expected.gamma}" in capsys.readouterr().out


@pytest.fixture
def filter_paper():
    return pytest.importorskip("benchmarks.filter_paper")


def test_the_shipped_core_has_half_the_error_of_the_papers_design(shared):
    search = {"taps": 7, "preprocess": None, "trials": 1000, "backend": "emulator"}
    paper = {"core": pynq_kaf.FilterCore.paper(), "algorithm": "mdknlms", "delay": (8, 8)}
    ours, theirs = (pynq_kaf.tune(shared / "data/mg30.dat", **search, **side).search_ for side in ({}, paper))
    assert ours.score <= theirs.score / 2


@pytest.mark.parametrize(
    "algorithm, d, size, mse", [("knlms", 1, 87.3, 0.0149), ("dknlms-dg", 8, 80.3, 0.0423)]
)
def test_the_papers_baseline_rows_are_reproduced(shared, filter_paper, algorithm, d, size, mse):
    found = filter_paper.validate(np.loadtxt(shared / "data/mg30.dat"), algorithm, d, filter_paper.BASELINE)
    assert found[0] == pytest.approx(size, rel=0.1)
    assert found[1] == pytest.approx(mse, rel=0.35)


def test_the_papers_baseline_is_unstable_at_a_delay_of_32(shared, filter_paper):
    assert (
        filter_paper.validate(np.loadtxt(shared / "data/mg30.dat"), "dknlms", 32, filter_paper.BASELINE)[1]
        > 100
    )


@pytest.mark.parametrize("start", [np.zeros(600), SERIES[:700] / 100], ids=["silent", "quiet"])
def test_a_misleading_start_does_not_make_the_search_worse_than_none(start):
    series = np.concatenate([start, SERIES])
    assert pynq_kaf.tune(series, trials=20).search_.score <= second_half_mse(series) * (1 + 1e-9)


def test_under_train_the_score_is_frozen_and_no_later_target_is_seen():
    x = wideband(3000)
    y = amplifier(x)
    model, other = (pynq_kaf.tune(x, it, train=2000, trials=12) for it in (y, np.r_[y[:2000], -y[2000:]]))
    assert model.search_ == other.search_ and model.search_.params["train"] == 2000
    np.testing.assert_array_equal(model.predict(x), other.predict(x))
    again = pynq_kaf.run(x[:2000], y[:2000], **model.search_.params | {"train": 1500})
    assert again.mse == pytest.approx(model.search_.score, rel=0.5) and again.nmse_db < -35


def test_a_search_picks_the_algorithm_only_when_it_is_free_to():
    assert pynq_kaf.tune(SERIES[:1000], taps=7, warmup=100, trials=120).params_["algorithm"] == "krls-t"
    for given in ({"algorithm": "knlms"}, {"backend": "emulator"}, {"core": "ultra96"}):
        assert "knlms" in pynq_kaf.tune(SERIES[:300], taps=3, trials=16, **given).params_["algorithm"]
