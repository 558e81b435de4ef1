"""Which columns count time or rows, and whether the rows run oldest first."""

import re
from dataclasses import dataclass

import numpy as np

from .._native import lib
from .cells import COUNTER_NAMES, MISSING, Kind, is_id_name, time_rank, words
from .native import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, parse_times
from .table import Column, Table, quoted

CLOCK_CHANGE_SECONDS = 3600
DATE_LIKE = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|\d:\d\d|\d[/.-]\w+[/.-]\d")
DATE_RANK, CLOCK_RANK = 1, 8
# Years, spreadsheet day numbers, dates as 20240131, and Unix time in seconds or finer.
TIME_RANGES = ((1600, 2200), (25_000, 60_000), (16e6, 22e6), (3e8, 4e18))


@dataclass
class Clock:
    """A column that says when each row was measured, alone or with others."""

    column: Column
    times: np.ndarray  # in seconds for dates, and otherwise in the column's own unit
    rank: int
    absolute: bool  # it never starts again, as a time of day or a timer may


def steps_of(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.subtract(values[1:], values[:-1], dtype=np.float64)


def ups_and_downs(values: np.ndarray) -> tuple[int, int]:
    return np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])


def is_whole(values: np.ndarray) -> bool:
    """Whether all are whole numbers or gaps. The first few usually settle it."""
    return values.dtype.kind != "f" or not any((np.floor(part) < part).any() for part in (values[:8], values))


def has_numbers(column: Column) -> bool:
    return column.kind is Kind.NUMBER and not column.problem


def counts_rows(column: Column, first: bool) -> bool:
    """Whether a column is 1, 2, 3..., or rises steadily and is the `first` or has a name such as "index"."""
    values = column.values
    if not has_numbers(column) or len(values) < 3 or not values[0] < values[1] < values[2]:
        return False
    steps = steps_of(values)
    if " ".join(words(column.name)) in COUNTER_NAMES and is_whole(values):
        return bool((steps > 0).all())
    if first:
        return bool(steps.min() > 0 and steps.max() <= 1.5 * steps.min())
    return bool(values[0] in (0, 1) and (steps == 1).all())


def may_be_clock(column: Column, table: Table) -> bool:
    """Whether `find_clocks` needs a column's values."""
    return column.kind is Kind.DATE or column is table.columns[0] or time_rank(column.name) is not None


def find_clocks(table: Table, columns: list[Column]) -> list[Clock]:
    """The clocks among these loaded columns, coarsest first."""
    dated = [_date_clock(table, column) for column in columns if column.kind is Kind.DATE]
    clocks = dated + [clock for column in columns if (clock := _number_clock(table, column))]
    if not any(clock.rank <= DATE_RANK for clock in clocks):
        # Without a date beside it, a number called "time" may be a measurement.
        clocks = [c for c in clocks if c in dated or c.rank < CLOCK_RANK or _mostly_one_way(c.times)]
    return sorted(clocks, key=lambda clock: clock.rank)


def _mostly_one_way(values: np.ndarray) -> bool:
    fewer, more = sorted(ups_and_downs(values))
    return 10 * fewer <= more


def _number_clock(table: Table, column: Column) -> Clock | None:
    rank = time_rank(column.name)
    if rank is not None and column.kind is Kind.NUMBER:
        values = table.values(column)
        is_part = DATE_RANK < rank < CLOCK_RANK
        if is_part and not is_whole(values) and not _mostly_one_way(values):
            return None
        return Clock(column, values, rank, absolute=rank <= DATE_RANK)
    if column is table.columns[0] and not column.name and has_numbers(column) and len(column.values) > 2:
        values = column.values
        ends = sorted([values[0], values[-1]])
        in_range = any(low <= ends[0] < ends[1] <= high for low, high in TIME_RANGES)
        if in_range and max(ups_and_downs(values)) == len(values) - 1 and is_whole(values):
            return Clock(column, values, DATE_RANK, absolute=True)
    return None


