"""The commands that put a filter's state into a core, and those that read it back."""

from dataclasses import replace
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


class Readout:
    """The `packet` that reads the state of a core with `size` entries, and the parsing of its reply.

    `known` is the state before the last run, in which `replaced` entries were replaced.
    """

    def __init__(self, known: State, size: int, replaced: int) -> None:
        self._known, self._replaced = known, replaced
        self._kept = known.centres[:0] if replaced else known.centres
        features, delay = known.centres.shape[1], len(known.steps) + 1
        entries, ages = np.arange(size), np.arange(1, delay)

        def column(*words: int) -> np.ndarray:
            return np.array(words)[:, None]

        reads = [
            _commands(Op.READ, Word.CENTRE + np.arange(features), entries[len(self._kept) :, None]),
            _commands(Op.READ, column(Word.WEIGHT_LOW, Word.WEIGHT_HIGH, Word.WAIT, Word.USED), entries),
            _commands(Op.READ, Word.KERNEL, entries, ages[:, None]),
            _commands(Op.READ, column(Word.ERROR, Word.GAIN, Word.STEP), age=ages),
            _commands(Op.READ, [Word.POINTER, Word.PHASE, Word.GUARD_LEFT]),
        ]
        self._ends = np.cumsum([len(read) for read in reads])
        # The core applies an update only when the next row needs it, and a state has it applied already.
        settle = _commands([Op.APPLY, Op.STEP], age=delay)
        self.packet = np.concatenate([pack(HEADER, commands=1), settle, *reads])
        self.reply_words = int(self._ends[-1]) + 1

    def parse(self, reply: np.ndarray) -> State:
        known = self._known
        centres, columns, kernels, updates, counters, _ = np.split(
            reply.view(np.int32).astype(np.int64), self._ends
        )
        low, high, waits, used = columns.reshape(4, len(columns) // 4)
        errors, gains, steps = updates.reshape(3, len(known.steps))
        pointer, phase, guard_left = counters.tolist()
        return replace(
            known,
            centres=np.concatenate([self._kept, centres.reshape(-1, known.centres.shape[1])]),
            weights=high << 32 | low & 0xFFFF_FFFF,
            waits=waits,
            used=used.astype(bool),
            kernels=kernels.reshape(len(steps), len(waits)),
            errors=errors,
            gains=gains,
            steps=steps,
            pointer=pointer,
            phase=phase,
            guard_left=guard_left,
            replacements=known.replacements + self._replaced,
        )
