"""Text files in blocks of whole lines, and the C helpers that several readers share."""

import io
from collections.abc import Generator
from typing import IO, Any

import numpy as np

from .._native import ffi, lib

BLOCK_CHARACTERS = 1 << 18
MAX_LINE = 1 << 26
MIN_FIRST_LINES = 20

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = lib.KAF_TEXT_DAY_FIRST, lib.KAF_TEXT_MONTH_FIRST, lib.KAF_TEXT_YEAR_FIRST


def pointer(kind: str, array: np.ndarray) -> Any:
    return ffi.from_buffer(f"{kind}[]", array)


def count_byte(block: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte[0]))  # bytes.count is far slower


def read_blocks(file: IO[bytes], source: str) -> Generator[tuple[bytes, bool], None, None]:
    """Blocks that end with a newline, each with whether it is the last. A short tail joins the one before."""
    with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        block = _next_block(text, source)
        while following := _next_block(text, source):
            few_lines = len(block) < MAX_LINE and block.count(b"\n", 0, 1 << 12) < MIN_FIRST_LINES
            if len(following) < BLOCK_CHARACTERS or (
                few_lines and count_byte(block, b"\n") < MIN_FIRST_LINES
            ):
                block += following
            else:
                yield block, False
                block = following
        yield block, True


def _next_block(text: IO[str], source: str) -> bytes:
    try:
        start, rest = text.read(BLOCK_CHARACTERS), text.readline(MAX_LINE)
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.start + 10]
        raise ValueError(
            f"{source} is not UTF-8 text, near {near!r}; save it as UTF-8 (in Excel, as 'CSV UTF-8')"
        ) from None
    if len(rest) >= MAX_LINE:
        raise ValueError(f"{source} has a line of over {MAX_LINE:,} characters; put each row on its own line")
    block = (start + rest).encode()
    return block if not block or block.endswith(b"\n") else block + b"\n"


def split_row(block: bytes, offset: int, separator: str, limit: int) -> tuple[list[str], int]:
    """The cells of the row at `offset`, and the next row's offset. One cell past `limit` is the last."""
    room = 64
    while True:
        spans, position = ffi.new("int32_t[]", 2 * room), ffi.new("int32_t *", offset)
        cells = ffi.cast("kaf_text_span *", spans)
        count = lib.kaf_text_split_row(block, len(block), position, separator.encode(), cells, room)
        count = min(count, limit + 1)
        if count <= room:
            edges = iter(ffi.unpack(spans, 2 * count))
            return [block[a:b].decode().replace('""', '"') for a, b in zip(edges, edges)], position[0]
        room = count


def gather(block: bytes, spans: np.ndarray, column: int, width: int) -> np.ndarray:
    """One column of rows x columns x 2 `spans`, as UTF-8 strings cut to `width` bytes."""
    strings = np.zeros(len(spans), f"S{width}")
    cells = pointer("kaf_text_span", spans) + column
    lib.kaf_text_gather(block, cells, spans.shape[1], len(spans), pointer("char", strings), width)
    return strings


def parse_times(strings: np.ndarray, order: int) -> tuple[np.ndarray, int]:
    """Seconds for each of some UTF-8 strings, or NaN, and the flags of kaf_text.h that they raised."""
    strings, seconds = np.ascontiguousarray(strings), np.empty(len(strings))
    flags = lib.kaf_text_times(
        pointer("char", strings), strings.itemsize, len(strings), order, pointer("double", seconds)
    )
    return seconds, flags


def is_time(cell: str) -> bool:
    text, seconds = cell.encode(), ffi.new("double *")
    for order in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST):
        flags = lib.kaf_text_times(text, len(text), 1, order, seconds)
        if seconds[0] == seconds[0] or not flags & lib.KAF_TEXT_USED_ORDER:
            break
    return bool(seconds[0] == seconds[0])
