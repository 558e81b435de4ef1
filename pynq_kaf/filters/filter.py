"""One design, running on one back end."""

from dataclasses import replace
from typing import Any

import numpy as np

from .choose import Choice
from .design import Design
from .engine import Rows, State
from .options import Options
from .runner import FloatRunner, RowFault, Runner, with_delay
from .variants import MAX_DELAY
from .warm_start import has_warm_start, warm_start


class Filter:
    def __init__(
        self,
        design: Design,
        options: Options,
        dtype: np.dtype,
        state: State | None = None,
        formats: dict[str, Any] | None = None,
    ) -> None:
        options.check_features(design.layout.features)
        self.design, self.layout, self.options, self.dtype = design, design.layout, options, dtype
        if state is not None:
            state = with_delay(state, options.delays.weights)
        self.runner = self._runner(False, state, formats)
        self._frozen: dict[bool, Runner] = {}

    def _runner(self, vectors: bool, state: State | None, formats: dict[str, Any] | None) -> Runner:
        settings = self.design.settings(self.options, vectors)
        if not self.options.on_core:
            return FloatRunner(settings, self.dtype, state)
        from .core_runner import CoreRunner

        return CoreRunner(settings, self.options, self.layout.channels == 1, state, formats)

    def learn(self, x: np.ndarray, y: np.ndarray, start: int, stop: int, out: np.ndarray) -> bool:
        """Learn targets `start` to `stop`, with a-priori predictions in `out`. True if any had a gap."""
        if self._frozen:
            self._frozen = {}
        rows, base = self.layout.rows(x, y, start, stop)
        try:
            gaps = self.runner.run(rows, out)
        except RowFault as fault:
            fault.row += start
            raise
        if base is not None:
            out += base
        return gaps

    def predict(self, x: np.ndarray, out: np.ndarray, as_rows: bool = False) -> bool:
        """Predict from each window of the signal `x`, or from each of its lines, with learning frozen."""
        layout = self.layout
        vectors = as_rows or layout.channels > 1
        base = None
        if vectors:
            x, base = layout.vectors(x.reshape(len(x), -1, layout.taps) if as_rows else layout.windows(x))
        if vectors not in self._frozen:
            formats = self.runner.formats()
            state = with_delay(self.flushed(), self.options.delays.weights)
            self._frozen[vectors] = self._runner(vectors, state, formats and {**formats, "echoes": []})
            self._frozen[vectors].mark()
        runner = self._frozen[vectors]
        try:
            gaps = runner.run(Rows(x, None, len(out)), out)
        finally:
            if self.options.on_core:  # it may have moved its formats to suit these rows
                runner.rollback()
        if base is not None:
            out += base
        return gaps

    def flushed(self) -> State:
        """The state once every pending update has been applied and every entry unmasked."""
        state = with_delay(self.runner.state(), 1)
        return replace(state, waits=np.zeros_like(state.waits))

    def notes(self) -> list[str]:
        """What a user must know in order to read gamma and the dictionary."""
        notes = []
        if self.layout.differences and "gamma" in self.options.tunable:
            notes.append("gamma and the dictionary refer to the differences between successive samples")
        if self.design.scales:
            notes.append(
                "the columns differ in spread, so the model's scales_ bring each to that of the first"
            )
        return notes


def trained(
    choice: Choice, options: Options, dtype: np.dtype, x: np.ndarray, y: np.ndarray, start: int, stop: int
) -> Filter:
    """A new filter that has been trained on targets `start` to `stop`, whose predictions nobody needs."""
    design, state = choice.design, None
    # The last targets are not observed yet when the next is predicted, so they go through the delay.
    observed = stop - options.horizon + 1
    if has_warm_start(options) and start < observed and not choice.cautious:
        state = warm_start(design, options, design.layout.rows(x, y, start, observed)[0])
        start = start if state is None else observed
    fresh = Filter(design, options, dtype, state)
    if start < stop:
        fresh.learn(x, y, start, stop, np.empty(stop - start))
    return fresh


def describe(design: Design, options: Options) -> dict[str, Any]:
    """Keywords for `run()` that give this filter."""
    layout, delays = design.layout, options.delays
    params: dict[str, Any] = {"algorithm": options.variant, "taps": layout.taps}
    if layout.shift >= 0:
        params["lag"] = layout.shift
    params |= {name: getattr(design, name) for name in options.tunable}
    if options.variant == "dknlms":
        params["delay"] = delays.dictionary
    elif options.method == "knlms" and options.variant != "knlms":
        params["delay"] = (delays.dictionary, min(delays.weights, MAX_DELAY))  # a horizon raises it again
    if options.variant == "dknlms-ct":
        terms = [term for term in range(1, delays.weights) if delays.terms >> term - 1 & 1]
        everything = terms == list(range(options.horizon, delays.weights))
        params["terms"] = terms if not everything else "coarse" if delays.coarse else "exact"
    usual = {"horizon": 1, "eps": 0.05, "nu": 5e-3, "kernel": "rbf", "degree": 3, "coef0": 1.0}
    params |= {name: value for name in usual if (value := getattr(options, name)) != usual[name]}
    if design.max_size is not None:
        params["max_size"] = design.max_size
    # Naming the preprocessing would scale the columns, which "auto" with a given gamma does not.
    unscaled = layout.channels > 1 and layout.shift >= 0 and not design.scales
    return {**params, "preprocess": "auto" if unscaled and layout.preprocess else layout.preprocess}
