"""A small core for testing the shell, the link and the tools: it adds a setting to each input word."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pynq_kaf.cores.base import Core
from pynq_kaf.cores.registers import Register


@dataclass(frozen=True, kw_only=True)
class LoopbackCore(Core):
    kind: ClassVar[str] = "loopback"
    identity: ClassVar[int] = int.from_bytes(b"LOOP", "big")
    version: ClassVar[int] = 3
    input_bits: ClassVar[int] = 64
    gateware: ClassVar[str] = "loopback_gateware"

    stages: int = 3

    def datapath_registers(self):
        return [
            Register("stages", "constant", "Pipeline stages", value=self.stages),
            Register("offset", "setting", "Added by each stage", width=12, signed=True, value=-1),
            Register("wide", "setting", "Two words that do nothing", width=40),
            Register("total", "status", "Sum of the output words since reset", width=40),
        ]


CORE = LoopbackCore()


def beats(count, seed=0):
    return np.random.default_rng(seed).integers(0, 2**32, (count, 2), dtype=np.uint32)


def replies(data, offset=-1, stages=3):
    return (data.astype(np.int64).sum(axis=1) + stages * offset) % 2**32
