"""What `run()` returns: the parts that a filter's result and an SVM's have in common."""

import html
import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .files import Origin

BACKEND_NOTES = {
    "cpu": "floating point on this computer",
    "emulator": "the core's arithmetic in C; no board was used",
    "sim": "the gateware on a simulated board",
    "fpga": "the overlay on this board",
}
FIGURE_OPTIONS: dict[str, Any] = {"figsize": (9, 6), "layout": "constrained"}


class Plotted(ABC):
    origin: "Origin | None" = None

    @abstractmethod
    def _draw(self, figure: "Figure") -> None: ...

    def figure(self) -> "Figure":
        """The plots, as a Matplotlib figure."""
        from matplotlib.figure import Figure

        figure = Figure(**FIGURE_OPTIONS)
        self._draw(figure)
        return figure

    def plot(self, path: str | os.PathLike[str] | None = None) -> None:
        """Show the plots, or save them to `path`."""
        if path is not None:
            from .files.atomic import replacing

            with replacing(path, self.origin.paths if self.origin else ()) as file:
                self.figure().savefig(file, dpi=110, format=os.path.splitext(path)[1][1:].lower() or "png")
            return
        from matplotlib import pyplot

        self._draw(pyplot.figure(**FIGURE_OPTIONS))
        pyplot.show()


@dataclass(kw_only=True, repr=False, eq=False)
class Result(Plotted):
    model: Any
    backend: str
    seconds: float  # wall-clock time, without reading a file
    predictions: np.ndarray
    targets: np.ndarray
    cycles: int | None = None  # the core's own counter, on "fpga" and "sim"
    origin: "Origin | None" = None  # the files that were read, which are never written over

    @property
    @abstractmethod
    def title(self) -> str:
        """One line that says what was run, on what."""

    @property
    @abstractmethod
    def baselines(self) -> dict[str, float]:
        """The result's own score for each simple alternative, computed on demand."""

    @abstractmethod
    def _report(self) -> list[tuple[str, str]]:
        """Labelled lines of plain text, which follow the title and the back end."""

    @abstractmethod
    def _figures(self) -> dict[str, Any]:
        """The numbers for `to_dict`, beside those that every result has."""

    @abstractmethod
    def _columns(self) -> dict[str, Any]:
        """The named columns for `write`."""

    @property
    def _cycles_label(self) -> str:
        return "simulated" if self.backend == "sim" else "measured"

    def to_dict(self) -> dict[str, Any]:
        """The result's figures as JSON values. One that is not finite becomes None."""
        common = {"backend": self.backend, "seconds": self.seconds, "cycles": self.cycles}
        return json_value({**common, **self._figures(), "baselines": self.baselines})

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the predictions beside their targets, or alone in a recording's format."""
        from .files import write_columns

        write_columns(path, self._columns(), self.origin)

    def _lines(self) -> list[tuple[str, str]]:
        return [("back end", f"{self.backend} ({BACKEND_NOTES[self.backend]})"), *self._report()]

    def __repr__(self) -> str:
        lines = self._lines()
        width = max(len(label) for label, _ in lines) + 2
        indent = "\n" + " " * (width + 2)
        body = (f"  {label:<{width}}{indent.join(text.splitlines())}" for label, text in lines)
        return "\n".join([self.title, *body])

    def _repr_html_(self) -> str:
        cell = 'style="text-align:left;vertical-align:top;white-space:pre-wrap;font-family:monospace"'
        rows = "".join(
            f"<tr><th {cell}>{html.escape(label)}</th><td {cell}>{html.escape(text)}</td></tr>"
            for label, text in self._lines()
        )
        caption = f"<caption {cell}>{html.escape(self.title)}</caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'


def json_value(value: Any) -> Any:
    """`value` in Python's own types, with a pair for a complex number, and None for one not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if isinstance(value, dict):
        return {str(key): json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def plot_text(text: object) -> str:
    """A user's text for a Matplotlib label, where a pair of dollar signs would start a formula."""
    return str(text).replace("$", r"\$")
