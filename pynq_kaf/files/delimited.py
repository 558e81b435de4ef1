"""CSV, TSV and plain numbers, read in one pass that keeps only the columns in use."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

import numpy as np

from .._native import ffi, lib
from .cells import EITHER_MARK, Kind, cell_kind, parse_number, proven_mark
from .layout import COMMENT, MAX_COLUMNS
from .native import count_byte, gather, pointer, split_row
from .separators import BLANKS, find_layout
from .table import MAX_TEXT_BYTES, Column, Table, quoted

MAX_FOOTER_LINES = 50
MAX_QUOTED_BYTES = 1 << 22
TOTAL = re.compile(
    r"(?:grand )?(?:totals?|sum|summe|gesamt|average|avg|mean|median|mittelwert):?\Z", re.IGNORECASE
)
# "Max" may be somebody's name, so these count only below one of the above.
STATISTIC = re.compile(r"(?:min|max|minimum|maximum|count|sd|std|stdev|std\.? dev\.?):?\Z", re.IGNORECASE)
MARK_NAMES = {".": "point", ",": "comma"}


class DelimitedTable(Table):
    def __init__(
        self, source: str, blocks: Iterator[tuple[bytes, bool]], head: bytes, decimal: str | None
    ) -> None:
        """`blocks` starts with `head`."""
        self._blocks = blocks
        self._layout = layout = find_layout(head, source, decimal)
        self._decimal, self._decimal_proven = (decimal, True) if decimal else layout.decimal_mark()
        self._first_rows: list[int] = []  # of each block
        self._lines: list[np.ndarray | range] = []  # the line of each of its rows
        self._loaded: list[Column] = []

        width = len(layout.kinds)
        names = layout.header if len(layout.header) == width else [""] * width
        examples = (
            split_row(head, layout.start, layout.separator, width)[0] if layout.start < len(head) else []
        )
        columns = zip(names, layout.kinds, examples + [""] * width)
        super().__init__(source, [Column(i + 1, *column) for i, column in enumerate(columns)])
        self.hint = layout.hint
        if layout.has_title:
            first_line = head.count(b"\n", 0, layout.start) + 1
            self.notes.append(f"the data start at line {first_line:,}")
        if len(layout.header) not in (0, 1, width):
            self.notes.append(
                f"the header has {len(layout.header)} names for {width} columns, so it is not used"
            )
            self.hint = f"Its header has {len(layout.header)} names for {width} columns, so go by position."

    def place(self, row: int) -> str:
        block = bisect_right(self._first_rows, row) - 1
        return f"line {self._lines[block][row - self._first_rows[block]]:,}"

    def load(self, columns: Iterable[Column]) -> None:
        wanted = set(columns)
        self._loaded = [c for c in self.columns if c in wanted and c.kind in (Kind.NUMBER, Kind.EMPTY)]
        texts = [c for c in self.columns if c in wanted and c.kind not in (Kind.NUMBER, Kind.EMPTY)]
        slots = np.zeros(len(self.columns), np.int32)
        slots[[c.position - 1 for c in self._loaded]] = np.arange(1, len(self._loaded) + 1)
        slots[[c.position - 1 for c in texts]] = -np.arange(1, len(texts) + 1)
        self._styles = np.zeros(len(self._loaded), np.uint8)
        self._numbers = np.empty((0, len(self._loaded)))
        self._pieces: dict[Column, list[np.ndarray]] = {column: [] for column in texts}

        rows, line, unfinished, start = 0, 1, b"", self._layout.start
        for block, final in self._blocks:
            line += block.count(b"\n", 0, start)
            block, start = unfinished + block[start:], 0
            if final:
                block = self._without_footer(block, line)
            count, size, lines = self._read_block(block, final, slots, rows, line)
            rows, line, unfinished = rows + count, line + lines, block[size:]
            if len(unfinished) > MAX_QUOTED_BYTES:
                raise ValueError(f"{self.source}, line {line:,}: a quote opens and never closes; remove it")
        if not rows:
            raise ValueError(f"{self.source} has no rows of numbers")
        if len(self.columns) == 1 and (blank := self._lines[-1][-1] + 1 - self._lines[0][0] - rows):
            self.notes.append(f"lines with no value were skipped ({blank:,} in all); write NaN for a gap")
        self._numbers.resize((rows, len(self._loaded)), refcheck=False)
        self.set_matrix(self._numbers, self._loaded)
        for column, pieces in self._pieces.items():
            column.values = np.concatenate(pieces)
            pieces.clear()
        self._check_marks()

    def _read_block(
        self, block: bytes, final: bool, slots: np.ndarray, row: int, line: int
    ) -> tuple[int, int, int]:
        """Adds the rows of a block that starts at `row` and `line`. Returns rows, bytes and lines read."""
        room = min(count_byte(block, b"\n"), len(block) // len(slots)) + 1
        # Growing in place lets the allocator move pages, where joining pieces would hold all twice.
        self._numbers.resize((row + room, len(self._loaded)), refcheck=False)
        numbers = self._numbers[row:]
        spans, lines = np.empty((room, len(self._pieces), 2), np.int32), np.empty(room, np.int32)
        odd_places, odd_cells = np.empty(numbers.size, np.int32), np.empty((numbers.size, 2), np.int32)
        table = ffi.new("kaf_text_table *")
        table.separator, table.decimal = self._layout.separator.encode(), self._decimal.encode()
        table.width, table.number_count, table.text_count = len(slots), len(self._loaded), len(self._pieces)
        table.decimal_proven = self._decimal_proven
        table.slots, table.styles = pointer("int32_t", slots), pointer("uint8_t", self._styles)
        table.numbers, table.texts = pointer("double", numbers), pointer("kaf_text_span", spans)
        table.lines, table.odd_places = pointer("int32_t", lines), pointer("int32_t", odd_places)
        table.odd_cells = pointer("kaf_text_span", odd_cells)
        if lib.kaf_text_read_table(block, len(block), final, table) == lib.KAF_TEXT_BAD_ROW:
            raise self._uneven_row(block, table.bytes_read, line + table.lines_read)

        rows = table.rows
        odd = [block[a:b] for a, b in odd_cells[: table.odd_count].tolist()]
        if self._switch_to_commas(odd):
            return self._read_block(block, final, slots, row, line)
        if rows:
            unbroken = lines[rows - 1] - lines[0] == rows - 1
            self._first_rows.append(row)
            self._lines.append(
                range(line + lines[0], line + lines[0] + rows) if unbroken else lines[:rows] + line
            )
            if odd:
                numbers.ravel()[odd_places[: len(odd)]] = self._read_odd(odd, odd_places[: len(odd)], row)
            self._keep_texts(block, spans[:rows], row)
        return rows, table.bytes_read, table.lines_read

    def _keep_texts(self, block: bytes, spans: np.ndarray, row: int) -> None:
        for slot, (column, pieces) in enumerate(self._pieces.items()):
            lengths = spans[:, slot, 1] - spans[:, slot, 0]
            longest = int(lengths.max())
            if longest > MAX_TEXT_BYTES and not column.problem:
                message = f"{column} has a text of over {MAX_TEXT_BYTES} bytes; leave the column out"
                column.problem = str(self.error(row + int(lengths.argmax()), message))
            pieces.append(gather(block, spans, slot, 1 if column.problem else max(longest, 1)))

    def _switch_to_commas(self, odd: list[bytes]) -> bool:
        """A file that began with whole numbers may turn out to have decimal commas."""
        marked = lib.KAF_TEXT_DECIMAL | lib.KAF_TEXT_GROUPED
        if not odd or self._decimal_proven or self._decimal == "," or (self._styles & marked).any():
            return False
        commas = [cell.decode() for cell in set(odd) if b"," in cell]
        if any(proven_mark(c) == "." for c in commas) or all(parse_number(c, ",") is None for c in commas):
            return False
        self._decimal = ","
        return True

    def _read_odd(self, cells: list[bytes], places: np.ndarray, first_row: int) -> list[float]:
        """The cells that C left: gaps, and numbers in other spellings. Any other spoils its column."""
        known: dict[tuple[bytes, int], float] = {}
        keys = list(zip(cells, (places % len(self._loaded)).tolist()))
        for index, key in enumerate(keys):
            if key in known:
                continue
            text, slot, column = key[0].decode(), key[1], self._loaded[key[1]]
            number = np.nan if column.problem else parse_number(text, self._decimal)
            if number is None:
                row = first_row + int(places[index]) // len(self._loaded)
                column.problem = str(self.error(row, f"{column} has {quoted(text)}, {self._fault(text)}"))
            elif not self._decimal_proven and number == number:
                self._decimal_proven = proven_mark(text) is not None
                if EITHER_MARK.match(text):
                    self._styles[slot] |= lib.KAF_TEXT_GROUPED
                    if self._decimal not in text:
                        self._styles[slot] |= lib.KAF_TEXT_HUNDREDS
            known[key] = np.nan if number is None else number
        return list(map(known.__getitem__, keys))

    def _fault(self, text: str) -> str:
        other = "," if self._decimal == "." else "."
        if parse_number(text, other) is None:
            return "which is not a number; correct it, or leave it empty"
        return (
            f"but the file is read with a decimal {MARK_NAMES[self._decimal]}; "
            f"correct it, or pass decimal='{other}'"
        )

    def _check_marks(self) -> None:
        """Where no number shows which mark is decimal, 1,234 may be a thousand times 1.234."""
        if self._decimal_proven or (self._styles & lib.KAF_TEXT_DECIMAL).any():
            return
        separator = self._layout.separator
        usual = self._decimal == "." or separator == ";"
        doubted = False
        for column, style in zip(self._loaded, self._styles):
            beside_hundreds = style & lib.KAF_TEXT_HUNDREDS and separator != ","
            if style & lib.KAF_TEXT_GROUPED and (beside_hundreds or not usual) and not column.problem:
                row = int(np.argmax(column.values % 1 > 0))
                written = f"{column.values[row]:.3f}".replace(".", self._decimal)
                message = (
                    f"in {column}, the {MARK_NAMES[self._decimal]} of {written} may be a decimal mark or may "
                    "set off thousands; name the file's decimal mark with decimal='.' or decimal=','"
                )
                column.problem = str(self.error(row, message))
            elif style & lib.KAF_TEXT_GROUPED and (separator, self._decimal) == (";", "."):
                doubted = True
        if doubted:
            self.notes.append(
                "points are taken as decimal marks; if they set off thousands, pass decimal=','"
            )

    def _uneven_row(self, block: bytes, offset: int, line: int) -> ValueError:
        separator = self._layout.separator
        count = len(split_row(block, offset, separator, MAX_COLUMNS)[0])
        row = block[offset : block.index(b"\n", offset)]
        between = "spaces" if separator == BLANKS else repr(separator)
        return ValueError(
            f"{self.source}, line {line:,}: {quoted(row)} has {count} "
            f"value{'s' * (count > 1)} separated by {between}, but other rows have {len(self.columns)}; "
            "correct that line, or remove it"
        )

    def _without_footer(self, block: bytes, line: int) -> bytes:
        """Drops remarks and rows of totals from below the data."""
        kept = end = len(block)
        dropped, doubtful = None, False
        separator = self._layout.separator
        filler = b" \t\n" + separator.encode()
        for _ in range(MAX_FOOTER_LINES):
            start = block.rfind(b"\n", 0, len(block[:end].rstrip(filler))) + 1
            if start == 0 or block.count(b'"', start, end) % 2:
                break
            if not block.startswith(COMMENT, start):
                cells = split_row(block, start, separator, MAX_COLUMNS)[0]
                first = next(filter(None, cells), "")
                is_total = TOTAL.match(first) and block.find(first.encode(), 0, start) < 0
                if is_total or (first and not doubtful and self._is_remark(cells)):
                    dropped, doubtful = (start, first), False
                elif STATISTIC.match(first):
                    doubtful = True
                else:
                    break
            end = start
            kept = kept if doubtful else end
        if dropped:
            line += block.count(b"\n", 0, dropped[0])
            self.notes.append(f"the data end above line {line:,}, which starts with {quoted(dropped[1])}")
        return block[:kept]

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a row is all words, and not a row of data whose numbers are missing."""
        if any(cell and cell_kind(cell) is not Kind.TEXT for cell in cells):
            return False
        misplaced = (cell and c.kind in (Kind.NUMBER, Kind.DATE) for cell, c in zip(cells, self.columns))
        return len(cells) < len(self.columns) or any(cells[len(self.columns) :]) or any(misplaced)
