"""One progress bar for all long work."""

import time
import warnings
from types import TracebackType
from typing import Any

QUIET_SECONDS = 1.0


class Progress:
    """A tqdm bar that appears, in a terminal or a notebook, once the work has taken a second."""

    def __init__(self, label: str, total: int | None, unit: str) -> None:
        self._options = {"desc": label, "total": total, "unit": f" {unit}"}
        self._start = time.monotonic()
        self._done = 0
        self._bar: Any = None

    def advance(self, count: int = 1) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif time.monotonic() - self._start > QUIET_SECONDS:
            with warnings.catch_warnings():  # a notebook without ipywidgets just gets a text bar
                warnings.simplefilter("ignore")
                from tqdm.auto import tqdm  # slow to import, and short work never needs it

            self._bar = tqdm(initial=self._done, unit_scale=True, leave=False, disable=None, **self._options)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._bar is not None:
            self._bar.close()
