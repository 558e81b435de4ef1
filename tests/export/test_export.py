"""The exported C, the packaged Verilog and Verilator, with no Python driver, against the emulator."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pynq_kaf
from pynq_kaf import KNLMS, datasets
from pynq_kaf.cache import cached, digest
from pynq_kaf.cli import main
from pynq_kaf.export import stream_image
from pynq_kaf.filters.engines.emulator import Emulator
from pynq_kaf.filters.engines.protocol import Rows
from pynq_kaf.programs import run_program

pytestmark = pytest.mark.xdist_group("export")
BENCH = Path(__file__).with_name("bench.cpp")
OBJECTS = ["Vkaf_filter__ALL.a", "verilated.o", "verilated_threads.o"]
LEARN, DECIDE, FROZEN = range(3)
WRONG_CORE, NO_SUCH_MODE = 1, 3


def run(folder, *command):
    return run_program(command, folder, f"{command[0]} failed")


@pytest.fixture(scope="module")
def gateware(tmp_path_factory):
    """The shipped core as `build --ip` packages it, compiled by Verilator's own build."""
    folder = tmp_path_factory.mktemp("ip")
    assert main(["build", "--ip", str(folder)]) == 0
    verilate = ["verilator", "--cc", "--language", "1364-2005", "--Mdir", "model", "--inline-mult", "100"]
    build = [
        "make",
        "-f",
        "Vkaf_filter.mk",
        "VM_PARALLEL_BUILDS=0",
        "OPT_FAST=-O0",
        "OPT_GLOBAL=-O0",
        *OBJECTS,
    ]
    verilog = folder / "kaf_filter.v"

    def make(target):
        run(target.parent, *verilate, verilog)
        run(target.parent / "model", *build)
        shutil.make_archive(str(target.with_suffix("")), "tar", target.parent / "model")

    key = digest([*verilate, *build, verilog, run(folder, "verilator", "--version")])
    shutil.unpack_archive(cached(f"bench-{key}.tar", make), folder)
    return folder


class Bench:
    def __init__(self, gateware, folder, model, *options):
        self.folder = folder
        model.save(folder / "model.npz")
        assert main(["export", str(folder / "model.npz"), str(folder / "c"), *options]) == 0
        self.image = stream_image(pynq_kaf.load(folder / "model.npz", backend="emulator"))
        self.header = (folder / "c/kaf_model.h").read_text()
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-ffreestanding"]
        run(folder, "gcc", *strict, "-c", "c/kaf_core.c", "c/kaf_model.c")
        include = Path(run(folder, "verilator", "--getenv", "VERILATOR_ROOT"), "include")
        paths = [f"-I{path}" for path in ("c", gateware, include, include / "vltstd")]
        objects = ["kaf_core.o", "kaf_model.o", *(gateware / name for name in OBJECTS)]
        run(folder, "g++", *paths, BENCH, *objects, "-pthread", "-latomic", "-o", "bench")

    def stream(self, mode, records, clocks_per_beat):
        """The predictions, from a source that never had to wait, a word in every clock."""
        records.tofile(self.folder / "beats")
        options = [str(int(number)) for number in (mode, records.dtype == np.int16, clocks_per_beat)]
        stalls, pauses, latency, stated = map(
            int, run(self.folder, "./bench", *options, "beats", "words").split()
        )
        assert (stalls, pauses) == (0, 0)
        self.latency, self.stated_latency = latency, stated
        return np.fromfile(self.folder / "words", np.float32).reshape(-1, self.image.settings.outputs)

    def emulate(self, x, y):
        emulator = Emulator(self.image.settings, self.image.core)
        emulator.load(self.image.state)
        length = len(x) - self.image.settings.taps + 1
        out = np.empty((length, self.image.settings.outputs), np.float32)
        y = y if y is None else np.ascontiguousarray(y[-length:])
        assert emulator.send(Rows(np.ascontiguousarray(x), y, length), out).done == length
        return out

    def constants(self, name):
        return np.array(re.search(rf"KAF_MODEL_{name} {{(.*)}}", self.header)[1].split(","), float)


def pairs(signal, dtype=np.float32):
    return np.column_stack([signal.real, signal.imag]).astype(dtype)


def aligned(x, y, lag):
    return (x[lag:], y[: len(y) - lag]) if lag >= 0 else (x[:lag], y[-lag:])


