"""How a delimited file is laid out: the kinds of its columns, its header and where its data start."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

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

SURE_NAMES = ("date", "time", "label", "class", "target")
COMMENT = (b"# ", b"#\n")
UNIT = re.compile(r"[(\[].*[)\]]\Z|.{0,10}[/%°²³].{0,10}\Z|.{0,4}\Z|[ymdhs:/. -]+\Z|units?\Z", re.IGNORECASE)
DAMAGED_NUMBER = re.compile(r"[\W_]*\d[\W\d_]*\Z")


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


def with_header(block: bytes, sampled: Layout) -> Layout:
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
