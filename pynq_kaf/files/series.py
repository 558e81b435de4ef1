"""One series, with any input channels and its dates, from a file or a DataFrame."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import as_numbers
from .cells import Kind
from .gaps import with_gaps
from .order import (
    Clock,
    counts_rows,
    find_clocks,
    is_id,
    is_newest_first,
    is_whole,
    may_be_clock,
    note_unread_order,
)
from .sources import open_table
from .table import Column, Table

DATA_KINDS = (Kind.NUMBER, Kind.MIXED, Kind.EMPTY)


@dataclass
class Series:
    values: np.ndarray  # one-dimensional, oldest first, with NaN for a gap
    inputs: np.ndarray | None = None  # a column for each input channel
    name: str = "value"
    input_names: tuple[str, ...] = ()
    labels: np.ndarray | None = None  # each row's date or ID; text is UTF-8 bytes
    label_name: str | None = None
    notes: tuple[str, ...] = ()  # what the reader decided, for the result to show


def read_series(source: Any, column: Any = None, inputs: Any = None, decimal: str | None = None) -> Series:
    """The series in a file or a pandas object. Columns go by name, or by position counted from 1.

    With no `column`, it is the only one that is not a date, a time, a row number, an ID or one of `inputs`.
    """
    with open_table(source, decimal, row_is_series=True) as table:
        channels = table.find_all(inputs, "inputs")
        target = None if column is None else table.find(column, "column")
        if len(table.columns) == 1 and not channels:
            target = table.columns[0]
        others = [c for c in table.columns if c is not target and c not in channels]
        ids = [c for c in others if is_id(c, table)]
        timed = [c for c in others if may_be_clock(c, table)]
        candidates = [] if target else [c for c in others if c.kind in DATA_KINDS and c not in ids]
        table.load([*channels, *ids[:1], *timed, *candidates, *([target] if target else [])])

    index = [table.index] if table.index else []
    clocks = find_clocks(table, index + [c for c in timed if c not in ids or c.kind is Kind.DATE])
    candidates = [c for c in candidates if all(c is not clock.column for clock in clocks)]
    counters = [c for c in candidates or table.columns[:1] if counts_rows(c, c.position == 1)]
    target = target or _only_data(table, candidates, counters)
    rows = slice(None, None, -1 if is_newest_first(table, clocks) else 1)
    if not clocks:
        note_unread_order(table, [c for c in index + others if c is not target])

    values = _numbers(table, [target], "choose another with column=")[rows, 0]
    name = target.name or (target.title if len(table.columns) > 1 else "value")
    series = Series(np.ascontiguousarray(values), name=name)
    if channels:
        series.inputs = np.ascontiguousarray(_numbers(table, channels, "leave it out of inputs=")[rows])
        series.input_names = tuple(channel.title for channel in channels)
    if keys := _key_columns(clocks, [c for c in index + ids[:1] + counters if c is not target]):
        series.labels, series.label_name = _labels(keys)[rows], " ".join(key.title for key in keys)
    series.notes = tuple(table.notes)
    return series


def _only_data(table: Table, candidates: list[Column], counters: list[Column]) -> Column:
    # A column that was blank where the file was sampled may hold numbers, remarks or nothing.
    filled = [c for c in candidates if c.kind is not Kind.EMPTY or _has_values(c)]
    data = [c for c in filled if c not in counters] or filled
    if len(data) > 1:
        raise table.ask(f"has {len(data):,} columns that could be the series", "column", data)
    if data and data[0] in counters and len(filled) < len(candidates):
        data = []  # only the row numbers were filled in
    if not data:
        raise table.ask("has no column of numbers beside its dates and IDs", "column")
    return data[0]


def _has_values(column: Column) -> bool:
    return column.values.dtype.kind == "f" and not np.isnan(column.values).all()


def _numbers(table: Table, columns: list[Column], way_out: str) -> np.ndarray:
    if len(columns) == 1:
        values = table.numbers(columns[0], way_out)[:, None]
    else:
        values = table.side_by_side(columns, way_out)
    values = as_numbers(values, table.source)
    for column, numbers in zip(columns, values.T):
        if np.isnan(numbers[0]) and np.isnan(numbers).all():
            raise ValueError(f"in {table.source}, {column} is empty; {way_out}")
    return with_gaps(table, columns, values)


def _key_columns(clocks: list[Clock], others: list[Column]) -> list[Column]:
    """The columns that tell the rows apart: the date and any separate time of day, or else an ID."""
    ranks = {clock.rank: clock.column for clock in reversed(clocks)}
    dates = [ranks[rank] for rank in sorted(ranks) if ranks[rank].kind is Kind.DATE]
    if dates and clocks[0].column is dates[0]:
        return dates if all(c.values.dtype.kind == "S" for c in dates) else dates[:1]
    return [ranks[rank] for rank in sorted(ranks)] or [c for c in others if not c.problem][:1]


def _labels(keys: list[Column]) -> np.ndarray:
    parts = [_tidy(key.values) for key in keys]
    if len(parts) == 1:
        return parts[0]
    texts = [part if part.dtype.kind == "S" else np.array(part.astype("S").tolist()) for part in parts]
    joined = np.full((len(parts[0]), sum(text.itemsize + 1 for text in texts) - 1), ord(" "), np.uint8)
    start = 0
    for text in texts:
        cells = np.ascontiguousarray(text).view(np.uint8).reshape(len(text), -1)
        np.copyto(joined[:, start : start + text.itemsize], cells, where=(cells > 0) | (text is texts[-1]))
        start += text.itemsize + 1
    return joined.view(f"S{joined.shape[1]}")[:, 0]


def _tidy(values: np.ndarray) -> np.ndarray:
    whole = values.dtype.kind == "f" and is_whole(values) and np.abs(values).max() < 2**63
    return values.astype(np.int64) if whole else np.ascontiguousarray(values)
