"""Finds a delimited file's separator, from a sample of its first block."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from .cells import (
    Kind,
    cell_kind,
    column_kind,
)
from .layout import COMMENT, MAX_COLUMNS, SAMPLE_ROWS, Layout, with_header
from .native import split_row

BLANKS, NO_SEPARATOR = " ", "\n"
SEPARATORS = ("\t", ";", "|", ",", BLANKS, NO_SEPARATOR)
COMMA_NUMBER = re.compile(
    rb" *([+-]?\d{1,18}(?:\.\d{3}){0,5})(?:,(\d+)(?:[eE][+-]?\d+|(?<=,\d{3})\.\d+)?)? *\n"
)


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
    return _settle_commas(block, offsets, with_header(block, layout), decimal)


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
        if best and separator == NO_SEPARATOR and layout.kinds != [Kind.NUMBER]:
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
    layout = with_header(block, layout)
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


def _settle_commas(block: bytes, offsets: list[int], layout: Layout, decimal: str | None) -> Layout:
    """Lines such as 12,5 are two whole numbers, or one with a comma in it."""
    matches = [COMMA_NUMBER.match(block, offset) for offset in offsets if offset >= layout.start]
    numbers = [match for match in matches if match]
    if 2 * len(numbers) <= len(matches) or not any(match[2] for match in numbers):
        return layout
    pairs, single = (_try_separator(block, offsets, separator)[0] for separator in (",", NO_SEPARATOR))
    if pairs is None or single is None:
        return layout
    pairs, single = with_header(block, pairs), with_header(block, single)
    wholes = [int(match[1].replace(b".", b"")) for match in numbers]
    counts_up = len(wholes) > 1 and all(a < b for a, b in pairwise(wholes))
    padded = any(match[1] == b"-0" or re.match(rb"0\d", match[2] or b"") for match in numbers)
    one_column = len(pairs.header) == 1 or not all(match[2] for match in numbers)
    if decimal == "," or (len(pairs.header) != 2 and (padded or (one_column and not counts_up))):
        return single
    pairs.hint = "If its commas are decimal marks, pass decimal=','."
    return pairs
