"""Complex data, recordings, two files, and standard input and output."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import loadmat, savemat, wavfile

from pynq_kaf.files import Origin, as_numbers, read_inputs, read_labelled, read_series, write_columns

pytestmark = pytest.mark.board

PAIRS = np.random.default_rng(0).integers(-3000, 3000, (50, 2)).astype(np.int16)
SIGNAL = (PAIRS[:, 0] + 1j * PAIRS[:, 1]).astype(np.complex64)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_complex(series):
    return series.values @ [1, 1j] if series.iq else series.values


def test_complex_arrays_are_not_copied():
    assert as_numbers(SIGNAL, "x", allow_complex=True) is SIGNAL
    assert_array_equal(as_numbers([1j, None], "x", allow_complex=True), [1j, np.nan])


@pytest.mark.parametrize("header", ["I,Q", "re,im", "Real,Imag", "tx_i,tx_q", "I1,Q1"])
def test_i_and_q_are_one_series(saved, header):
    path = saved("\n".join([header, *(f"{i},{q}" for i, q in PAIRS)]))
    series = read_series(path)
    for same in (series, read_series(path, series.name), read_series(path, header.split(","))):
        assert_array_equal(same.values, SIGNAL)
    assert_array_equal(read_series(path, 2).values, SIGNAL.imag)


def test_a_row_number_called_i_is_no_real_part(saved):
    assert read_series(saved("i,q\n0,5\n1,2\n2,7\n")).values.tolist() == [5, 2, 7]


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".mat", ".cf32", ".cs16", ".sigmf-meta"])
def test_a_complex_column_reads_back(suffix):
    write_columns("out" + suffix, {"value": PAIRS[::-1], "prediction": SIGNAL})
    column = "prediction" if suffix in (".csv", ".npy", ".mat") else "I,Q"
    assert_array_equal(as_complex(read_series("out" + suffix, column)), SIGNAL)


@pytest.mark.parametrize("name", ["a.cf32", "a.cs16", "a.npy", "a.wav"])
def test_a_binary_file_is_not_loaded(name):
    samples = np.tile(PAIRS if name in ("a.cs16", "a.wav") else SIGNAL, (20_000, 1)).reshape(1_000_000, -1)
    save = {"a.npy": np.save, "a.wav": lambda path, x: wavfile.write(path, 8000, x)}
    save.get(name, lambda path, x: x.tofile(path))(name, samples)
    read_inputs(name)  # imports
    tracemalloc.start()
    series = read_inputs(name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 10 and series.inputs.dtype == samples.dtype
    assert series.inputs_iq == (name == "a.cs16")
    assert_array_equal(series.inputs, samples)


@pytest.mark.parametrize("name", ["a.cf32", "a.cs16", "a.wav"])
def test_a_file_that_ends_in_mid_sample_says_so(tmp_path, name):
    write_columns(name, {"x": PAIRS}, Origin(rate=8000, sample_type="i2"))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-2])
    with pytest.raises(ValueError, match=f"{name}.*ends in mid-sample"):
        read_series(name)


@pytest.mark.parametrize(
    "datatype", ["cf32_le", "cf64_be", "ci16_le", "ci32_le", "cu8", "ci8", "ri16_be", "rf32_le"]
)
def test_sigmf_agrees_with_its_package(datatype):
    sigmf = pytest.importorskip("sigmf")
    kind, bits = datatype[1], int(datatype[2:].split("_")[0])
    order = ">" if datatype.endswith("be") else "<"
    (PAIRS // 30 + 128 * (kind == "u")).astype(f"{order}{kind}{bits // 8}").tofile("in.sigmf-data")
    fields = {"core:datatype": datatype, "core:sample_rate": 2e6, "core:author": "Ada"}
    recording = sigmf.SigMFFile(data_file="in.sigmf-data", global_info=fields)
    recording.add_capture(0, {"core:frequency": 9e8})
    recording.tofile("in.sigmf-meta")
    recording.archive("in.sigmf")
    expected, scale = recording.read_samples(), 1 if kind == "f" else 2 ** (bits - 1)
    for name in ("in.sigmf", "in.sigmf-data", "in.sigmf-meta"):
        series = read_series(name)
        assert_array_equal(as_complex(series) / scale, expected)

    write_columns("out.sigmf-meta", {"prediction": -as_complex(series)}, series.origin)
    written = sigmf.fromfile("out.sigmf-meta")
    written.validate()
    assert_array_equal(written.read_samples(), -expected)
    assert fields.items() - {("core:datatype", datatype)} <= written.get_global_info().items()
    assert written.get_captures()[0]["core:frequency"] == 9e8
    with pytest.raises(ValueError, match="overwrite the input"):
        write_columns("in.sigmf-data", {"prediction": SIGNAL}, series.origin)


@pytest.mark.parametrize("metadata", ["[", "[]", "{}", json.dumps({"global": {"core:datatype": "cf16"}})])
def test_bad_sigmf_is_refused(saved, metadata):
    saved(bytes(8), "a.sigmf-data")
    with pytest.raises(ValueError, match="cannot read"):
        read_series(saved(metadata, "a.sigmf-meta"))


def test_matlab_variables_are_columns():
    savemat("a.mat", {"tx": SIGNAL, "rx": 2 * SIGNAL[:, None], "noise": np.ones(70), "Fs": 2e7, "who": "Ada"})
    with pytest.raises(ValueError, match=r"unequal.*'tx'.*'rx'.*'noise'"):
        read_series("a.mat")
    series = read_series("a.mat", "rx", "tx")
    assert_array_equal(np.c_[series.inputs, series.values], np.c_[SIGNAL, 2 * SIGNAL])
    write_columns("b.mat", {"flow [l/s]": PAIRS[:, 0], "prediction": SIGNAL}, series.origin)
    written = loadmat("b.mat", squeeze_me=True)
    assert (written["fs"], written["flow_l_s_"].tolist()) == (2e7, PAIRS[:, 0].tolist())
    savemat("c.mat", {"X": PAIRS / 7, "y": PAIRS[:, 0] > 0})
    assert_array_equal(read_labelled("c.mat").X, PAIRS / 7)


def test_two_wav_files_pair_up_and_give_their_rate():
    for name, rate, samples in (
        ("in", 8000, PAIRS),
        ("out", 8000, PAIRS[::-1, 0]),
        ("fast", 9000, PAIRS[:, 0]),
    ):
        wavfile.write(f"{name}.wav", rate, samples)
    series = read_series("in.wav", target="out.wav")
    assert_array_equal(np.c_[series.inputs, series.values], np.c_[PAIRS, PAIRS[::-1, 0]])
    with pytest.warns(UserWarning, match="clipped"):
        write_columns("new.wav", {"prediction": [np.nan, 1.6, 4e4]}, series.origin)
    rate, samples = wavfile.read("new.wav")
    assert (rate, samples.dtype, samples.tolist()) == (8000, np.int16, [0, 2, 32767])
    with pytest.raises(ValueError, match=r"8,000 samples a second and fast.wav has 9,000"):
        read_series("in.wav", target="fast.wav")
    SIGNAL[1:].tofile("short.cf32")
    with pytest.raises(ValueError, match=r"50 samples and short.cf32 has 49"):
        read_series("in.wav", target="short.cf32")
    for name in ("in.wav", "./out.wav"):
        with pytest.raises(ValueError, match="overwrite the input"):
            write_columns(name, {"prediction": [1]}, series.origin)


@pytest.mark.parametrize("name, message", [("a.cs16", "does not suit 16-bit"), ("a.wav", "no sample rate")])
def test_a_format_that_would_lose_the_signal_is_refused(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        write_columns(name, {"prediction": SIGNAL / 3000})
    assert not list(tmp_path.iterdir())


def test_published_recordings(shared):
    folder = shared / "data/opendpd/DPA_200MHz"
    series = read_series(folder / "test_input.csv", target=folder / "test_output.csv")
    for values, name in (series.inputs[:, 0], "test_input.csv"), (series.values, "test_output.csv"):
        assert_array_equal(values, np.loadtxt(folder / name, delimiter=",", skiprows=1) @ [1, 1j])
    path = shared / "data/fdTestbedData20MHz10dBm.mat"
    assert_array_equal(read_series(path, "analogResidual", "txSamples").inputs, loadmat(path)["txSamples"])


@pytest.mark.parametrize("source, output", [("-", "-"), ("/dev/stdin", "/dev/stdout")])
def test_a_pipe_is_read_and_a_log_is_appended_to(saved, source, output):
    np.save("a.npy", [1.5, 2])
    program = (
        f"from pynq_kaf.files import *; write_columns({output!r}, dict(x=read_series({source!r}).values))"
    )
    with open(path := saved("old\n", "log"), "ab") as log, open("a.npy", "rb") as array:
        subprocess.run([sys.executable, "-c", program], input=array.read(), stdout=log, check=True)
    assert path.read_text() == "old\nx\n1.5\n2.0\n"