def decibels(errors, targets):
    return 10 * np.log10(np.mean(np.square(errors, dtype=float)) / np.mean(np.square(targets, dtype=float)))


def test_100_000_complex_samples_stream_with_no_stall_and_equal_the_emulator(gateware, tmp_path):
    sent = datasets.wideband(108_000)
    amplified = datasets.amplifier(sent)
    model = KNLMS().fit(sent[:7000], amplified[:7000])
    bench = Bench(gateware, tmp_path, model)
    assert "Nothing needs converting" in bench.header and len(bench.image.state.centres) > 10

    amplified[50_000:] *= 0.9  # a frozen filter would be left with an error of -20 dB
    x, y = (part[7000:107_000] for part in aligned(pairs(sent), pairs(amplified), bench.image.lag))
    predictions = bench.stream(LEARN, np.hstack([y, x]), 1)
    assert len(x) == 100_000 and predictions.tobytes() == bench.emulate(x, y).tobytes()
    errors = predictions - y[-len(predictions) :]
    assert decibels(errors[:40_000], y) < -43 and decibels(errors[-5000:], y) < -28
    assert bench.latency == bench.stated_latency
    assert re.search(r"KAF_LEARN.*: y0\[n\], y1\[n\], x0\[n.*\], x1", bench.header)

    assert bench.stream(FROZEN, x[:2000], 2).tobytes() == bench.emulate(x[:2000], None).tobytes()
    assert subprocess.run(["./bench", "1", "0"], cwd=tmp_path).returncode == NO_SUCH_MODE


def test_an_equaliser_takes_a_converters_int16_and_follows_the_carrier(gateware, tmp_path):
    heard, sent = datasets.qam16_link(9000, turn=1e-4)
    codes = pairs(heard * 3000, np.int16)
    heard, unit = codes[:, 0] + 1j * codes[:, 1], 10**-0.5
    model = KNLMS().fit(heard[:3000], unit * sent[:3000])
    model.equalise(heard[3000:4000], "qam16")
    bench = Bench(gateware, tmp_path, model)
    assert "must convert the targets." in bench.header

    x = codes[4000 - bench.image.settings.taps + 1 :]
    x = x[: len(x) // 2 * 2]
    words = bench.stream(DECIDE, x, 4)
    assert words.tobytes() == bench.emulate(x, None).tobytes()
    soft = words / bench.constants("TARGET_FACTORS") + bench.constants("TARGET_OFFSETS")
    symbols = pairs(sent[4000 - bench.image.lag :][: len(soft)])
    assert np.mean(np.abs(soft / unit - symbols) > 1) < 0.005
    assert subprocess.run(["./bench", "2", "1"], cwd=tmp_path).returncode == NO_SUCH_MODE


def test_a_series_is_its_own_target(gateware, tmp_path):
    series = datasets.mackey_glass(6000).astype(np.float32)[:, None]
    bench = Bench(gateware, tmp_path, KNLMS(horizon=3).fit(series[:4000, 0]))
    predictions = bench.stream(LEARN, series[4000:], 2)
    assert predictions.tobytes() == bench.emulate(series[4000:-3], series).tobytes()
    assert np.mean((predictions - series[-len(predictions) :]) ** 2) < 0.01 * series.var()


def test_the_loader_refuses_another_core(gateware, tmp_path):
    Bench(gateware, tmp_path, KNLMS().fit(datasets.mackey_glass(2000)), "--board", "ultra96")
    assert subprocess.run(["./bench"], cwd=tmp_path).returncode == WRONG_CORE


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: pynq_kaf.SVC().fit([[0], [1]], [0, 1]), "holds an SVM"),
        (
            lambda: KNLMS("knlms").fit(datasets.mackey_glass(1000)),
            "weight delay is 1.*variant and the delay left",
        ),
        (
            lambda: KNLMS("krls", taps=4, gamma=1, preprocess=None).fit(datasets.mackey_glass(1000)),
            "only on backend='cpu'",
        ),
        (lambda: KNLMS(), "learned nothing"),
    ],
)
def test_what_cannot_stream_is_refused_and_nothing_is_written(fit, message, tmp_path, capsys):
    fit().save(tmp_path / "model.npz")
    assert main(["export", str(tmp_path / "model.npz"), str(tmp_path / "c")]) == 2
    assert re.search(message, capsys.readouterr().err) and not (tmp_path / "c").exists()
