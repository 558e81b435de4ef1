"""The commands that put a filter's state into a core, and those that read it back."""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from ..filters.engine import State
from .filter import FilterCore
from .filter_stream import COMMAND, HEADER, Counter, Op, Word, pack


def empty_state(features: int, weight_delay: int) -> State:
    def zeros(*shape: int) -> np.ndarray:
        return np.zeros(shape, np.int64)

    pending = weight_delay - 1
    return State(
        centres=zeros(0, features),
        weights=zeros(0),
        waits=zeros(0),
        used=np.zeros(0, bool),
        kernels=zeros(pending, 0),
        errors=zeros(pending),
        gains=zeros(pending),
        steps=zeros(pending),
    )


def _commands(op: Any, data: Any = 0, entry: Any = 0, age: Any = 0) -> np.ndarray:
    return pack(COMMAND, op=op, data=data, entry=entry, age=age)


def load_packet(core: FilterCore, state: State) -> np.ndarray:
    """Gives `state` to a core that has just been reset."""
    size, features = state.centres.shape
    entries, delay = np.arange(size), len(state.steps) + 1
    ages = np.arange(delay - 1, 0, -1)
    ops = [Op.FEATURE] * features + [Op.CENTRE]
    counters = [Counter.POINTER, Counter.PHASE, Counter.GUARD_LEFT]
    return np.concatenate(
        [
            pack(HEADER, commands=1),
            _commands(ops, np.column_stack([state.centres[:, ::-1], state.waits]), entries[:, None]),
            *_weight_commands(core, state.weights, delay),
            _commands(Op.KERNEL, core.history_codes(state.kernels[::-1]), entries, ages[:, None]),
            _commands(Op.GAIN, state.gains[::-1], age=ages),
            _commands(Op.ERROR, state.errors[::-1], age=ages),
            _commands(Op.STEP, state.steps[::-1], age=ages),
            _commands(Op.SET, state.used[::-1], age=Counter.USED),
            _commands(Op.SET, [state.pointer, state.phase, state.guard_left], age=counters),
        ]
    )


def _weight_commands(core: FilterCore, weights: np.ndarray, age: int) -> list[np.ndarray]:
    """An accumulator has no load port. Updates build it up, a digit at a time and modulo its range.

    Each step is set many times over, to give the first time to arrive.
    """
    bits = core.accumulator_bits
    dropped = core.kernel_fraction + core.step_fraction - core.accumulator_fraction  # low bits of an update
    rest = -np.clip(weights, -(1 << bits - 1), (1 << bits - 1) - 1) % (1 << bits)
    commands = []
    for place in [*range(bits - core.kernel_bits, 0, -core.kernel_bits), 0]:
        power = min(place + dropped, core.step_bits - 1)
        digits, step, repeats = rest >> place, -(1 << power), 1 << place + dropped - power
        rest = rest - (digits << place)
        commands += [
            _commands(Op.KERNEL, digits, np.arange(len(weights)), age),
            _commands([Op.STEP] * core.full_rate_delay + [Op.APPLY] * repeats, step, age=age),
        ]
    return [*commands, _commands(Op.STEP, 0, age=age)]


@lru_cache(maxsize=16)
def _read_packet(size: int, kept: int, features: int, delay: int) -> tuple[np.ndarray, list[slice]]:
    """Reads all but the first `kept` centres. Also gives the parts of its reply."""
    entries, ages = np.arange(size), np.arange(1, delay)

    def column(*words: int) -> np.ndarray:
        return np.array(words)[:, None]

    reads = [
        _commands(Op.READ, Word.CENTRE + np.arange(features), entries[kept:, None]),
        _commands(Op.READ, column(Word.WEIGHT_LOW, Word.WEIGHT_HIGH, Word.WAIT, Word.USED), entries),
        _commands(Op.READ, Word.KERNEL, entries, ages[:, None]),
        _commands(Op.READ, column(Word.ERROR, Word.GAIN, Word.STEP), age=ages),
        _commands(Op.READ, [Word.POINTER, Word.PHASE, Word.GUARD_LEFT]),
    ]
    ends = list(accumulate(map(len, reads)))
    # The core applies an update only when the next row needs it, and a state has it applied already.
    settle = _commands([Op.APPLY, Op.STEP], age=delay)
    return np.concatenate([pack(HEADER, commands=1), settle, *reads]), list(map(slice, [0, *ends], ends))


def read_state(
    exchange: Callable[[np.ndarray, int], np.ndarray], before: State, size: int, replaced: int
) -> State:
    """The state of a core that started from `before`, and has since replaced that many entries."""
    kept = before.centres[:0] if replaced else before.centres
    features, pending = kept.shape[1], len(before.steps)
    packet, parts = _read_packet(size, len(kept), features, pending + 1)
    reply = exchange(packet, parts[-1].stop + 1).view(np.int32).astype(np.int64)
    centres, columns, kernels, updates, counters = (reply[part] for part in parts)
    low, high, waits, used = columns.reshape(4, size)
    errors, gains, steps = updates.reshape(3, pending)
    pointer, phase, guard_left = counters.tolist()
    return State(
        centres=np.concatenate([kept, centres.reshape(-1, features)]) if len(centres) else kept,
        weights=high << 32 | low & 0xFFFF_FFFF,
        waits=waits,
        used=used.astype(bool),
        kernels=kernels.reshape(pending, size),
        errors=errors,
        gains=gains,
        steps=steps,
        pointer=pointer,
        phase=phase,
        guard_left=guard_left,
        replacements=before.replacements + replaced,
    )
