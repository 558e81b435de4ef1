"""A fitted filter in a core's codes, for a stream that no host watches or rescales."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..cores.boards import resolve_core
from ..cores.filter import FilterCore
from ..cores.filter_base import FilterBase
from ..cores.filter_settings import CoreSettings
from ..cores.filter_state import settled
from ..filters.engines.conversion import Conversion
from ..filters.engines.core import CoreEngine
from ..filters.engines.formats import EXPONENTS
from ..filters.engines.protocol import State
from ..filters.estimator import KNLMS


@dataclass(frozen=True)
class StreamImage:
    core: FilterBase
    settings: CoreSettings
    state: State
    conversion: Conversion  # what the user's own logic must do, which is usually nothing
    lag: int  # the row of target j ends at sample j + lag
    series: bool  # the core takes the targets from the samples

    @property
    def modes(self) -> dict[str, dict[str, int]]:
        """The ways in which this filter can stream, each with its fields of the header."""
        lead = self.settings.taps - 1
        learn = (
            {"lead": lead - self.lag, "horizon": -self.lag} if self.series else {"lead": lead, "targets": 1}
        )
        modes = {"learn": learn}
        if self.settings.levels:
            modes["decide"] = {"lead": lead, "decide": 1}
        if not self.settings.phase_gain:
            modes["frozen"] = {"lead": lead, "frozen": 1}
        return modes


def stream_image(model: KNLMS) -> StreamImage:
    """`model` must be on one of a core's back ends, which gives it that core's delays."""
    core = resolve_core(model.get_params()["core"], FilterCore)
    given, params = model.settings_, model.params_
    if given.weight_delay < (needed := core.delay_for(given.outputs)):
        raise ValueError(
            f"this filter's weight delay is {given.weight_delay}, and to stream with no stall the core needs "
            f"{needed}; fit it with the variant and the delay left out"
        )
    horizon = params.get("horizon", 1)
    engine = CoreEngine(given, core, "emulator", horizon)
    engine.load(model.state_)
    series = "lag" not in params and given.channels == given.outputs
    settings, state, conversion = engine.in_codes(np.dtype(np.float32), series)
    saturating = dict.fromkeys(("saturate_inputs", "saturate_taps", "saturate_targets"), True)
    settings = replace(settings, admit=False, replace=False, **saturating)  # type: ignore[arg-type]
    if conversion is None:
        channels, outputs = np.ones(given.channels), np.ones(given.outputs)
        conversion = Conversion(0 * channels, channels, 0 * outputs, outputs)
    else:
        series = False
        settings, conversion = _with_raw_samples(settings, conversion, core)
    return StreamImage(core, settings, settled(core, state), conversion, params.get("lag", -horizon), series)


def _with_raw_samples(
    settings: CoreSettings, conversion: Conversion, core: FilterBase
) -> tuple[CoreSettings, Conversion]:
    """Leave the samples' part of a conversion to the core where it can, so that a converter can feed it."""
    if conversion.relative or conversion.differences or conversion.places is not None:
        raise ValueError(
            "the host prepares each row of this filter, which a stream cannot wait for; "
            'fit it with preprocess="centred"'
        )
    offsets, factors = conversion.offsets, conversion.factors
    exponent, codes = -round(math.log2(factors[0])), np.resize(offsets * factors, 2)
    alike = (factors == 2.0**-exponent).all() and (offsets == np.resize(offsets[:2], len(offsets))).all()
    if not (alike and exponent in EXPONENTS and np.abs(codes).max() < 2.0 ** (core.raw_bits - 2)):
        return settings, conversion
    even, odd = np.round(codes + settings.input_offsets).astype(np.int64).tolist()
    return (
        replace(settings, input_exponent=exponent, input_offsets=(even, odd)),
        conversion._replace(offsets=0 * offsets, factors=np.ones_like(factors)),
    )
