"""Checks on single arguments, with messages that give the value found and the values allowed."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, get_type_hints


def whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or not low <= int(value) <= high:
        allowed = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} is {value!r}; it must be a whole number {allowed}")
    return int(value)


def number(name: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    """A finite number strictly between the two bounds."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)) or not above < float(value) < below:
        bounds = [f"{word} {at:g}" for word, at in [("above", above), ("below", below)] if math.isfinite(at)]
        raise ValueError(f"{name} is {value!r}; it must be a finite number {' and '.join(bounds)}".rstrip())
    return float(value)


def one_of(name: str, value: Any, allowed: Collection[Any]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(map(repr, allowed))}")
    return value


def known_options(given: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            close = get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(sorted(known))}"
            raise TypeError(f"{owner} has no option {name!r}; {hint}")


def typed(cls: Any, fields: dict[str, Any]) -> Any:
    """`cls(**fields)` from a saved file, if each field that holds numbers has its declared type."""
    for name, declared in get_type_hints(cls).items():
        value = fields[name]
        if declared == tuple[float, ...]:
            fields = {**fields, name: tuple(number(name, item) for item in value)}
        elif declared is float:
            fields = {**fields, name: value if value == math.inf else number(name, value)}
        elif declared is int:
            whole(name, value, -(2**62), 2**62)
    return cls(**fields)
