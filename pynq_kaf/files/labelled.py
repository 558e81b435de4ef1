"""Features and their labels, from a file or a DataFrame."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import as_numbers
from .cells import MISSING_LABELS, Kind, is_label_name
from .sources import open_table
from .table import Column, Origin, Table, quoted

MAX_GUESSED_CLASSES, MAX_GRADES = 30, 12
MIN_ID_ROWS, SMALL_ID, MIN_SMALL_ID_ROWS = 5, 1000, 20  # a few small numbers often differ by chance


@dataclass
class Labelled:
    X: np.ndarray  # a row for each of the file's, with NaN for a gap; objects, if any column is text
    y: Any  # numbers with NaN for a gap, text with "", or None for a new file that has no labels
    feature_names: tuple[str, ...]
    label_name: str
    notes: tuple[str, ...] = ()  # what the reader decided, for the result to show
    text_features: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin)


def read_labelled(
    source: Any,
    label: Any = None,
    ignore: Any = None,
    decimal: str | None = None,
    classes: bool = True,
    guess_label: bool = True,
) -> Labelled:
    """The table in a file or a DataFrame. Columns go by name, or by position counted from 1.

    `label` may be left out where only one column can be it, or without `guess_label`, where none is.
    `ignore` lists columns that are not features. Without `classes`, the label is a number to be predicted.
    """
    table = open_table(source, decimal)
    ignored = set(table.find_all(ignore, "ignore"))
    target = table.label if label is None else table.find(label, "label")
    columns = [c for c in table.columns if c not in ignored and c is not target]
    table.check_lengths(columns + ([target] if target else []), "ignore")
    likely = [c for c in columns if is_label_name(c.name) or not (table.is_id(c) or _holds_dates(c))]
    if target is None and (target := _find_label(table, likely, classes, guess_label)):
        table.notes.append(f"the label is {target}")
    columns = [c for c in columns if c is not target]
    columns = [
        c for c in columns if table.label or _is_feature(table, c, ignore is not None, len(columns) == 1)
    ]
    if not columns:
        raise ValueError(f"{table.source} has no column of features beside its label, {target}")
    return _labelled(
        table, columns, [c.title for c in columns], set(filter(_is_text, columns)), target, classes
    )


def read_features(
    source: Any,
    features: Sequence[str] | int,
    text_features: Collection[str] = (),
    label_name: str | None = None,
    label: Any = None,
    decimal: str | None = None,
    classes: bool = True,
) -> Labelled:
    """A new file with a model's `features`, which are names or else their number, and perhaps its labels."""
    table = open_table(source, decimal)
    names = [f"column {i + 1}" for i in range(features)] if isinstance(features, int) else list(features)
    target = table.label if label is None else table.find(label, "label")
    target = target or next(iter(table.named(label_name or "")), None)
    rest = [c for c in table.columns if c is not target]
    places = [int(m[1]) for name in names if (m := re.fullmatch(r"(?:column|feature) (\d+)", name))]
    if table.label:  # LIBSVM leaves out zeros, and so may never mention a feature
        found, zeros = {c.name: c for c in rest}, np.zeros(table.label.rows)
        base = 0 if "feature 0" in found else 1
        wanted = (
            names if names[0].startswith("feature ") else [f"feature {i + base}" for i in range(len(names))]
        )
        columns = [found.get(name) or Column(0, name, zeros) for name in wanted]
        if unknown := [c for c in rest if c.name not in set(wanted) and c.numbers.any()]:
            table.notes.append(
                f"features that the model lacks were left out: {len(unknown):,}, from {unknown[0].name}"
            )
    elif len(places) < len(names) and any(c.name for c in rest):
        columns = [_named(table, name) for name in names]
    else:
        columns, target = _by_position(table, names, places, label_name, target)
    table.check_lengths(columns + ([target] if target else []), "label")
    if (
        target
        and label is None
        and set(target.cells(1)) <= MISSING_LABELS
        and set(target.cells()) <= MISSING_LABELS
    ):
        target = None
    return _labelled(
        table,
        columns,
        names,
        {c for c, name in zip(columns, names) if name in text_features},
        target,
        classes,
    )


