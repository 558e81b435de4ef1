"""What one cell of text holds, and what a column's name says about it."""

import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache

from .native import is_time


class Kind(Enum):
    EMPTY = "empty"
    NUMBER = "number"
    DATE = "date"
    MIXED = "mixed"  # not numbers, but near enough that the user may think so: "12 kg"
    TEXT = "text"


MISSING_LABELS = frozenset(["", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#na", "\\n"])
MISSING = MISSING_LABELS.union(
    ["-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "*", "none", "nil", "nd", "n/d", "missing"],
    ["-nan", "+nan", "nat", "1.#qnan", "-1.#ind"],
    ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"],
)
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+|[dD][+-]\d+)?\Z")
NEAR_NUMBER = re.compile(r"[^\w]{0,3}\d[\d., ]*(?:[^\d]{1,8}[23]?)?\Z")
EITHER_MARK = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*\Z")
# Typographic minus signs, spaces and apostrophes, full-width marks, and currency signs.
TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019\uff0d\uff0e", "--   '-.", "$€£¥₹\ufeff")
SPELLINGS = {
    mark: re.compile(
        rf"([1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|\d*)"
        rf"(?:[{mark}](\d*))?([eE][+-]?\d+)?\Z"
    )
    for mark, group in ((".", "[, ']"), (",", "[. ']"))
}

# The rank of each part of a date, coarsest first. A whole date or a running time has rank 1.
TIME_RANKS = {
    **dict.fromkeys(["year", "yr", "yyyy", "jahr"], 0),
    **dict.fromkeys(["date", "datetime", "timestamp", "datum", "fecha", "ds", "unix", "epoch"], 1),
    "quarter": 2,
    "month": 3,
    "monat": 3,
    "week": 4,
    "day": 5,
    "doy": 5,
    "hour": 6,
    "minute": 7,
    **dict.fromkeys(["time", "t", "zeit", "temps", "elapsed", "second", "seconds", "millis", "micros"], 8),
    **dict.fromkeys(["ts", "when", "period", "created", "recorded", "updated"], 8),
}
TIME_UNITS = {"s", "sec", "ms", "us", "ns", "min", "h", "hours", "days"}
TIME_QUALIFIERS = {"decimal", "stamp", "utc", "gmt", "local", "in", "at", *TIME_UNITS}
ID_NAMES = {"id", "uuid", "#", "unnamed 0", "row", "rowid", "row number", "sample code number"}
COUNTER_NAMES = {"index", "idx", "i", "n", "k", "no", "nr", "sample", "step", "frame", "record"}  # if rising
LABEL_NAMES = {"label", "labels", "class", "target", "y", "diagnosis", "species", "outcome", "category"}


@lru_cache(1024)
def words(name: str) -> tuple[str, ...]:
    """The words of a column's name in lower case, without its unit: "PatientID [-]" has patient and id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.split(r"[(\[]", name, maxsplit=1)[0])
    return tuple(re.findall(r"[^\W_]+|#", spaced.lower()))


def time_rank(name: str) -> int | None:
    """The rank of a name that speaks of time alone, as "Decimal Date" does and "response time" does not."""
    ranks = [TIME_RANKS.get(word) for word in words(name) if word not in TIME_QUALIFIERS]
    return min(rank for rank in ranks if rank is not None) if ranks and None not in ranks else None


def is_id_name(name: str) -> bool:
    parts = words(name)
    return parts[-1:] == ("id",) or " ".join(parts) in ID_NAMES


def is_label_name(name: str) -> bool:
    parts = words(name)
    return 0 < len(parts) <= 2 and LABEL_NAMES.issuperset(parts)


def parse_number(cell: str, decimal: str) -> float | None:
    """A number as a person or a spreadsheet may write it, NaN for a missing one, and otherwise None."""
    if cell.strip().lower() in MISSING:
        return float("nan")
    text, sign = cell.translate(TYPOGRAPHY).strip(), ""
    if text.startswith("(") and text.endswith(")"):
        text, sign = text[1:-1], "-"
    elif text.startswith(("-", "+")):
        text, sign = text[1:], text[0]
    elif text.endswith("-"):
        text, sign = text[:-1], "-"
    if text.lower() in ("inf", "infinity", "∞"):
        return float(f"{sign}inf")
    match = SPELLINGS[decimal].match(text.strip()) if len(text) < 1000 else None
    if not match or not (match[1] or match[2]):
        return None
    whole = match[1].replace(",", "").replace(".", "").replace(" ", "").replace("'", "")
    return float(f"{sign}{whole}.{match[2] or ''}{match[3] or ''}")


def proven_mark(cell: str) -> str | None:
    """The decimal mark that a number must be using: "." for 1.5 and 1,234,567, but None for 1,234."""
    if EITHER_MARK.match(cell):
        return None
    if PLAIN_NUMBER.match(cell):
        return "." if "." in cell else "," if "," in cell else None
    marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def cell_kind(cell: str) -> Kind:
    if PLAIN_NUMBER.match(cell):
        return Kind.NUMBER
    if len(cell) > 100:
        return Kind.TEXT
    if cell.strip().lower() in MISSING:
        return Kind.EMPTY
    if is_time(cell):
        return Kind.DATE
    if parse_number(cell, ".") is not None or parse_number(cell, ",") is not None:
        return Kind.NUMBER
    return Kind.MIXED if NEAR_NUMBER.match(cell) else Kind.TEXT


def column_kind(kinds: Sequence[Kind]) -> Kind:
    """The kind of a column, from those of some of its cells."""
    filled, numbers = len(kinds) - kinds.count(Kind.EMPTY), kinds.count(Kind.NUMBER)
    if not filled:
        return Kind.EMPTY
    if 2 * numbers > filled:
        return Kind.NUMBER
    if 2 * kinds.count(Kind.DATE) >= filled:
        return Kind.DATE
    return Kind.MIXED if numbers or Kind.MIXED in kinds else Kind.TEXT
