"""How a delimited file is laid out: its separator, its header, and where its data start and end."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise

from .cells import Kind, cell_kind, column_kind, is_id_name, is_label_name, time_name, unquoted
from .table import quoted

BLANKS, NO_SEPARATOR = " ", "\x1f"
MAX_TITLE_ROWS, MAX_FOOTER_LINES, MAX_NAME, SAMPLE_ROWS = 5_000, 50, 200, 12
SURE_NAMES = ("date", "time", "label", "class", "target")
COMMENT = re.compile(r"#(?: |\Z)")
UNIT = re.compile(r"(?i)[(\[].*[)\]]|.{0,10}[/%°²³\\].{0,10}|.{0,4}|[ymdhs:/. -]+|units?|volts|ampere|second")
HOUR_OR_VALUE = re.compile(r"[-./]\d+ \d\d?\Z")  # after a date
DAMAGED_NUMBER = re.compile(r"[\W_]*\d[\W\d_]*\Z")
COMMA_NUMBER = re.compile(r"([+-]?\d{1,18}(?:\.\d{3}){0,5})(?:,(\d+)(?:[eE][+-]?\d+|(?<=,\d{3})\.\d+)?)?")
TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|summe|gesamt|average|avg|mean|median|mittelwert):?\Z")
# "Max" may be somebody's name, so these count only below one of the above.
STATISTIC = re.compile(r"(?i)(?:min|max|minimum|maximum|count|sd|std|stdev|std\.? dev\.?):?\Z")


def split_rows(lines: list[str], separator: str, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row from `start` on, after its line. A quote that does not fit RFC 4180 ends with its line."""
    while start < len(lines):
        first, rest = start, map(lines.__getitem__, range(start, len(lines)))
        texts = (line.replace("\t", " ").strip() for line in rest) if separator == BLANKS else rest
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield start, cells
                start = first + reader.line_num
        except csv.Error:
            line, start = lines[start].strip(" "), start + 1
            lenient = csv.reader([line], delimiter=separator, skipinitialspace=True)
            yield start - 1, next(lenient) if len(line) < csv.field_size_limit() else line.split(separator)


def split_line(line: str, separator: str) -> list[str]:
    return list(map(unquoted, next(split_rows([line], separator))[1]))


@dataclass
class Layout:
    separator: str
    rows: list[list[str]]  # a sample of the data, all of one width
    kinds: list[Kind]
    unexplained: int  # the sample's characters that are in no number or date
    header: list[str] = field(default_factory=list)  # as written: it may not fit the rows
    start: int = 0  # the first line of data
    has_title: bool = False
    hint: str = ""  # another way to read the file, for a message that asks for a column

    @property
    def header_fits(self) -> bool:
        return len(self.header) == len(self.kinds)