def _named(table: Table, name: str) -> Column:
    if len(found := table.named(name) or [c for c in table.columns if c.title == name]) != 1:
        present = ", ".join(quoted(column.title) for column in table.columns[:30])
        raise ValueError(
            f"the model needs one column {quoted(name)}; {table.source} has {len(found)} in {present}"
        )
    return found[0]


def _by_position(
    table: Table, names: list[str], places: list[int], label_name: str | None, target: Column | None
) -> tuple[list[Column], Column | None]:
    """Where the model or the file has no names: just the features, or the columns of the training file."""
    place = re.fullmatch(r"column (\d+)", label_name or "")
    labelled = [c for c in table.columns if is_label_name(c.name)] if len(table.columns) > len(names) else []
    target = target or next(iter(labelled), None)
    rest = [c for c in table.columns if c is not target]
    if len(rest) == len(names):
        return rest, target
    if place and len(places) == len(names) and max(int(place[1]), *places) == len(table.columns):
        return [table.columns[i - 1] for i in places], target or table.columns[int(place[1]) - 1]
    problem = f"has {len(rest):,} columns for the model's {len(names):,} features, and no names to go by"
    raise table.ask(f"{problem}. Keep only the features, or if one column is the label", "label")


def _labelled(
    table: Table,
    columns: list[Column],
    names: list[str],
    texts: set[Column],
    target: Column | None,
    classes: bool,
) -> Labelled:
    way_out = "leave it out with ignore="
    if numeric := [c for c in columns if c not in texts]:
        X = numbers = as_numbers(table.side_by_side(numeric, way_out), table.source)
    if texts:
        X = np.empty((columns[0].rows, len(columns)), object)
        X[:, [c not in texts for c in columns]] = numbers if numeric else 0
        for i, column in enumerate(columns):
            if column in texts:
                X[:, i] = np.array([cell or np.nan for cell in _categories(table, column).tolist()], object)
    y: Any = target and (_classes(table, target) if classes else _quantities(table, target))
    if y is not None and (y == "" if y.dtype.kind == "U" else y != y).all():
        raise ValueError(
            f"in {table.source}, the label, {target}, is empty; fill it in, or choose another with label="
        )
    text_features = tuple(name for name, column in zip(names, columns) if column in texts)
    return Labelled(
        X,
        y,
        tuple(names),
        target.title if target else "",
        tuple(dict.fromkeys(table.notes)),
        text_features,
        table.origin,
    )


def _find_label(table: Table, columns: list[Column], classes: bool, guess: bool) -> Column | None:
    """The one column with a name such as "class", or else the only one that looks like classes."""
    found = [c for c in columns if is_label_name(c.name)]
    if len(found) > 1 or not guess or any(c.name.lower() == "x" for c in columns):  # y may be a coordinate
        found = [c for c in found if c.name.lower() != "y" or not classes]
    if not found and not guess:
        return None
    if not found and classes and columns:
        texts = [c for c in columns if c.kind in (Kind.TEXT, Kind.MIXED, Kind.DATE) and _has_classes(c)]
        coded = [c for c in columns if c.is_whole and _has_classes(c)]
        ends = [columns[-1]] if columns[0] in texts else [columns[0], columns[-1]]
        # A word among the features, such as a sex, is no label if a column at either end may be one.
        coded = (
            [] if columns[-1] in texts else [c for c in coded if c in ends or (not texts and len(coded) > 1)]
        )
        found = texts + coded + [c for c in (columns[0], columns[-1]) if c.name and c.is_empty]
    if len(found) != 1:
        raise table.ask("does not show which column is the label", "label", found)
    return found[0]


