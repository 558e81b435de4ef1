"""Generated tables read back exactly, and damaged ones give a ValueError or a sound result."""

import csv
import io
import warnings
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pynq_kaf.files import read_labelled, read_series
from pynq_kaf.files.cells import parse_number, unquoted

many = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
DATE_FORMATS = ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M", "%c"]


def test_numbers_round_as_python_does(saved):
    rng = np.random.default_rng(0)
    doubles = rng.integers(0, 0x7FE << 52, 10_000, np.int64).view(np.float64)
    doubles = np.concatenate([doubles, rng.normal(size=10_000)]).tolist()
    cells = [format(x, spec) for x in doubles for spec in ("", ".18e", ".12g")]
    ties = [(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2 for x in doubles]
    cells += [format(tie, spec) for tie in ties for spec in (".18e", ".17e", ".25e")]
    cells += ["9007199254740993", "9007199254740995", "1e23", "1e999", "4.9e-324", "-0.0", "0e500", "1" * 900]
    cells += ["0.000000000000000000001234567890123456789", "18446744073709551616", "1.7976931348623157e308"]
    values = read_series(saved("\n".join(cells))).values
    assert_array_equal(values.view(np.int64), np.array([float(cell) for cell in cells]).view(np.int64))


@many
@given(
    values=st.lists(st.floats(-1e12, 1e12).filter(lambda x: x > -9 or x < -1e6) | st.none(), max_size=60),
    remark=st.text(st.sampled_from('ab ,;"\t\né'), max_size=8),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    date_format=st.sampled_from(DATE_FORMATS),
    step=st.sampled_from([1, -1]),
    top=st.sampled_from([[], [["when", "x", "remark"]], [["A title"], [], ["when", "x", "remark"]]]),
)
def test_any_dialect_reads_back(
    saved, small_blocks, values, remark, separator, decimal, quoting, newline, date_format, step, top
):
    values = [0.5, *values, 2.25, 0.125]
    rows = [
        [
            (datetime(2023, 12, 30) + timedelta(hours=7 * i)).strftime(date_format),
            "" if value is None else repr(value).replace(".", decimal),
            "z" + remark * (i % 3 == 0),
        ]
        for i, value in enumerate(values)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline).writerows(
        top + rows[::step]
    )
    assert_array_equal(read_series(saved(text.getvalue())).values, np.array(values, float))


@pytest.mark.parametrize("decimal", ".,")
def test_a_column_reads_each_spelling_as_a_lone_cell_does(saved, decimal):
    rng = np.random.default_rng(0)
    parts = ["1", "12", "123", "456", "0", "000", ",", ",", ".", ".", " ", "'", "-", "$", "e2"]
    for _ in range(600):
        cell = "".join(rng.choice(parts, rng.integers(2, 7)))
        expected = parse_number(unquoted(cell), decimal)
        path = saved(f"t;x\n0;7\n1;7\n2;{cell}\n3;7\n4;7\n5;7\n")
        if expected is None:
            with pytest.raises(ValueError, match="line 4"):
                read_series(path, "x", decimal=decimal)
        else:
            assert_array_equal(read_series(path, "x", decimal=decimal).values[2], expected, cell)


def sound_files():
    array = io.BytesIO()
    np.save(array, np.arange(12.0).reshape(4, 3) ** 2)
    return [
        b'Report\nTime,x,kind\n2024-01-01 10:00,1.5,a\n2024-01-01 11:00,"2.5",b\n2024-01-02 1:00,-3e2,a\n',
        b"1;0,5;x\n2;1.234,5;y\n3;NA;x\n4;7;y\n",
        b"0.5\n1.5\n\n2.5\n",
        b"+1 1:0.5 3:2\n-1 2:1e-3\n",
        array.getvalue(),
        b"RIFF,\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0@\x1f\0\0\x80>\0\0\2\0\x10\0data\x08\0\0\0\1\0\2\0\5\0\3\0",
    ]


pieces = st.sampled_from([bytes([byte]) for byte in b'\n\r\0",;:\t -.#e09']) | st.binary(max_size=3)
edits = st.lists(st.tuples(st.integers(0, 250), st.integers(0, 6), pieces), max_size=6)


@pytest.mark.parametrize("content", sound_files(), ids=range(6))
@many
@given(edits=edits)
def test_damage_is_read_or_refused(saved, content, edits):
    for place, removed, added in edits:
        place %= len(content) + 1
        content = content[:place] + added + content[place + removed :]
    path = saved(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with suppress(ValueError):
            series = read_series(path)
            assert series.values.ndim == 1 and 0 < len(series.values) <= len(content)
            assert series.labels is None or len(series.labels) == len(series.values)
        with suppress(ValueError):
            table = read_labelled(path)
            assert table.X.shape == (len(table.y), len(table.feature_names))