def _date_clock(table: Table, column: Column) -> Clock:
    values = table.values(column)
    if values.dtype.kind == "M":
        return Clock(
            column, (values - values[np.argmin(np.isnat(values))]) / np.timedelta64(1, "s"), DATE_RANK, True
        )
    times, flags = parse_times(values, DAY_FIRST)
    if flags & lib.KAF_TEXT_USED_ORDER:
        # 01/02/03 has three readings. Only the order of the rows matters, so the tidiest one serves.
        readings = [(times, flags), parse_times(values, MONTH_FIRST), parse_times(values, YEAR_FIRST)]
        times, flags = min(readings, key=lambda reading: _untidiness(reading[0]))
    unread = np.flatnonzero(np.isnan(times))
    for row, cell in zip(unread.tolist(), values[unread].tolist()):
        if cell.decode(errors="replace").lower() not in MISSING or (
            row == len(values) - 1 and len(unread) == 1
        ):
            raise table.error(
                row, f"{column} has {quoted(cell)}, not a date or a time; correct or remove the row"
            )
    partial = flags & (lib.KAF_TEXT_NO_DATE | lib.KAF_TEXT_NO_YEAR)
    if flags & lib.KAF_TEXT_NO_CENTURY:
        # Two-digit years may cross from one century to another anywhere.
        century = 36525 * 86400.0
        times[1:] -= century * np.cumsum(np.nan_to_num(np.round(steps_of(times) / century)))
    rank = CLOCK_RANK if flags & lib.KAF_TEXT_NO_DATE else DATE_RANK + 2 * bool(partial)
    return Clock(column, times, rank, absolute=not partial)


def _untidiness(times: np.ndarray) -> tuple[int, int, float]:
    ups, downs = ups_and_downs(times)
    known = times[times == times]
    return len(times) - len(known), min(ups, downs), float(np.ptp(known)) if len(known) else 0


def is_newest_first(table: Table, clocks: list[Clock]) -> bool:
    """Whether the rows must be reversed. Dates that run neither way are an error."""
    clocks = list({clock.rank: clock for clock in reversed(clocks)}.values())[::-1]
    if not clocks:
        return False
    main = clocks[0]
    rows = np.flatnonzero(main.times == main.times) if np.isnan(main.times).any() else slice(None)
    main_steps = steps = steps_of(main.times[rows])
    for finer in clocks[1:]:
        steps = np.where(steps == 0, steps_of(finer.times[rows]), steps)
    newest_first = np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0)
    if newest_first:
        table.notes.append(f"{main.column} runs newest first, so the rows were reversed")

    slack = CLOCK_CHANGE_SECONDS if main.column.kind is Kind.DATE else 0
    backward = np.flatnonzero(steps > 0 if newest_first else steps < 0)
    if len(backward):
        numbers = np.arange(len(main.times))[rows]
        far = backward[np.abs(main_steps[backward]) > slack]
        if len(far) and main.absolute:
            raise table.error(
                int(numbers[far[0] + 1]),
                f"{main.column} is out of order; sort the rows by time, and keep one series to a file",
            )
        place = table.place(int(numbers[backward[0] + 1]))
        table.notes.append(
            f"the time steps back at {place} ({len(backward):,} in all); the rows were not sorted"
        )
    if 2 * np.count_nonzero(steps == 0) >= len(steps) > 0:
        table.notes.append(f"{main.column} repeats from row to row; all rows are taken as one series")
    return bool(newest_first)


def note_unread_order(table: Table, others: list[Column]) -> None:
    """With no clock to go by, says what hints that the rows may not be oldest first."""
    for column in others:
        if column.kind in (Kind.TEXT, Kind.MIXED):
            if time_rank(column.name) is not None or DATE_LIKE.search(column.example):
                table.notes.append(f"{column} cannot be read as dates, so the rows are taken as oldest first")
        elif column.position == 1 and has_numbers(column):
            downs = ups_and_downs(column.values)[1]
            if downs == len(column.values) - 1 > 1:
                table.notes.append(
                    f"{column} counts down, but the rows are taken as oldest first; "
                    "if it is the time, name it 'time' in the header"
                )


def is_id(column: Column, table: Table) -> bool:
    """Whether a column's name marks it as an ID. pandas leaves the name of its index empty."""
    unnamed_first = column.position == 1 and not column.name and any(c.name for c in table.columns[1:2])
    return unnamed_first or is_id_name(column.name)