def _has_classes(column: Column) -> bool:
    limit = min(MAX_GUESSED_CLASSES, max(column.rows // 2, 3))
    return len(set(column.cells(200))) <= limit and 1 < len(set(column.cells())) <= limit


def _holds_dates(column: Column) -> bool:
    """Names of months and ranges such as 10-19 are categories."""
    return column.kind is Kind.DATE and (
        not column.is_text or bool(re.search(r"\d{4}|:|\d\W\w+\W\d", column.data[:999].replace("\0", "  ")))
    )


def _is_text(column: Column) -> bool:
    """Words, or a few grades such as 1, 2 and 3+. Among other numbers, a word is a mistake."""
    if column.numbers is not None or column.problem:
        return False
    return (
        column.kind in (Kind.TEXT, Kind.DATE)
        or bool(re.search(r"(?:^|\0)[^\W\d]", column.data) and column.kind is Kind.MIXED)
        or len(set(column.cells())) <= min(MAX_GRADES, column.rows // 4)
    )


def _is_feature(table: Table, column: Column, asked: bool, alone: bool) -> bool:
    """Drops IDs and dates, and asks about likely IDs unless the user has said which columns to leave out."""
    content = (
        "IDs"
        if table.is_id(column)
        else "dates"
        if _holds_dates(column)
        else "nothing"
        if column.is_empty
        else ""
    )
    if not content and not alone and _looks_like_ids(column):
        if asked and column.is_real:
            table.notes.append(f"{column} looks like an ID, but is used as a feature")
        elif column.counts_rows() or not column.is_real:
            content = "row numbers" if column.is_real else "text that hardly repeats"
        else:
            raise ValueError(
                f"in {table.source}, {column} looks like an ID, as its whole numbers hardly repeat; "
                f"leave it out with ignore={column.position} (counted from 1), or keep it with ignore=[]"
            )
    if content and (column.name or content != "nothing"):
        table.notes.append(f"{column} holds {content}, so it is not a feature")
    return not content


def _looks_like_ids(column: Column) -> bool:
    if _is_text(column):
        return column.rows >= MIN_SMALL_ID_ROWS and len(set(column.cells())) >= 0.9 * column.rows
    if column.rows < MIN_ID_ROWS or not column.is_whole or not (values := column.numbers).min() >= 0:
        return False
    likely = len(values) >= MIN_SMALL_ID_ROWS and (column.position == 1 or (values[1:] > values[:-1]).all())
    share = 0.9 if column.position == 1 else 0.99  # a patient may come twice
    return bool(likely or values.min() >= SMALL_ID or column.counts_rows()) and all(
        len(np.unique(x)) >= share * len(x) for x in (values[:1000], values)
    )


def _quantities(table: Table, column: Column) -> np.ndarray:
    return as_numbers(table.numbers(column, "choose another with label="), table.source).astype(float)


def _classes(table: Table, column: Column) -> np.ndarray:
    if column.is_text and column.kind is not Kind.NUMBER:
        return _categories(table, column)
    if not column.is_text and column.data.dtype.kind in "bi" and abs(int(column.data.min())) != 9999:
        return np.array(column.data)
    numbers = _quantities(table, column)
    if not np.isfinite(numbers).all() or not column.is_whole:
        return numbers
    for row in np.flatnonzero(np.abs(numbers) >= 2**53)[:1].tolist():
        raise table.error(row, f"{column} has too many digits to tell classes apart; renumber them")
    return numbers.astype(np.int64)


def _categories(table: Table, column: Column) -> np.ndarray:
    """A column's text in the commonest spelling of each value, with "" for a gap."""
    cells = table.texts(column).tolist()
    usual: dict[str, tuple[str, int]] = {}
    names, merged = {}, []
    for cell, count in Counter(cells).most_common():
        text = " ".join(unicodedata.normalize("NFKC", cell.decode()).split())
        name, most = usual.setdefault(key := text.casefold().rstrip("."), (text, count))
        name = text if len(key) == 1 and 4 * count >= most else name  # a and A may be two classes
        merged += [f"{quoted(text)} as {quoted(name)}"] * (name != text)
        names[cell] = "" if text.lower() in MISSING_LABELS else name
    if merged:
        table.notes.append(
            f"in {column}, values that differ only in spelling are one: {', '.join(merged[:5])}"
        )
    return np.array(list(map(names.__getitem__, cells)))
