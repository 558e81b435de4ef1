"""CSV, TSV and plain numbers as a table, and the decimal mark of any table of text."""

import re
from array import array
from collections import Counter
from itertools import islice

from .cells import PLAIN_NUMBER, Kind, parse_number, unquoted
from .layout import BLANKS, COMMENT, Layout, find_footer, find_layout, split_rows
from .table import MAX_COLUMNS, Column, Table, quoted

BLOCK_CELLS = 1 << 16
# These search a column's cells, each after a NUL. 1,234 fits either mark, and any other mark is a proof.
EITHER_MARK = re.compile(r"\0([^\d\0.,]*[1-9]\d{0,2}[.,]\d{3}[^\d\0]*)(?![^\0])")
PROOF = re.compile(rf"\0(?!{EITHER_MARK.pattern[2:]})(?P<cell>[^\0.,]*[.,][^\0]*)")
HUNDREDS = re.compile(r"\0[^\d\0]*\d{1,3}[^\d\0]*(?![^\0])")
TWO_NUMBERS = re.compile(r"\d +(?!\d{3}(?!\d))[\d.,]")  # where the blank cannot be setting off thousands


def read_delimited(source: str, lines: list[str], decimal: str | None) -> Table:
    layout = find_layout(lines, source, decimal)
    header, width = layout.header, len(layout.kinds)
    table = Table(source, [], hint=layout.hint)
    if width > MAX_COLUMNS:
        raise ValueError(f"{source} has over {MAX_COLUMNS:,} columns, the limit; give each sample a row")
    if layout.has_title:
        table.notes.append(f"the data start at line {layout.start + 1:,}")
    if footer := find_footer(lines, layout):
        end, first = footer
        table.notes.append(f"the data end above line {end + 1:,}, which starts with {quoted(first)}")
        del lines[end:]
    may_end_row = width > 1 and layout.kinds[-1] is Kind.EMPTY and not any(header[width - 1 :])
    table.lines, texts = _split_columns(source, lines, layout, width - may_end_row)
    if may_end_row and not texts[-1].strip("\0 \t"):  # each row ends with a separator
        header, texts = header[: width - 1], texts[:-1]
    if len(header) not in (0, 1, width := len(texts)):
        table.notes.append(f"the header has {len(header)} names for {width} columns, so it is not used")
        table.hint = f"Its header has {len(header)} names for {width} columns, so go by position."
    if width == 1 and (blank := table.lines[-1] + 1 - table.lines[0] - len(table.lines)):
        table.notes.append(f"lines with no value were skipped ({blank:,} in all); write NaN for a gap")
    table.columns = [Column(i + 1, header[i] if len(header) == width else "", t) for i, t in enumerate(texts)]
    settle_decimal_mark(table, decimal, layout.separator)
    return table


def _split_columns(source: str, lines: list[str], layout: Layout, least: int) -> tuple[array, list[str]]:
    """The line of each row, and each column's cells joined by NULs. A row needs at `least` so many cells."""
    width, places = len(layout.kinds), array("l")
    block: list[str] = []
    pieces: list[list[str]] = [[] for _ in range(width)]

    def flush() -> None:
        for i, piece in enumerate(pieces if block else []):
            piece.append("\0".join(block[i::width]))
        block.clear()

    for line, cells in split_rows(lines, layout.separator, layout.start):
        if len(cells) != width or cells[0] < "$":  # the first cell may be empty, padded or a comment
            is_gap = width == 1 and '"' in lines[line]
            if COMMENT.match(lines[line]) or not (is_gap or "".join(cells).strip()):
                continue
            if len(cells) < least or "".join(cells[width:]).strip():
                between = "spaces" if layout.separator == BLANKS else repr(layout.separator)
                count = f"{len(cells)} value{'s' * (len(cells) > 1)} separated by {between}"
                fault = f"{quoted(lines[line])} has {count}, but other rows have {least}"
                raise ValueError(f"{source}, line {line + 1:,}: {fault}; correct that line, or remove it")
            cells = [*cells, ""][:width]
        block += cells
        places.append(line)
        if len(block) > BLOCK_CELLS:
            flush()
    flush()
    if not places:
        raise ValueError(f"{source} has no rows of numbers")
    return places, ["\0".join(piece) for piece in pieces]


def settle_decimal_mark(table: Table, decimal: str | None, separator: str = ",") -> None:
    """Where no number shows which mark is decimal, 1,234 may be a thousand times 1.234."""
    marked = (c for c in table.columns if c.is_text and ("." in c.data or "," in c.data))
    columns = [column for column in marked if column.kind is Kind.NUMBER]
    commas = any("," in column.data for column in columns)
    if not decimal and (commas or separator != ","):
        cells = (unquoted(m["cell"]) for c in columns for m in islice(PROOF.finditer("\0" + c.data), 24))
        votes = Counter("".join(m for m in ".," if parse_number(cell, m) is not None) for cell in cells)
        if votes["."] or votes[","]:
            decimal = max(",." if separator == ";" else ".,", key=votes.__getitem__)
    mark = decimal or ("," if commas else ".")
    for column in table.columns:
        column.decimal = mark
    for column in [] if decimal or (mark, separator) == (".", ",") else columns:
        if not (doubtful := EITHER_MARK.search(text := "\0" + column.data)):
            continue
        if (mark == "," and separator != ";") or HUNDREDS.search(text):
            doubt = f"{column}: the mark in {doubtful[1].strip()} may be a decimal mark or set off thousands"
            way_out = "name the file's decimal mark with decimal='.' or decimal=','"
            column.problem = str(table.error(text.count("\0", 0, doubtful.start()), f"{doubt}; {way_out}"))
        elif (mark, separator) == (".", ";"):
            table.notes.append("points are taken as decimal marks; for thousands, pass decimal=','")


def as_column(text: str, decimal: str | None) -> str:
    """A lone line of numbers, perhaps in brackets, with one number a line. Other text is unchanged."""
    line = text.strip().strip("[]")
    if "\n" in line or ((";" in line or "\t" in line) and TWO_NUMBERS.search(line)):  # such as [1 2; 3 4]
        return text
    if ";" in line or "\t" in line:
        cells = re.split("[;\t]", line.replace(" ", ""))
    else:
        cells = line.split(",") if decimal != "," and (", " in line or " " not in line) else line.split()
    is_series = len(cells) > 2 and PLAIN_NUMBER.match(cells[0].strip())
    return "\n".join(cell.strip() or '""' for cell in cells) if is_series else text
