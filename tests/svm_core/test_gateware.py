"""The gateware against the emulator, command by command and bit for bit, under random stalls."""

import numpy as np
import pytest
from svm_core_cases import SMALL_CORES

from pynq_kaf import sim
from pynq_kaf.cores.svm import OUT_OF_RANGE, Command, StopReason
from pynq_kaf.svm.core.device import KernelCodes, Page, open_device

ONE, TOP = 1 << 32, (1 << 23) - 1
on_each_core = pytest.mark.parametrize("core", SMALL_CORES, ids=lambda core: f"{core.lanes}-lanes")


def on_both(core, script, seed):
    """Run `script(device, rng)` on both devices, check that it yields the same, and return that."""
    idle, stall = [(0, 0), (0.6, 0), (0, 0.6), (0.5, 0.5)][seed % 4]
    results = []
    for backend in ("emulator", "sim"):
        with sim.stalls(idle=idle, stall=stall, seed=seed), open_device(backend, core) as device:
            results.append(list(script(device, np.random.default_rng(seed))))
    np.testing.assert_equal(results[1], results[0], f"seed {seed}")
    return results[0]


def any_size(rng, bits, count):
    """Numbers of every length up to `bits`."""
    return rng.integers(0, 1 << bits, count, np.int64) >> rng.integers(0, bits)


def load_random_samples(device, rng, shifts):
    features = int(rng.integers(1, 3 * device.core.feature_lanes + 1))
    capacity = device.core.capacity(features)
    rows = int(rng.choice([1, 2, capacity, *rng.integers(2, capacity, 5)]))
    samples = rng.integers(-TOP - 1, TOP + 1, (rows, features), np.int32)
    samples[rng.integers(rows)] = samples[rng.integers(rows)]  # no curvature between these two
    degree = int(rng.choice([1, 2, 3, rng.integers(16)]))
    offset = int(rng.integers(-ONE, ONE))
    device.load_samples(KernelCodes(int(rng.integers(2)), degree, int(rng.choice(shifts)), offset), samples)
    return samples


