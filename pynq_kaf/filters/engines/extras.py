"""What a core needs beside a filter's state to go on with the same bits, and its form in `State.extras`."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from .formats import Scaling
from .protocol import State

_CODES = [field.name for field in fields(State) if field.name != "extras"]


class Former(NamedTuple):
    """A textbook filter as it was before a target forced a coarser unit. It makes the next predictions, up to
    the one at which that target could first be observed, so that not even their rounding depends on it."""

    scaling: Scaling
    codes: State
    rows: int


@dataclass
class Extras:
    scaling: Scaling
    age: int = 0  # rows since the scaling last moved
    tail: np.ndarray | None = None  # the samples with which the next rows should start
    anchor: np.ndarray | None = None  # the weights at the last move, and what the codes could hold of them
    formers: tuple[Former, ...] = ()

    def flat(self) -> dict[str, Any]:
        values = {name: it for name in ("age", "tail", "anchor") if (it := getattr(self, name)) is not None}
        values |= {"formers": len(self.formers), **_flat(self.scaling, "")}
        for number, (scaling, codes, rows) in enumerate(self.formers):
            values |= _flat(
                scaling, f"former{number}.", rows=rows, **{it: getattr(codes, it) for it in _CODES}
            )
        return values

    @classmethod
    def from_flat(cls, values: dict[str, Any]) -> "Extras":
        def group(prefix: str, names: Any) -> dict[str, Any]:
            return {name: values[prefix + name] for name in names if prefix + name in values}

        def scaling(prefix: str) -> Scaling:
            numbers: dict[str, Any] = {
                name: int(it) for name, it in group(prefix, Scaling._fields[1:]).items()
            }
            return Scaling(tuple(map(float, values[prefix + "origin"])), **numbers)

        formers = [
            Former(scaling(prefix), State(**group(prefix, _CODES)), int(values[prefix + "rows"]))
            for prefix in map("former{}.".format, range(values["formers"]))
        ]
        return cls(scaling(""), formers=tuple(formers), **group("", ("age", "tail", "anchor")))


def _flat(scaling: Scaling, prefix: str, **more: Any) -> dict[str, Any]:
    values = scaling._asdict() | {"origin": np.array(scaling.origin)} | more
    return {prefix + name: value for name, value in values.items()}


def extras_from_version_1(formats: dict[str, Any], channels: int = 1) -> dict[str, Any]:
    """`State.extras` for the "formats" of a model file of format 1, whose features go channel by channel."""
    order = np.arange(len(formats["scaling"]["origin"])).reshape(channels, -1).T.ravel()

    def scaling(old: dict[str, Any]) -> Scaling:
        return Scaling(**old, version_1=True)._replace(origin=tuple(np.array(old["origin"])[order]))

    def codes(old: dict[str, Any]) -> State:
        entries = old["centres"][:, order], old["weights"][None], old["waits"], old["used"]
        pending = old["kernels"], old["errors"][:, None], old["gains"], old["steps"][:, None]
        return State(*entries, *pending, old["pointer"], old["phase"], old["guard_left"], old["replacements"])

    formers = tuple(
        Former(scaling(it["scaling"]), codes(it["codes"]), it["rows"]) for it in formats["echoes"]
    )
    return {"core": list(formats["core"]), **Extras(scaling(formats["scaling"]), formers=formers).flat()}
