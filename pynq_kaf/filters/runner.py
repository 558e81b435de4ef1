"""A runner drives one engine in the user's units, and deals with its halts."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ..errors import DivergenceError, RangeError
from .engine import FloatSettings, Rows, State
from .native import FloatEngine
from .options import Options


class RowFault(Exception):
    """The model cannot go on at this row. The stream turns it into an error that names the sample."""

    def __init__(self, row: int, range_problem: str | None = None) -> None:
        self.row = row
        self.range_problem = range_problem  # None when the filter has diverged

    def explained(self, options: Options, origin: int) -> Exception:
        """The error for the user, whose call started at row `origin`."""
        sample = f"sample {self.row - origin:,}"
        if self.range_problem:
            return RangeError(
                f"{sample} does not fit the core: {self.range_problem}. The model is unchanged; "
                "use preprocess='auto', a smaller gamma, or backend='cpu'"
            )
        advice = f"try eta={min(options.delays.stable_eta / 2, (options.eta or 1) / 2):.2g}"
        if options.method == "lms":
            advice = "eta must be below 2 over the rows' squared length, which is large with an offset"
        elif options.method == "krls":
            advice = "try a larger nu"
        return DivergenceError(
            f"the filter diverged at {sample}, and the model is unchanged; {advice}, "
            "or leave the parameters out to have them chosen"
        )


class Runner(Protocol):
    @property
    def cycles(self) -> int | None: ...

    def run(self, rows: Rows, out: np.ndarray) -> bool:
        """Fill `out` with predictions, and say whether any row had a gap."""

    def state(self) -> State:
        """In the floating-point engine's form."""

    def formats(self) -> dict[str, Any] | None:
        """What a core needs beside the state in order to go on with the same bits."""

    def mark(self) -> None: ...

    def rollback(self) -> None: ...


class FloatRunner:
    cycles = None

    def __init__(self, settings: FloatSettings, dtype: np.dtype, state: State | None) -> None:
        self._engine = FloatEngine(settings, dtype)
        if state is not None:
            self._engine.load(state)

    def run(self, rows: Rows, out: np.ndarray) -> bool:
        done, halt, skipped = self._engine.run(rows, out)
        if halt:
            raise RowFault(done)
        return skipped > 0

    def state(self) -> State:
        return self._engine.save()

    def formats(self) -> None:
        return None

    def mark(self) -> None:
        self._engine.mark()

    def rollback(self) -> None:
        self._engine.rollback()


def with_delay(state: State, delay: int) -> State:
    """The same model for another weight delay: the oldest updates are applied, or empty ones are added."""
    kept = delay - 1
    if kept == len(state.steps):
        return state
    missing = max(0, kept - len(state.steps))
    lists: dict[str, Any] = {
        name: np.pad(getattr(state, name)[:kept], (0, missing)) for name in ("errors", "gains", "steps")
    }
    return replace(
        state,
        weights=state.weights + state.steps[kept:] @ state.kernels[kept:],
        kernels=np.pad(state.kernels[:kept], ((0, missing), (0, 0))),
        **lists,
    )
