"""The estimator on the simulated board, against the emulator."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

import pynq_kaf
from pynq_kaf import KNLMS
from pynq_kaf.board import Buffer
from pynq_kaf.board.filter_packets import RowPackets
from pynq_kaf.cli import main
from pynq_kaf.datasets import amplifier, channel, mackey_glass, pam4_link, qam16_link, wideband
from pynq_kaf.sim import FAULTS, inject, stalls

pytestmark = pytest.mark.xdist_group("shipped filter core")
PAPERS = {"gamma": 1.48, "eta": 0.15, "eps": 0.05, "mu0": 0.69, "preprocess": None}
SERIES = mackey_glass(1500)
GROWING = np.concatenate([SERIES[:700], 9 * SERIES[700:]])
SPIKY = np.where(np.arange(1500) % 400 == 399, 300, SERIES)
RADIO = wideband(1500)
MIXED = {"taps": 12, "linear": True, "kernel_taps": (1, 2, 4), "warmup": 200}


def assert_same_model(one, other):
    np.testing.assert_array_equal(one.dictionary_, other.dictionary_)
    np.testing.assert_array_equal(one.weights_, other.weights_)
    np.testing.assert_array_equal(one.coef_, other.coef_)


@pytest.mark.board
@pytest.mark.parametrize(
    "params, data",
    [
        ({**PAPERS, "taps": 7}, (GROWING,)),
        ({**PAPERS, "taps": 4, "horizon": 3, "variant": "dknlms-dg", "eta": 0.05}, (GROWING.astype("f4"),)),
        ({"warmup": 200}, ((GROWING * 1000).astype(np.int16),)),
        ({"warmup": 200}, channel(1500)),
        ({"warmup": 200}, (np.column_stack([SERIES, 1e3 + 50 * GROWING]), np.roll(SERIES, -1))),
        (MIXED, (SPIKY.astype("f4"),)),
        ({**MIXED, "horizon": 3}, (SPIKY,)),
        ({"variant": "nlms", "taps": 48, "eta": 0.2, "preprocess": None}, (1e6 * GROWING,)),
        ({"warmup": 200}, (RADIO.astype("c8"), amplifier(RADIO).astype("c8"))),
        ({"warmup": 200}, (RADIO * np.where(np.arange(1500) < 700, 1, 40),)),
    ],
    ids=[
        "textbook",
        "guarded",
        "int16",
        "equaliser",
        "matrix",
        "spikes",
        "horizon",
        "nlms",
        "amplifier",
        "complex",
    ],
)
def test_a_run_that_moves_between_the_two_back_ends_equals_an_unbroken_one(params, data, tmp_path):
    unbroken = KNLMS(**params, backend="emulator")
    expected = unbroken.learn(*data)
    model, predictions = KNLMS(**params, backend="sim"), []
    with stalls(idle=0.3, stall=0.3, seed=1):
        for low, high, backend in [
            (0, 301, "sim"),
            (301, 302, "emulator"),
            (302, 650, "sim"),
            (650, 1500, "sim"),
        ]:
            predictions.append(model.learn(*(signal[low:high] for signal in data)))
            model.save(tmp_path / "model.npz")
            model = pynq_kaf.load(tmp_path / "model.npz", backend=backend)
        np.testing.assert_array_equal(model.predict(data[0][-60:]), unbroken.predict(data[0][-60:]))
    np.testing.assert_array_equal(np.concatenate(predictions), expected)
    assert_same_model(model, unbroken)


@pytest.mark.parametrize(
    "constellation, link",
    [("pam4", pam4_link(4000)), ("qam16", qam16_link(4000, turn=1e-4))],
    ids=["real", "complex"],
)
def test_an_equaliser_decides_and_follows_the_carrier_as_the_emulator_does(constellation, link, tmp_path):
    heard, sent = link[0].astype("c8" if constellation == "qam16" else "f4"), link[1]
    heard[3000] = np.nan
    unbroken = KNLMS(backend="emulator").fit(heard[:2000], sent[:2000])
    unbroken.save(tmp_path / "model.npz")
    predictions = []
    with stalls(idle=0.3, stall=0.3, seed=2):
        for low, high in pairwise([2000, 2030, 2031, 3002, 4000]):
            model = pynq_kaf.load(tmp_path / "model.npz", backend="sim")
            predictions.append(model.equalise(heard[low:high], constellation, skip_gaps=True))
            model.save(tmp_path / "model.npz")
    expected = unbroken.equalise(heard[2000:], constellation, skip_gaps=True)
    np.testing.assert_array_equal(np.concatenate(predictions), expected)
    assert_same_model(model, unbroken)


def long_signal(kind, count=200_000):
    random = np.random.default_rng(0)
    if kind == "complex":
        return (x := wideband(count).astype("c8")), amplifier(x).astype("c8")
    if kind == "three channels":
        x = random.standard_normal((count, 3))
        return x, np.tanh(x @ [1, -0.5, 0.3]) + 0.01 * random.standard_normal(count)
    if kind == "noisy":
        return (mackey_glass(count) + 0.05 * random.standard_normal(count),)
    return (lfilter([1], [1, -1.8, 0.9], random.standard_t(3, count)),)


@pytest.mark.parametrize(
    "kind, clocks", [("noisy", 1.05), ("heavy-tailed", 1.05), ("complex", 2.05), ("three channels", 2.1)]
)
def test_with_no_parameters_a_long_stream_keeps_the_full_rate(kind, clocks):
    result = pynq_kaf.run(*long_signal(kind), backend="sim")
    assert int(clocks) * 190_000 < result.cycles <= clocks * 200_000


def test_knlms_comes_within_five_percent_of_kafbox(shared):
    reference = np.load(shared / "reference/kafbox-mg30-knlms-optimised.npz")
    result = pynq_kaf.run(reference["X"], reference["y"], algorithm="knlms", **PAPERS, backend="sim")
    assert result.mse == pytest.approx(np.mean((reference["pred"] - reference["y"]) ** 2), rel=0.05)


def test_a_long_series_takes_one_cycle_a_sample():
    result = pynq_kaf.run(mackey_glass(250_000), **{**PAPERS, "mu0": 0.9}, taps=8, backend="sim")
    assert result.size == 60
    assert 250_000 - 8 < result.cycles <= 1.02 * 250_000


@pytest.mark.parametrize("name", ["mg30.dat", "water-flow.csv"])
def test_the_command_needs_only_a_file(shared, name, capsys):
    assert main(["run", str(shared / "data" / name), "--backend", "sim"]) == 0
    printed = capsys.readouterr().out
    assert "simulated board" in printed
    assert f"{pynq_kaf.run(shared / 'data' / name, backend='emulator').mse:.4g}" in printed


def test_a_board_that_is_not_there_is_never_replaced():
    with pytest.raises(pynq_kaf.BackendError, match="sim"):
        pynq_kaf.run(SERIES, backend="fpga")


@pytest.mark.board
@pytest.mark.parametrize("backend", ["emulator", "sim"])
@pytest.mark.parametrize(
    "params", [{**PAPERS, "taps": 5, "horizon": 2}, {"warmup": 100}], ids=["given", "auto"]
)
@pytest.mark.parametrize("dtype, scale", [("float32", 1), ("int16", 1000)])
def test_buffers_filled_in_place_give_what_learn_gives(backend, params, dtype, scale):
    series = (GROWING * scale).astype(dtype)
    params = {**params, "gamma": 1.48 / scale**2}
    model, predictions = KNLMS(**params, backend=backend), []
    with model.buffers(400, dtype) as buffers:
        for low, high in pairwise([0, 3, 304, 305, 700, 1100, 1500]):
            buffers.samples[: high - low] = series[low:high]
            predictions.append(buffers.learn(high - low).copy())
            np.testing.assert_array_equal(buffers.samples[: high - low], series[low:high])
    np.testing.assert_array_equal(
        np.concatenate(predictions), KNLMS(**params, backend="emulator").learn(series)
    )
    with pytest.raises(ValueError, match="has ended"):
        buffers.learn()


def test_lent_buffers_are_the_ones_that_the_dma_uses(monkeypatch):
    model = KNLMS(**PAPERS, taps=5, backend="sim").fit(SERIES)
    monkeypatch.delattr("pynq_kaf.board.filter_packets.RowPackets._fill")
    with model.buffers(len(SERIES)) as buffers:
        buffers.samples[:] = SERIES
        assert np.mean((buffers.learn() - SERIES) ** 2) < 0.2 * SERIES.var()
        buffers.samples[7] = np.nan
        with pytest.raises(ValueError, match=r"X\[7\] is nan"):
            buffers.learn()


@pytest.mark.parametrize("targets", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int16", "complex64", "cs16"])
def test_every_kind_of_buffer_goes_in_place_through_the_reviews(dtype, targets, monkeypatch):
    x = 3000 * wideband(6000)
    signals = [np.round(it if dtype[0] == "c" else it.real) for it in (x, 3000 * amplifier(x / 3000))]
    if dtype == "cs16":
        signals = [it.view(float).reshape(-1, 2) for it in signals]
    copied, predictions = [], {}
    fill = RowPackets._fill
    monkeypatch.setattr(RowPackets, "_fill", lambda *args: (copied.append(args[2] - args[1]), fill(*args)))
    for backend in "sim", "emulator":
        with KNLMS(taps=4, lag=0 if targets else None, backend=backend).buffers(
            3001, dtype, targets
        ) as buffers:
            lent = [buffers.samples, buffers.targets][: 1 + targets]
            for low, high in (0, 2999), (2999, 6000):
                for to, signal in zip(lent, signals):
                    to[: high - low] = signal[low:high]
                predictions.setdefault(backend, []).extend(buffers.learn(high - low))
                np.testing.assert_array_equal(buffers.samples[: high - low], signals[0][low:high])
    np.testing.assert_array_equal(*predictions.values())
    assert sum(copied) < 1000


def test_two_models_share_the_core_from_two_threads():
    def learn(backend, taps):
        model = KNLMS(**PAPERS, taps=taps, backend=backend)
        return np.concatenate(list(model.stream(np.split(SERIES, 15))))

    with ThreadPoolExecutor(2) as pool:
        for taps, predictions in zip((3, 6), pool.map(learn, ["sim", "sim"], (3, 6))):
            np.testing.assert_array_equal(predictions, learn("emulator", taps))


def test_a_soak_with_random_faults_ends_equal_to_the_emulator_and_does_not_grow(tmp_path):
    rng, series = np.random.default_rng(0), mackey_glass(60_000).astype(np.float32)
    shapes = [{**PAPERS, "taps": 7}, {"warmup": 100, "taps": 4, "max_size": 12}]
    models = [[KNLMS(**shape, backend=backend) for backend in ("sim", "emulator")] for shape in shapes]
    faults = [name for name in FAULTS if name != "stuck reset"]  # that one strikes in a later call
    places, struck, sizes = [0, 0], set(), []
    earlier = [thing for thing in gc.get_objects() if type(thing) is Buffer]  # those of other tests' links
    for call in range(1000):
        which, action = rng.integers(2), rng.choice(["learn", "predict", "reload"], p=[0.8, 0.15, 0.05])
        pair = models[which]
        if action == "reload":
            pair[0].save(tmp_path / "model.npz")
            pair[0] = pynq_kaf.load(tmp_path / "model.npz")
            continue
        if places[which] < 200:
            action = "learn"
        samples = series[places[which] :][: rng.integers(8, 100)]
        answer = None
        if rng.random() < 0.1:
            with inject(rng.choice(faults), after=rng.integers(2)) as fault:
                with suppress(pynq_kaf.HardwareError, pynq_kaf.BackendError, KeyboardInterrupt):
                    answer = getattr(pair[0], action)(samples)
            struck |= {fault.name} if fault.struck else set()
        if answer is None:
            answer = getattr(pair[0], action)(samples)
        np.testing.assert_array_equal(answer, getattr(pair[1], action)(samples))
        places[which] += len(samples) * (action == "learn")
        if call >= 300 + 600 * len(sizes):
            gc.collect()
            objects = gc.get_objects()
            sizes.append((len(objects), sum(type(thing) is Buffer for thing in objects) - len(earlier)))
            del objects
    for pair in models:
        assert_same_model(*pair)
    assert len(struck) > len(FAULTS) / 2
    assert sizes[1][0] < 1.02 * sizes[0][0]
    assert sizes[1][1] <= 2 * 2 * 2  # two directions, two halves and the two sizes that these packets need
