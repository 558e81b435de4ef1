"""The filter's registers, as the gateware sees them."""

from amaranth import Cat, Const, Mux, Value
from amaranth.lib import wiring


class Registers:
    """Each has the name that the description gives it. One that a datapath lacks is a constant zero."""

    streaming: Value
    stream_header: Value
    channels: Value
    taps: Value
    two_outputs: Value

    input_exponent: Value
    input_offset: Value
    odd_input_offset: Value
    target_exponent: Value
    target_offset: Value
    second_target_offset: Value
    difference_target: Value
    saturate_inputs: Value
    saturate_taps: Value
    saturate_targets: Value

    active_taps: Value
    bias: Value
    linear_differences: Value
    linear_shift: Value
    tap_cut: Value

    kernel_offset: Value
    kernel_mask: Value
    kernel_differences: Value
    kernel_shift: Value
    gamma: Value
    mu0: Value
    max_size: Value
    admit: Value
    replace: Value
    guard: Value
    dictionary_delay: Value

    eta: Value
    eps: Value
    constant_gain: Value
    clip: Value
    weight_delay: Value
    terms: Value
    levels: Value
    level_shift: Value
    phase_gain: Value

    stream_latency: Value
    size: Value
    replacements: Value
    skipped: Value
    saturated: Value
    halt: Value

    def __init__(self, ports: wiring.PureInterface) -> None:
        for name in self.__annotations__:
            setattr(self, name, getattr(ports, name) if name in ports.signature.members else Const(0))

    @property
    def token_delay(self) -> Value:
        """The weight delay in tokens, of which a row has one for each output."""
        return Mux(self.two_outputs, Cat(Const(0), self.weight_delay), self.weight_delay)

    @property
    def tapped_records(self) -> Value:
        """The records that a row's linear taps come from."""
        return self.taps - self.linear_differences

    @property
    def admitting(self) -> Value:
        """An admission stalls the input, which a stream does not allow."""
        return self.admit & ~self.streaming
