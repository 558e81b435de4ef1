"""How a delimited file is laid out, judged from its first block: separator, header and kinds of column."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from .cells import (
    EITHER_MARK,
    Kind,
    cell_kind,
    column_kind,
    is_id_name,
    is_label_name,
    proven_mark,
    time_rank,
)
from .native import split_row

MAX_COLUMNS = 100_000
MAX_TITLE_ROWS = 5_000
MAX_NAME = 200
SAMPLE_ROWS = 12
MARK_SAMPLE_COLUMNS = 8

BLANKS, NO_SEPARATOR = " ", "\n"
SEPARATORS = ("\t", ";", "|", ",", BLANKS, NO_SEPARATOR)
SURE_NAMES = ("date", "time", "label", "class", "target")
COMMENT = (b"# ", b"#\n")
UNIT = re.compile(r"[(\[].*[)\]]\Z|.{0,10}[/%°²³].{0,10}\Z|.{0,4}\Z|[ymdhs:/. -]+\Z|units?\Z", re.IGNORECASE)
DAMAGED_NUMBER = re.compile(r"[\W_]*\d[\W\d_]*\Z")
COMMA_NUMBER = re.compile(
    rb" *([+-]?\d{1,18}(?:\.\d{3}){0,5})(?:,(\d+)(?:[eE][+-]?\d+|(?<=,\d{3})\.\d+)?)? *\n"
)


@dataclass
class Layout:
    separator: str
    rows: list[list[str]]  # a sample of the data, all of one width
    kinds: list[Kind]
    header: list[str] = field(default_factory=list)  # as written: it may not fit the rows
    start: int = 0  # the offset of the first row of data
    has_title: bool = False
    hint: str = ""  # another way to read the file, for a message that asks for a column

    def decimal_mark(self) -> tuple[str, bool]:
        """The likely decimal mark, and whether the sample proves it."""
        columns = [cells for cells, kind in zip(zip(*self.rows), self.kinds) if kind is Kind.NUMBER]
        columns = [cells for cells in columns if not "".join(cells).isdigit()]
        commas = [cell for cells in columns for cell in cells if "," in cell]
        points = [cell for cells in columns[:MARK_SAMPLE_COLUMNS] for cell in cells if "," not in cell]
        if not commas:
            return ".", any(proven_mark(cell) for cell in points)
        votes = Counter(map(proven_mark, commas + points))
        if votes["."] or votes[","]:
            return max(",." if self.separator == ";" else ".,", key=votes.__getitem__), True
        return ("," if any(map(EITHER_MARK.match, commas)) else "."), False


def find_layout(block: bytes, source: str, decimal: str | None) -> Layout:
    for skipped in (0.4, 0):  # the top may be all title
        offsets = _sample_offsets(block, skipped)
        if layout := _best_separator(block, offsets, source, decimal):
            break
    else:
        seen = (
            f"it starts with {block.lstrip()[:60].decode(errors='replace')!r}"
            if block.strip()
            else "it is empty"
        )
        raise ValueError(f"{source} has no rows of numbers; {seen}")
    if len(layout.kinds) > MAX_COLUMNS:
        raise ValueError(
            f"{source} has over {MAX_COLUMNS:,} columns, the limit; put each sample on its own row"
        )
    return _settle_commas(block, offsets, _with_header(block, layout), decimal)


def _sample_offsets(block: bytes, skipped: float) -> list[int]:
    """Where some lines start. They are spread unevenly, so as not to fall in step with a pattern."""
    body = np.frombuffer(block, np.uint8, len(block.rstrip(b' \t\n,;|"')))
    starts = np.flatnonzero(body == ord("\n")) + 1
    lines = range(int((len(starts) + 1) * skipped), len(starts) + 1) if len(body) else range(0)
    if len(lines) > SAMPLE_ROWS:
        chosen = sorted({lines[int(i * 0.618034 % 1 * len(lines))] for i in range(SAMPLE_ROWS)})
    else:
        chosen = list(lines)
    offsets = [int(starts[line - 1]) if line else 0 for line in chosen]
    return [offset for offset in offsets if not block.startswith(COMMENT, offset)]


def _best_separator(block: bytes, offsets: list[int], source: str, decimal: str | None) -> Layout | None:
    """The separator that leaves the fewest characters outside numbers and dates."""
    sample = b"".join(block[offset : block.index(b"\n", offset) + 1] for offset in offsets)
    best, least = None, float("inf")
    for separator in SEPARATORS:
        if separator.encode() not in sample and not (separator == BLANKS and b"\t" in sample):
            continue
        layout, unexplained = _try_separator(block, offsets, separator)
        if layout is None or unexplained >= least:
            continue
        if best and separator == BLANKS:
            # Blanks occur inside cells too, so they must explain everything or fit the header.
            sure = unexplained == 0 or _header_fits(block, layout)
            if _header_fits(block, best) or not (sure or _comma_is_decimal(layout, best, source, decimal)):
                continue
        best, least = layout, unexplained
        if least == 0:
            break
    return best


def _comma_is_decimal(blanks: Layout, other: Layout, source: str, decimal: str | None) -> bool:
    """With no header to tell, "Pit 4,5" may end in 5 or in 4.5."""
    numbers = (cell for row in blanks.rows for cell, kind in zip(row, blanks.kinds) if kind is Kind.NUMBER)
    doubtful = next((cell for cell in numbers if "," in cell), None) if other.separator == "," else None
    if doubtful and decimal is None:
        raise ValueError(
            f"in {source}, {doubtful!r} may be one number or two; "
            "add a header, or name the file's decimal mark with decimal='.' or decimal=','"
        )
    return bool(doubtful) and decimal == ","


def _header_fits(block: bytes, layout: Layout) -> bool:
    layout = _with_header(block, layout)
    return len(layout.header) == len(layout.kinds)


def _try_separator(block: bytes, offsets: list[int], separator: str) -> tuple[Layout | None, int]:
    rows = [split_row(block, offset, separator, MAX_COLUMNS)[0] for offset in offsets]
    kinds = [list(map(cell_kind, row)) for row in rows]
    numeric = [
        Kind.NUMBER in row or Kind.MIXED in row or (Kind.DATE in row and Kind.EMPTY in row) for row in kinds
    ]
    widths = Counter(len(row) for row, has_number in zip(rows, numeric) if has_number)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    if width < (1 if separator == NO_SEPARATOR else 2):
        return None, 0
    kept = [i for i, row in enumerate(rows) if numeric[i] and len(row) == width]
    unexplained = sum(
        len(cell) - cell.count(" ")
        for row, row_kinds in zip(rows, kinds)
        for cell, kind in zip(row, row_kinds)
        if len(row) != width or kind is Kind.TEXT or kind is Kind.MIXED
    )
    columns = [column_kind(column) for column in zip(*(kinds[i] for i in kept))]
    return Layout(separator, [rows[i] for i in kept], columns), unexplained


def _with_header(block: bytes, sampled: Layout) -> Layout:
    """The data start after the last row of words that comes before the first sound row."""
    layout = replace(sampled, kinds=list(sampled.kinds))
    titles: list[list[str]] = []
    comment: list[str] = []
    doubtful = None  # the first row since the last title that is part numbers, or all gaps
    offset = 0
    for _ in range(MAX_TITLE_ROWS):
        if offset >= len(block):
            break
        is_comment = block.startswith(COMMENT, offset)
        cells, following = split_row(block, offset + is_comment, layout.separator, MAX_COLUMNS)
        if is_comment:
            comment, following = cells, block.index(b"\n", offset) + 1
        elif any(cells) or block.startswith(b'""\n', offset):
            role = _row_role(cells, layout)
            if role == "data":
                break
            if role == "title":
                titles.append(cells)
                doubtful = None
            elif doubtful is None:
                doubtful = offset
        offset = following
    layout.start = offset if doubtful is None else doubtful
    layout.header = _choose_header(titles, comment, len(layout.kinds))
    layout.has_title = len(titles) > 1
    if Kind.EMPTY in layout.kinds:
        _fill_empty_kinds(block, layout)
    if layout.kinds[-1] is Kind.EMPTY and not any(layout.header[len(layout.kinds) - 1 :]):
        layout.kinds.pop()  # each row ends with a separator
        del layout.header[len(layout.kinds) :]
    return layout


def _fill_empty_kinds(block: bytes, layout: Layout) -> None:
    """The first rows may show what the columns hold that are blank in the sample."""
    rows: list[list[str]] = []
    offset = layout.start
    while offset < len(block) and len(rows) < SAMPLE_ROWS:
        cells, offset = split_row(block, offset, layout.separator, MAX_COLUMNS)
        rows.append(cells)
    for index, column in enumerate(zip(*(row for row in rows if len(row) == len(layout.kinds)))):
        if layout.kinds[index] is Kind.EMPTY:
            layout.kinds[index] = column_kind(list(map(cell_kind, column)))


def _row_role(cells: list[str], layout: Layout) -> str:
    """Whether a row near the top is "data", a "title" (the header is one) or "doubtful"."""
    fits = misfits = 0
    for cell, expected in zip(cells, layout.kinds):
        kind = cell_kind(cell)
        if kind is not Kind.EMPTY and expected not in (Kind.TEXT, Kind.EMPTY):
            fit = kind is expected or (expected is Kind.MIXED and kind is not Kind.TEXT)
            fits, misfits = fits + fit, misfits + (not fit)
    if fits and _names_columns(cells, layout):
        return "title"
    if misfits and all(map(DAMAGED_NUMBER.match, cells)):
        return "doubtful"
    if fits:
        whole = len(cells) >= len(layout.kinds) - 1 and len(cells) > (len(layout.kinds) > 1)
        return "data" if whole and not misfits and all(map(_is_present, cells, layout.kinds)) else "doubtful"
    units = len(cells) > 1 and set(cells) <= {"", "-"}
    return "title" if misfits or units or len(cells) < len(layout.kinds) - 1 else "doubtful"


def _is_present(cell: str, kind: Kind) -> bool:
    return bool(cell) or kind is not Kind.DATE


def _names_columns(cells: list[str], layout: Layout) -> bool:
    """Whether a row with numbers in it is a header all the same: "id,2019,2020", or pandas' ",0,1"."""
    for cell, column in zip(cells, zip(*layout.rows)):
        if cell[:1].isalpha() and cell not in column and (cell.lower() in SURE_NAMES or is_id_name(cell)):
            return True
    numbered = [(cell, column) for cell, column in zip(cells, zip(*layout.rows)) if cell.isdecimal()]
    if [cell for cell, _ in numbered] != [str(i) for i in range(len(numbered))] or not numbered:
        return False
    if cells[0] == "":
        return len(numbered) == len(cells) - 1 and all(row[0] for row in layout.rows)
    fractions = not any(item.lstrip("-").isdecimal() for _, column in numbered for item in column)
    return len(numbered) > 1 and len(numbered) >= len(cells) - 1 and fractions


