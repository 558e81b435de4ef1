import csv
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pynq_kaf.files import read_series, write_columns
from pynq_kaf.files.atomic import replacing

pytestmark = pytest.mark.board


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.npy"])
def test_columns_read_back_exactly(tmp_path, name):
    values = np.array([0.1 + 0.2, np.nan, -1e-300])
    days = np.array([b"2024-01-01", b"2024-01-02", b"2024-01-03"])
    write_columns(tmp_path / name, {"day": days, "x": values, "y": np.float32([0.1, 2, 3])})
    series = read_series(tmp_path / name, "x")
    assert_array_equal(series.values, values)
    assert_array_equal(series.labels, days)
    assert np.float32(read_series(tmp_path / name, "y").values[0]) == np.float32(0.1)


def test_a_lone_gap_keeps_its_row(tmp_path):
    write_columns(tmp_path / "out.csv", {"x": [1.5, np.nan, 2]})
    assert (tmp_path / "out.csv").read_text() == 'x\n1.5\n""\n2.0\n'


@pytest.mark.parametrize(
    "text, shown",
    [(text, "'" + text) for text in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1")]
    + [(text, text) for text in ("-1", "+1.5", 'a,"b"\nc', "a;=1", "é")],
)
def test_text_stays_text_in_a_spreadsheet(tmp_path, text, shown):
    write_columns(tmp_path / "out.csv", {text: ["plain", text], "x": [-1, -2]})
    with open(tmp_path / "out.csv", encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [[shown, "x"], ["plain", "-1"], [shown, "-2"]]


def test_bad_requests_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="equally long"):
        write_columns(tmp_path / "out.csv", {"a": [1], "b": [1, 2]})
    with pytest.raises(ValueError, match=r"as \.xlsx"):
        write_columns(tmp_path / "out.xlsx", {"a": [1]})
    with pytest.raises(FileNotFoundError, match=r"nowhere/out\.csv"):
        write_columns(tmp_path / "nowhere/out.csv", {"a": [1]})
    assert os.listdir(tmp_path) == []


def test_an_interrupted_write_leaves_the_old_file(saved):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), os.listdir(path.parent)) == ("old", [path.name])


def test_a_replaced_file_keeps_its_links_and_mode(saved):
    path = saved("old")
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)
