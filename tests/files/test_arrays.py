"""Arrays, pandas objects, .npy and WAV."""

import io
import tracemalloc
import wave

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from pynq_kaf.files import as_numbers, read_labelled, read_series

pytestmark = pytest.mark.board


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def wav(samples, channels=1):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, samples.itemsize, 8000, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_native_arrays_are_not_copied(dtype):
    values = np.arange(10, dtype=dtype)[::-2]
    assert as_numbers(values, "x") is values


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "u2", ">i2", "i8", "u8", "f2", ">f4", ">f8", "g", "O"])
def test_any_dtype_keeps_its_values(dtype):
    values = np.array([0, 1, 100 if dtype != "u2" else 60000]).astype(dtype)
    numbers = as_numbers(values, "x")
    assert numbers.dtype in (np.float64, np.float32, np.int16)
    assert numbers.tolist() == values.tolist()


def test_missing_items_are_nan():
    for values in ([1, None, "3"], np.ma.array([1, 2, 3], mask=[0, 1, 0]), iter([1, nan, 3])):
        assert_array_equal(as_numbers(values, "x"), [1, nan, 3])


@pytest.mark.parametrize(
    "values, message",
    [
        ([[1, 2], [3]], "rows of x differ"),
        ([[1, 2], [3, "four"]], r"x\[1, 1\] is 'four'"),
        ([1j], "Complex"),
        ({"a": 1}, "not an array"),
        (np.array(["2024-01-01"], "M8[D]"), "datetime64"),
    ],
)
def test_other_things_are_refused(values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_numbers(values, "x")


@pytest.mark.parametrize("encode, dtype", [(npy, np.float32), (wav, np.int16)])
def test_binary_samples_stay_as_they_are(saved, encode, dtype):
    samples = np.random.default_rng(0).integers(-30000, 30000, 500_000).astype(dtype)
    path = saved(encode(samples), "samples")
    read_series(path)  # imports
    tracemalloc.start()
    values = read_series(path).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.dtype == dtype and peak < 1.2 * samples.nbytes
    assert_array_equal(values, samples)


def test_channels_are_columns(saved):
    path = saved(wav(np.array([5, -1, 2, 7, 9, 3], np.int16), channels=2))
    with pytest.raises(ValueError, match="2 columns"):
        read_series(path)
    assert read_series(path, 2).values.tolist() == [-1, 7, 3]
    assert read_series(saved(wav(np.array([128, 0, 255], np.uint8)))).values.tolist() == [0, -128, 127]
    assert read_series(saved(npy(np.array([[4.0, 2, 3]])))).values.tolist() == [4, 2, 3]


@pytest.mark.parametrize(
    "content, message",
    [
        (npy(np.array([{}])), "pickled"),
        (npy(np.zeros(100))[:-8], "needs 800 bytes, but only 792"),
        (npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }"), "needs 8,000,000,000,000"),
        (npy(np.zeros((2, 3, 4))), r"shape \(2, 3, 4\)"),
        (wav(np.zeros(4, np.int16))[:30], "as WAV"),
    ],
    ids=range(5),
)
def test_bad_binary_files_are_refused(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_series(saved(content))


def test_pandas_objects():
    pd = pytest.importorskip("pandas")
    days = pd.date_range("2024-01-01", periods=3, tz="Europe/Rome")[::-1]
    flow = pd.array([3, None, 1], "Int64")
    for source in (
        pd.Series(flow, days, name="flow"),
        pd.Series(flow, days.tz_localize(None).to_period("D"), name="flow"),
        pd.DataFrame({"when": days, "site": list("aab"), "flow": flow}),
        pd.DataFrame({"when": days.strftime("%d %b %Y"), "flow": ["3", "NA", "1"]}),
    ):
        series = read_series(source)
        assert_array_equal(series.values, [1, nan, 3])
        assert (series.name, len(series.labels)) == ("flow", 3)
    assert read_series(pd.DataFrame([[1, 2], [3, 4]]), 1).values.tolist() == [2, 4]
    assert_array_equal(as_numbers(pd.DataFrame({"a": flow, "b": 0.5}), "X")[1], [nan, 0.5])

    frame = pd.DataFrame({"id": [7, 8, 9], "a": [0.5, 1, 2], "class": pd.Categorical(["é", "b", None])})
    table = read_labelled(frame)
    assert (table.X.tolist(), table.y.tolist()) == ([[0.5], [1], [2]], ["é", "b", ""])
