"""LIBSVM's sparse format, read into a dense table."""

import re
from collections.abc import Iterator

import numpy as np

from .._native import ffi, lib
from .cells import Kind
from .layout import MAX_COLUMNS
from .native import count_byte, pointer
from .table import Column, Table, quoted

MAX_CELLS = 250_000_000

# A label and its pairs. The last word of "1 10:30" is more likely a time, so one pair must look otherwise.
ROW = re.compile(
    rb"^[ \t]*[+-]?[\w.,]+(?:[eE][+-]\d+)?(?:[ \t]+(?:qid|\d+):[^\s:;]+)+[ \t]*(?:#.*)?$", re.MULTILINE
)
CLOCK = re.compile(rb"\s*\S+\s+\d\d?:[0-5]\d(?!\d)\S*\s*\Z")


def is_libsvm(head: bytes) -> bool:
    first_lines = b"\n".join(head.split(b"\n", 20)[:20])
    return b":" in first_lines and any(not CLOCK.match(row[0]) for row in ROW.finditer(first_lines))


def read_libsvm(source: str, blocks: Iterator[tuple[bytes, bool]]) -> Table:
    """Features by their index, and then the label. Indices count from 1, unless the file uses 0."""
    pieces, line, rows, lowest, highest = [], 1, 0, 1, 0
    for block, _ in blocks:
        line_count, colons = count_byte(block, b"\n"), count_byte(block, b":")
        labels, lengths = np.empty(line_count), np.empty(line_count, np.int32)
        values, indices = np.empty(colons), np.empty(colons, np.int32)
        out = ffi.new("kaf_text_sparse *")
        out.labels, out.lengths = pointer("double", labels), pointer("int32_t", lengths)
        out.values, out.indices = pointer("double", values), pointer("int32_t", indices)
        if lib.kaf_text_read_sparse(block, len(block), MAX_COLUMNS, out) != lib.KAF_TEXT_DONE:
            line += block.count(b"\n", 0, out.bytes_read)
            raise ValueError(f"{source}, line {line:,}: {_fault(block[out.bytes_read :].split(None, 1)[0])}")
        indices = indices[: out.entries]
        pieces.append((labels[: out.rows], lengths[: out.rows], indices, values[: out.entries]))
        line, rows = line + line_count, rows + out.rows
        lowest, highest = int(indices.min(initial=lowest)), int(indices.max(initial=highest))
        if rows * highest > MAX_CELLS:
            raise ValueError(
                f"{source} has at least {rows:,} rows of {highest:,} features, and at most {MAX_CELLS:,} "
                "values fit the dense table that the SVM needs; keep fewer rows or features"
            )

    width = highest + 1 - lowest
    matrix, row = np.zeros((rows, width)), 0
    for _, lengths, indices, values in pieces:
        starts = np.arange(row, row + len(lengths)) * width - lowest
        matrix.ravel()[np.repeat(starts, lengths) + indices] = values
        row += len(lengths)
    features = [Column(i + 1, f"feature {i + lowest}", Kind.NUMBER) for i in range(width)]
    label = Column(width + 1, "label", Kind.NUMBER, values=np.concatenate([piece[0] for piece in pieces]))
    table = Table(source, [*features, label])
    table.set_matrix(matrix, features)
    table.label = label
    return table


def _fault(word: bytes) -> str:
    index = re.match(rb"(\d{1,100}):", word)
    if index and int(index[1]) > MAX_COLUMNS:
        return (
            f"the feature index in {quoted(word)} is over the limit of {MAX_COLUMNS:,}; renumber the features"
        )
    return (
        f"cannot read {quoted(word)}; a row in LIBSVM's format is a numeric label and then index:value "
        "pairs with rising indices, such as '+1 1:0.5 3:-2'"
    )