def train_twice(device, rng, rows):
    width = rng.choice(
        [np.full(rows, ONE, np.int64), any_size(rng, 63, rows), rng.integers(0, 1 << 63, rows)]
    )
    position = np.choose(rng.integers(3, size=rows), [0, width, width // 3])
    sizes = [np.full(rows, ONE, np.int64), any_size(rng, 47, rows), rng.integers(0, 1 << 47, rows)]
    gradient = rng.choice([-1, 1], rows) * rng.choice(sizes)
    device.load_state(position, width, gradient)
    for _ in range(2):
        yield device.train(int(rng.choice([0, ONE >> 10])), int(rng.integers(40)), bool(rng.integers(2)))
        yield device.positions()
        yield device.gradients()
    assert sum(device.positions().tolist()) == sum(position.tolist())


@on_each_core
def test_training_on_samples(core):
    def script(device, rng):
        rows = len(load_random_samples(device, rng, range(45, 52)))
        yield from train_twice(device, rng, rows)
        yield from train_twice(device, rng, rows)  # with the rows that the cache has kept

    outcomes = {report.outcome for seed in range(60) for report in on_both(core, script, seed)[::3]}
    assert outcomes >= {StopReason.CONVERGED, StopReason.CAP, StopReason.OVERFLOW}


@on_each_core
def test_training_on_a_matrix(core):
    def script(device, rng):
        rows = int(rng.choice([core.matrix_capacity, rng.integers(1, core.matrix_capacity)]))
        factor = rng.normal(size=(rows, int(rng.integers(1, rows + 1))))
        matrix = factor @ factor.T
        device.load_matrix(np.rint(matrix / matrix.max() * 2 * ONE).astype(np.int64).clip(1 - 2 * ONE))
        yield from train_twice(device, rng, rows)

    outcomes = {report.outcome for seed in range(30) for report in on_both(core, script, seed)[::3]}
    assert outcomes >= {StopReason.CONVERGED, StopReason.CAP}


@on_each_core
def test_a_step_below_one_code_stalls(core):
    def script(device, rng):
        device.load_matrix(np.array([[2 * ONE, 1 - 2 * ONE], [1 - 2 * ONE, 2 * ONE]]))
        device.load_state(np.array([0, ONE]), np.array([ONE, ONE]), np.array([7, 5]))
        yield device.train(0, 10, False)

    assert on_both(core, script, 0) == [(StopReason.STALLED, 0, 6)]


@pytest.mark.parametrize("bits", [48, 55, 62])
def test_a_change_that_wraps_to_nothing_is_still_an_overflow(bits):
    def script(device, rng):
        step = 1 << bits
        device.load_matrix(np.array([[9, 9, 2 * ONE], [9, 9, 0], [2 * ONE, 0, 9]]))
        device.load_state(np.array([0, step, 0]), np.array([step, step, 0]), np.array([ONE, 0, 0]))
        yield device.train(0, 10, False)[:2]

    assert on_both(SMALL_CORES[1], script, 0) == [(StopReason.OVERFLOW, 1)]


def test_decisions_wait_for_a_slow_receiver():
    rows = np.arange(500, dtype=np.int32)[:, None]
    with sim.stalls(idle=0, stall=0.9, seed=1), open_device("sim", SMALL_CORES[1]) as device:
        device.load_samples(KernelCodes(0, 1, 33, 0), np.array([[3]], np.int32))
        device.load_coefficients(np.array([2 * ONE]))
        np.testing.assert_array_equal(device.decide(rows, 5), 3 * rows[:, 0] + 5)


@on_each_core
def test_deciding(core):
    def script(device, rng):
        samples = load_random_samples(device, rng, [*range(44, 54), rng.integers(34), rng.integers(128)])
        device.load_coefficients(rng.choice([-1, 1], len(samples)) * any_size(rng, 63, len(samples)))
        for count in (1, int(rng.integers(2, 70))):
            rows = rng.integers(-TOP - 1, TOP + 1, (count, samples.shape[1]), np.int32)
            rows[-1] = (samples[0] + rng.integers(-1, 2, samples.shape[1])).clip(-TOP, TOP)
            yield device.decide(
                rows >> rng.choice([0, 0, 22]), int(rng.choice([-1, 1]) * any_size(rng, 63, 1)[0])
            )

    values = np.concatenate([part for seed in range(80) for part in on_both(core, script, seed)])
    assert 0.02 < np.mean(values == OUT_OF_RANGE) < 0.5


@pytest.mark.parametrize("command", range(8))
def test_a_packet_of_the_wrong_length_is_answered_and_forgotten(command):
    def script(device, rng):
        samples = rng.integers(-TOP, TOP, (9, 15), np.int32)
        kernel = KernelCodes(1, 0, 50, 0)
        device.load_samples(kernel, samples)
        if link := getattr(device, "link", None):
            link.write(command=command, limit=3)
            reply = link.exchange(np.arange(13, dtype=np.int64) << 40, 100, exact=False, cycles=10_000)
            assert len(reply) == 2 * {Command.DECIDE: 2}.get(command, 1 if command < Command.DECIDE else 9)
        device.load_samples(kernel, samples)
        yield from train_twice(device, rng, 9)
        yield device.decide(samples, 0)

    on_both(SMALL_CORES[1], script, command)


@on_each_core
def test_an_iteration_takes_the_stated_cycles(core):
    rows = core.matrix_capacity
    with open_device("sim", core) as device:
        device.load_matrix(np.eye(rows, dtype=np.int64) * ONE)
        device.load_state(
            np.full(rows, 1 << 50), np.full(rows, 1 << 51), np.arange(rows, dtype=np.int64) ** 2 << 30
        )
        marks = [device.cycles]
        for limit in (0, 7):
            assert device.train(0, limit, False).iterations == limit
            marks.append(device.cycles)
        assert (device.link.read("sweeps"), device.link.read("misses")) == (8, 0)
    assert np.diff(marks, 2) == 7 * core.iteration_cycles(rows)


@on_each_core
def test_a_part_of_a_page_decides_alone(core):
    def script(device, rng):
        codes = rng.integers(-TOP, TOP, (core.capacity(5), 5), np.int32)
        page = Page(
            KernelCodes(0, int(rng.integers(16)), 50, ONE),
            codes,
            np.arange(len(codes)),
            any_size(rng, 50, len(codes)),
        )
        for _ in range(3):
            first = int(rng.integers(len(codes))) // core.pipelines * core.pipelines
            device.select(page, slice(first, int(rng.integers(first, len(codes))) + 1))
            yield device.decide(codes[:6], 1)

    assert all((part != OUT_OF_RANGE).all() for seed in range(8) for part in on_both(core, script, seed))