def _choose_header(titles: list[list[str]], comment: list[str], width: int) -> list[str]:
    if not titles:
        return comment if len(comment) == width else []
    header = titles[-1]
    if len(titles) > 1 and sum(map(bool, titles[-2])) >= max(width - 1, sum(map(bool, header))):
        names_time = any(time_rank(cell) is not None or is_label_name(cell) for cell in header)
        if width > 1 and all(map(UNIT.match, header)) and not names_time and len(titles[-2]) == len(header):
            header = titles[-2] if max(map(len, header)) > 1 or not all(map(str.isalpha, header)) else header
    while len(header) > width and not header[-1]:
        header.pop()
    return [cell.strip().lstrip("\ufeff")[:MAX_NAME] for cell in header]


def _settle_commas(block: bytes, offsets: list[int], layout: Layout, decimal: str | None) -> Layout:
    """Lines such as 12,5 are two whole numbers, or one with a comma in it."""
    matches = [COMMA_NUMBER.match(block, offset) for offset in offsets if offset >= layout.start]
    numbers = [match for match in matches if match]
    if 2 * len(numbers) <= len(matches) or not any(match[2] for match in numbers):
        return layout
    pairs, single = (_try_separator(block, offsets, separator)[0] for separator in (",", NO_SEPARATOR))
    if pairs is None or single is None:
        return layout
    pairs, single = _with_header(block, pairs), _with_header(block, single)
    wholes = [int(match[1].replace(b".", b"")) for match in numbers]
    counts_up = len(wholes) > 1 and all(a < b for a, b in pairwise(wholes))
    padded = any(match[1] == b"-0" or re.match(rb"0\d", match[2] or b"") for match in numbers)
    one_column = len(pairs.header) == 1 or not all(match[2] for match in numbers)
    if decimal == "," or (len(pairs.header) != 2 and (padded or (one_column and not counts_up))):
        return single
    pairs.hint = "If its commas are decimal marks, pass decimal=','."
    return pairs
