"""A source of any kind as columns, which load on request and go by name or by position from 1."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .cells import TRUTH, Kind, parse_number

MAX_TEXT_BYTES = 128
MAX_LISTED = 12


@dataclass(eq=False)
class Column:
    position: int  # 0 is a DataFrame's index
    name: str  # empty if it has none that can be trusted
    kind: Kind
    example: str = ""
    values: Any = None  # once loaded: numbers, datetime64 or UTF-8 strings
    problem: str = ""  # why the values cannot be used

    @property
    def title(self) -> str:
        return self.name or f"column {self.position}"

    def __str__(self) -> str:
        if self.position == 0:
            return "the index"
        return f"column {self.position}" + (f" ({quoted(self.name)})" if self.name else "")


def quoted(text: str | bytes) -> str:
    """A user's text for a message: short, and with no control characters."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listing(columns: Sequence[Column]) -> str:
    """Columns for a user to choose from."""
    items = [
        f"{c.position} {quoted(c.name)}"
        if c.name or not c.example
        else f"{c.position} (such as {quoted(c.example)})"
        for c in columns[:MAX_LISTED]
    ]
    return ", ".join(items) + (
        f" and {len(columns) - MAX_LISTED:,} more" if len(columns) > MAX_LISTED else ""
    )


class Table:
    """Columns that are in memory already. A text file's subclass loads them."""

    def __init__(self, source: str, columns: list[Column]) -> None:
        self.source, self.columns = source, columns
        self.index: Column | None = None  # a DataFrame's, unless it only counts the rows
        self.notes: list[str] = []
        self.hint = ""  # what else a message that asks for a column should say
        self.label: Column | None = None  # where the format itself says which it is
        self.matrix: np.ndarray | None = None  # holds `matrix_columns` side by side
        self.matrix_columns: list[Column] = []
        self.integer_names = False  # whether column=0 is a name, as it is for a DataFrame

    def load(self, columns: Iterable[Column]) -> None:
        """Fill in the values of these columns. A table loads once."""

    def place(self, row: int) -> str:
        return f"row {row + 1:,}"

    def error(self, row: int, message: str) -> ValueError:
        return ValueError(f"{self.source}, {self.place(row)}: {message}")

    def ask(self, problem: str, option: str, columns: Sequence[Column] | None = None) -> ValueError:
        return ValueError(
            f"{self.source} {problem}; set {option}= to a name, or to a position counted from 1: "
            f"{listing(columns or self.columns)}. {self.hint}".strip()
        )

    @cached_property
    def _by_name(self) -> dict[tuple[int, str], list[Column]]:
        """The columns under each of their spellings: 0 is exact, 1 in any case, and 2 without the unit."""
        index = defaultdict(list)
        for column in self.columns:
            if name := column.name:
                for key in enumerate([name, _folded(name), _folded(re.split(r"[(\[]", name)[0])]):
                    if key[1]:
                        index[key].append(column)
        return index

    def find(self, key: Any, option: str) -> Column:
        """The column that `key` names in any letter case, or whose position it is."""
        if isinstance(key, bool) or not isinstance(key, str | Integral):
            raise TypeError(f"{option} is {key!r:.40}; give a column's name, or its position counted from 1")
        text = str(key).strip()
        spellings = enumerate([text, _folded(text), _folded(text)])
        named: list[Column] = next(filter(None, map(self._by_name.get, spellings)), [])
        number = re.fullmatch(r"(?:column ?)?(\d{1,9})", text.lower())
        placed = (
            [self.columns[int(number[1]) - 1]] if number and 0 < int(number[1]) <= len(self.columns) else []
        )
        if len(named) > 1:
            raise self.ask(f"has {len(named)} columns called {quoted(text)}", option, named)
        if named and placed and named != placed and text.isdecimal() and not self.integer_names:
            raise ValueError(
                f"in {self.source}, {option}={text} could be a position counted from 1, or the name of "
                f"column {named[0].position}; write 'column {text}' or 'column {named[0].position}'"
            )
        if not named and not placed:
            raise self.ask(f"has no column {text if number else quoted(text)}", option)
        return (named or placed)[0]

    def find_all(self, keys: Any, option: str) -> list[Column]:
        if keys is None:
            return []
        several = isinstance(keys, Iterable) and not isinstance(keys, str)
        return list(dict.fromkeys(self.find(key, option) for key in (keys if several else [keys])))

    def values(self, column: Column) -> np.ndarray:
        if column.problem:
            raise ValueError(column.problem)
        return np.asarray(column.values)

    def numbers(self, column: Column, way_out: str) -> np.ndarray:
        """A column's numbers. Text passes if it all spells numbers, or all true and false."""
        values = self.values(column)
        if values.dtype.kind == "M":
            raise ValueError(f"in {self.source}, {column} holds dates, not numbers; {way_out}")
        if values.dtype.kind != "S":
            return values
        cells, known = values.tolist(), {}
        for cell in dict.fromkeys(cells):
            text = cell.decode(errors="replace")
            known[cell] = TRUTH.get(text.lower(), None if "," in text else parse_number(text, "."))
            if known[cell] is None:
                raise self.error(cells.index(cell), f"{column} has {quoted(text)}, not a number; {way_out}")
        return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))

    def side_by_side(self, columns: list[Column], way_out: str) -> np.ndarray:
        """These columns as one matrix, with no copy if they lie that way already."""
        arrays = [self.numbers(column, way_out) for column in columns]
        if self.matrix is not None and columns[0] in self.matrix_columns:
            first = self.matrix_columns.index(columns[0])
            if self.matrix_columns[first : first + len(columns)] == columns:
                return self.matrix[:, first : first + len(columns)]
        return np.stack(arrays, axis=1)

    def set_matrix(self, matrix: np.ndarray, columns: list[Column]) -> None:
        self.matrix, self.matrix_columns = matrix, columns
        for column, values in zip(columns, matrix.T):
            column.values = values


def _folded(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
