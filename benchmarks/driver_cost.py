"""The host's own cost for a long float32 series, on a simulated device that answers at once.

python -m benchmarks.driver_cost
"""

from collections.abc import Callable

import numpy as np

from pynq_kaf import KNLMS
from pynq_kaf.board import connection
from pynq_kaf.filters.engines.backend import FIXED_PIECES

from .instant_board import instant
from .timing import best_cpu_times

SAMPLES = 12_000_000  # the lent buffers then take three quarters of a board's contiguous memory
REPEATS = 9


def answer(sent: np.ndarray, reply: np.ndarray) -> None:
    reply[-1] = len(reply) - 1  # the trailer: every row was learned


def main() -> None:
    series = np.random.default_rng(0).uniform(0.5, 1, SAMPLES).astype(np.float32)
    staging = np.ones(1 << 20, np.float32)

    def copy_both_ways() -> np.ndarray:
        """Through a small reused buffer, and into a new array, as the driver must."""
        out = np.empty_like(series)
        for start in range(0, SAMPLES, len(staging)):
            part = series[start : start + len(staging)]
            staging[: len(part)] = part
            out[start : start + len(part)] = staging[: len(part)]
        return out

    FIXED_PIECES["sim"] = FIXED_PIECES["fpga"]  # cut the work up as on a board
    with instant(answer):
        model = KNLMS(taps=8, gamma=1.48, eta=0.15, mu0=0.69, preprocess=None, backend="sim").fit(series[:99])
        link = connection.hosts["sim", "pynq-z1"].link
        assert link is not None
        link._registers.write(link.core.registers.offsets["size"], 60)  # a full dictionary to read back
        with model.buffers(SAMPLES) as buffers:
            buffers.samples[:] = series
            calls: dict[str, Callable[[], object]] = {
                "copying the input and the output once": copy_both_ways,
                "learn()": lambda: model.learn(series),
                "buffers filled in place": buffers.learn,
                "learn() on one sample": lambda: model.learn(series[:1]),
            }
            seconds = best_cpu_times(list(calls.values()), REPEATS)
    print(f"Measured: CPU time for {SAMPLES:,} float32 samples, best of {REPEATS}")
    copying = seconds[0]
    for name, value in zip(calls, seconds):
        print(f"  {name:<40}{value * 1e3:8.3f} ms{value / copying:8.3f} of copying")


if __name__ == "__main__":
    main()
