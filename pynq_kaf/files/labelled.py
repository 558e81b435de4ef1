"""Features and their labels, from a file or a DataFrame."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import as_numbers
from .cells import MISSING_LABELS, Kind, is_label_name
from .gaps import with_gaps
from .order import counts_rows, has_numbers, is_id, is_whole
from .sources import open_table
from .table import Column, Table, quoted

MAX_GUESSED_CLASSES = 30
MIN_ID_ROWS = 5
SMALL_ID, MIN_SMALL_ID_ROWS = 1000, 20  # a few small numbers often differ by chance


@dataclass
class Labelled:
    X: np.ndarray  # a row for each of the file's rows, with NaN for a gap
    y: np.ndarray  # numbers with NaN for a gap, or text with ""
    feature_names: tuple[str, ...]
    label_name: str
    notes: tuple[str, ...] = ()  # what the reader decided, for the result to show


def read_labelled(
    source: Any, label: Any = None, ignore: Any = None, decimal: str | None = None, classes: bool = True
) -> Labelled:
    """The table in a file or a DataFrame. Columns go by name, or by position counted from 1.

    `label` may be left out where only one column can be it. `ignore` lists columns that are not features.
    Without `classes`, the label is a number to be predicted.
    """
    with open_table(source, decimal) as table:
        ignored = set(table.find_all(ignore, "ignore"))
        target = table.label if label is None else table.find(label, "label")
        columns = [c for c in table.columns if c not in ignored and c is not target]
        if table.label is None:
            for column in list(columns):
                if is_id(column, table):
                    _leave_out(table, columns, column, "IDs")
                elif column.kind is Kind.DATE and not is_label_name(column.name):
                    _leave_out(table, columns, column, "dates")
        if classes and target and target.kind is Kind.EMPTY:
            target.kind = Kind.TEXT  # "None" and "-" are gaps among numbers, but good names for a class
        table.load([*columns, *([target] if target else [])])

    for column in [c for c in columns if c.kind is Kind.EMPTY and c.values.dtype.kind == "f"]:
        if np.isnan(column.values).all():
            _leave_out(table, columns, column, "no numbers")
    if target is None:
        target = _find_label(table, columns, classes)
        columns.remove(target)
        table.notes.append(f"the label is {target}")
    if table.label is None:
        _deal_with_ids(table, columns, asked=ignore is not None)
    if not columns:
        raise ValueError(f"{table.source} has no column of features beside its label, {target}")

    way_out = "code its values as numbers, or leave it out with ignore="
    features = with_gaps(table, columns, as_numbers(table.side_by_side(columns, way_out), table.source))
    y = _classes(table, target) if classes else _quantities(table, target)
    return Labelled(features, y, tuple(c.title for c in columns), target.title, tuple(table.notes))


def _leave_out(table: Table, columns: list[Column], column: Column, content: str) -> None:
    columns.remove(column)
    if column.name or column.kind is not Kind.EMPTY:
        table.notes.append(f"{column} holds {content}, so it is not a feature")


def _find_label(table: Table, columns: list[Column], classes: bool) -> Column:
    """The one column with a name such as "class", or else the only one that looks like classes."""
    found = [c for c in columns if is_label_name(c.name)]
    if len(found) > 1 or any(c.name.lower() == "x" for c in columns):  # y may be a coordinate
        found = [c for c in found if c.name.lower() != "y" or not classes]
    if not found and classes:
        found = [
            c for c in columns if c.values.dtype.kind == "S" and not c.problem and _has_classes(c.values)
        ]
        # A word among the features, such as a sex, is no label if the last column may be one.
        if not found or not {columns[0], columns[-1]} & set(found):
            coded = [c for c in columns if has_numbers(c) and is_whole(c.values) and _has_classes(c.values)]
            found += (
                [c for c in coded if c in (columns[0], columns[-1])] if found or len(coded) == 1 else coded
            )
        elif columns[-1] not in found and has_numbers(last := columns[-1]) and is_whole(last.values):
            found += [last] if _has_classes(last.values) else []
    if len(found) != 1:
        raise table.ask("does not show which column is the label", "label", found)
    return found[0]


def _has_classes(values: np.ndarray) -> bool:
    limit = min(MAX_GUESSED_CLASSES, max(len(values) // 2, 3))
    return (
        all(len(set(part.tolist())) <= limit for part in (values[:200], values))
        and (values != values[0]).any()
    )


def _deal_with_ids(table: Table, columns: list[Column], asked: bool) -> None:
    """Drops row numbers and asks about likely IDs, unless the user has said which columns to leave out."""
    for column in list(columns):
        if len(columns) == 1 or not _looks_like_ids(column):
            continue
        if asked:
            table.notes.append(f"{column} looks like an ID, but is used as a feature")
        elif counts_rows(column, first=False):
            _leave_out(table, columns, column, "row numbers")
        else:
            raise ValueError(
                f"in {table.source}, {column} looks like an ID, as its whole numbers hardly repeat; "
                f"leave it out with ignore={column.position} (positions count from 1), "
                "or keep it with ignore=[]"
            )


def _looks_like_ids(column: Column) -> bool:
    values = column.values
    if not has_numbers(column) or len(values) < MIN_ID_ROWS or not float(values[0]).is_integer():
        return False
    if not is_whole(values) or values.min() < 0:
        return False
    if values.min() < SMALL_ID and not counts_rows(column, first=False):
        rising = (values[1:] > values[:-1]).all()
        if len(values) < MIN_SMALL_ID_ROWS or not (column.position == 1 or rising):
            return False
    share = 0.9 if column.position == 1 else 0.99  # a patient may come twice
    return all(len(np.unique(part)) >= share * len(part) for part in (values[:1000], values))


def _quantities(table: Table, column: Column) -> np.ndarray:
    values = table.numbers(column, "choose another with label=")
    return with_gaps(table, [column], as_numbers(values, table.source)[:, None])[:, 0].astype(float)


def _classes(table: Table, column: Column) -> np.ndarray:
    values = table.values(column)
    if values.dtype.kind in "if":
        numbers = _quantities(table, column)
        if not np.isfinite(numbers).all():
            return numbers
        if values.dtype.kind == "f" and is_whole(values):
            for row in np.flatnonzero(np.abs(values) >= 2**53)[:1].tolist():
                raise table.error(row, f"{column} has too many digits to tell classes apart; renumber them")
            return values.astype(np.int64)
    if values.dtype.kind != "S":
        return values.copy()
    cells = values.tolist()
    counts = Counter(cells)
    usual: dict[str, tuple[str, int]] = {}  # the commonest spelling of each class, and its count
    names, merged = [], []
    for cell, count in counts.most_common():
        text = " ".join(unicodedata.normalize("NFKC", cell.decode(errors="replace")).split())
        key = text.casefold().rstrip(".")
        name, most = usual.setdefault(key, (text, count))
        if len(key) == 1 and 4 * count >= most:  # a and A may be two classes
            name = text
        if name != text:
            merged.append(f"{quoted(text)} as {quoted(name)}")
        names.append("" if text.lower() in MISSING_LABELS else name)
    if merged:
        table.notes.append(f"labels that differ only in spelling are one class: {', '.join(merged[:5])}")
    codes = {cell: code for code, (cell, _) in enumerate(counts.most_common())}
    return np.array(names)[np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))]