def find_layout(lines: list[str], source: str, decimal: str | None) -> Layout:
    filled = range(next((i for i in range(len(lines), 0, -1) if lines[i - 1].strip(' \t,;|"')), 0))
    for part in (filled[len(filled) * 2 // 5 :], filled):  # the top may be all title
        # The sample is spread unevenly, so as not to fall in step with a pattern.
        spread = sorted({part[int(i * 0.618034 % 1 * len(part))] for i in range(SAMPLE_ROWS) if part})
        sample = [i for i in (spread if len(part) > SAMPLE_ROWS else part) if not COMMENT.match(lines[i])]
        if layout := _best_separator(lines, sample, source, decimal):
            return _settle_commas(lines, sample, layout, decimal)
    first = next(filter(str.strip, lines), "")
    seen = f"starts with {quoted(first)}" if first else "is empty"
    raise ValueError(f"{source} has no rows of numbers; it {seen}")


def _best_separator(lines: list[str], sample: list[int], source: str, decimal: str | None) -> Layout | None:
    """The separator that leaves the fewest characters outside numbers and dates."""
    best = None
    for separator in ("\t", ";", "|", ",", BLANKS, NO_SEPARATOR):
        layout = None if best and not best.unexplained else _try_separator(lines, sample, separator)
        if layout is None or (best and layout.unexplained >= best.unexplained):
            continue
        if best and separator == NO_SEPARATOR and layout.kinds != [Kind.NUMBER]:
            continue
        sure = layout.header_fits or not layout.unexplained
        if best and separator == BLANKS and (best.header_fits or not sure):
            # Blanks occur inside cells too. With no header to tell, "Pit 4,5" may end in 5 or in 4.5.
            cells = (c for row in layout.rows for c, kind in zip(row, layout.kinds) if kind is Kind.NUMBER)
            is_open = best.separator == "," and not best.header_fits
            doubtful = next((cell for cell in cells if is_open and "," in cell), None)
            if doubtful and decimal is None:
                way_out = "add a header, or name the file's decimal mark with decimal='.' or decimal=','"
                raise ValueError(f"in {source}, {doubtful!r} may be one number or two; {way_out}")
            if not doubtful or decimal == ".":
                continue
        best = layout
    return best


def _try_separator(lines: list[str], sample: list[int], separator: str) -> Layout | None:
    if separator not in (BLANKS, NO_SEPARATOR) and not any(separator in lines[i] for i in sample):
        return None
    rows = [list(map(unquoted, next(split_rows(lines, separator, i))[1])) for i in sample]
    numeric = [row for row in rows if _has_number(set(map(cell_kind, row)))]
    widths = Counter(map(len, numeric or (rows if len(rows) > 2 and separator in "\t;|," else [])))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    if width < (1 if separator == NO_SEPARATOR else 2):
        return None
    strays = [c for row in rows for c in row if len(row) != width or cell_kind(c) in (Kind.TEXT, Kind.MIXED)]
    strays += [cell for row in rows for cell in row if HOUR_OR_VALUE.search(cell)]
    rows, unexplained = [r for r in numeric or rows if len(r) == width], len("".join(strays).replace(" ", ""))
    layout = Layout(separator, rows, list(map(column_kind, zip(*rows))), unexplained)
    _find_header(lines, layout)
    return layout


def _has_number(kinds: set[Kind]) -> bool:
    return Kind.NUMBER in kinds or Kind.MIXED in kinds or kinds >= {Kind.DATE, Kind.EMPTY}


def _settle_commas(lines: list[str], sample: list[int], layout: Layout, decimal: str | None) -> Layout:
    """Lines such as 12,5 are two whole numbers, or one with a comma in it."""
    matches = [COMMA_NUMBER.fullmatch(lines[i].strip()) for i in sample if i >= layout.start]
    numbers = [match for match in matches if match]
    if 2 * len(numbers) <= len(matches) or not any(match[2] for match in numbers):
        return layout
    pairs, single = (_try_separator(lines, sample, separator) for separator in (",", NO_SEPARATOR))
    if pairs is None or single is None:
        return layout
    wholes = [int(match[1].replace(".", "")) for match in numbers]
    counts_up = len(wholes) > 1 and all(a < b for a, b in pairwise(wholes))
    padded = any(match[1] == "-0" or re.match(r"0\d", match[2] or "") for match in numbers)
    one_column = len(pairs.header) == 1 or not all(match[2] for match in numbers)
    pairs.hint = "If its commas are decimal marks, pass decimal=','."
    is_single = decimal == "," or (len(pairs.header) != 2 and (padded or (one_column and not counts_up)))
    return single if is_single else pairs


def _find_header(lines: list[str], layout: Layout) -> None:
    """The data start after the last row of words that comes before the first sound row."""
    above: list[list[str]] = []
    titles, comment, start, width = 0, [], None, len(layout.kinds)
    for line, cells in islice(split_rows(lines, layout.separator), MAX_TITLE_ROWS):
        cells = list(map(unquoted, cells))
        if COMMENT.match(lines[line]):
            comment = split_line(lines[line][2:], layout.separator)
        elif any(cells) or lines[line] == '""':
            role = _row_role(cells, layout)
            start = None if role == "title" else line if start is None else start
            if role == "data":
                break
            above.append(cells)
            titles = len(above) if role == "title" else titles
    layout.start, layout.has_title = len(lines) if start is None else start, titles > 1
    header = above[titles - 1] if titles else comment if len(comment) == width else []
    if titles > 1 and _is_units(header[:width], above[titles - 2][:width], width):
        header = above[titles - 2][: width if len(above[titles - 2]) == len(header) else None]
    while len(header) > width and not header[-1]:
        header.pop()
    layout.header = [cell.lstrip("\ufeff")[:MAX_NAME] for cell in header]


def _is_units(row: list[str], above: list[str], width: int) -> bool:
    """Whether the last row of words holds units, as "s,V,V" does, for the names above it."""
    if width < 2 or len(above) != len(row) or sum(map(bool, above)) < max(width - 1, sum(map(bool, row))):
        return False
    if len(set(filter(None, row))) < sum(map(bool, row)) and len(set(above)) == len(above):
        return True
    is_name = any((time_name(c) not in (None, "second")) or is_label_name(c) for c in row)
    letters = all(len(cell) == 1 and cell.isalpha() for cell in row) and row[0] != "s"
    return all(UNIT.fullmatch(c) or c == "Sequence" for c in row) and not is_name and not letters


def _row_role(cells: list[str], layout: Layout) -> str:
    """Whether a row near the top is "data", a "title" (the header is one) or "doubtful"."""
    typed = [(c, kind) for c, kind in zip(cells, layout.kinds) if kind not in (Kind.TEXT, Kind.EMPTY)]
    if {Kind.TEXT, Kind.EMPTY}.issuperset(layout.kinds):  # only a value comes again in its column
        recurs = any(c in column[cells == layout.rows[0] :] for c, column in zip(cells, zip(*layout.rows)))
        return "data" if recurs else "title"
    pairs = [(cell_kind(cell), kind) for cell, kind in typed]
    fits = [k is due or (due is Kind.MIXED and k is not Kind.TEXT) for k, due in pairs if k is not Kind.EMPTY]
    if any(fits) and _names_columns(cells, layout):
        return "title"
    if not all(fits) and all(map(DAMAGED_NUMBER.match, cells)):
        return "doubtful"
    if any(fits):
        whole = len(cells) >= len(layout.kinds) - 1 and len(cells) > (len(layout.kinds) > 1)
        return "data" if whole and all(fits) and (Kind.EMPTY, Kind.DATE) not in pairs else "doubtful"
    units = len(cells) > 1 and set(cells) <= {"", "-"}
    return "title" if fits or units or len(cells) < len(layout.kinds) - 1 else "doubtful"


def _names_columns(cells: list[str], layout: Layout) -> bool:
    """Whether a row with numbers in it is a header all the same: "id,2019,2020", or pandas' ",0,1"."""
    columns = list(zip(cells, zip(*layout.rows)))
    words = [cell for cell, column in columns if cell[:1].isalpha() and cell not in column]
    if any(word.lower() in SURE_NAMES or is_id_name(word) for word in words):
        return True
    numbered = [(cell, column) for cell, column in columns if cell.isdecimal()]
    if [cell for cell, _ in numbered] != [str(i) for i in range(len(numbered))] or not numbered:
        return False
    if cells[0] == "":
        return len(numbered) == len(cells) - 1 and all(row[0] for row in layout.rows)
    fractions = not any(item.lstrip("-").isdecimal() for _, column in numbered for item in column)
    return len(numbered) > 1 and len(numbered) >= len(cells) - 1 and fractions


def find_footer(lines: list[str], layout: Layout) -> tuple[int, str] | None:
    """The line and the first words of any remarks and rows of totals below the data."""
    footer, doubtful, width, filler = None, False, len(layout.kinds), f' \t"{layout.separator}'
    upwards = (i for i in range(len(lines) - 1, layout.start, -1) if lines[i].strip(filler))
    for line in islice((i for i in upwards if not COMMENT.match(lines[i])), MAX_FOOTER_LINES):
        if lines[line].count('"') % 2:
            break
        cells = split_line(lines[line], layout.separator)
        first = next(filter(None, cells), "")
        misplaced = any(cell and kind in (Kind.NUMBER, Kind.DATE) for cell, kind in zip(cells, layout.kinds))
        misshapen = len(cells) < width - (layout.kinds[-1] is Kind.EMPTY) or any(cells[width:])
        all_words = all(not cell or cell_kind(cell) is Kind.TEXT for cell in cells) and not doubtful
        is_total = TOTAL.match(first) and not any(first in text for text in lines[layout.start : line])
        if is_total or (all_words and (misplaced or misshapen)):
            footer, doubtful = (line, first), False
        elif not (doubtful := bool(STATISTIC.match(first))):
            break
    return footer
