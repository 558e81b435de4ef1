"""Simulated boards: the real driver and pynq, over the generated Verilog under Verilator."""

from .conditions import FAULTS, inject, stalls

__all__ = ["FAULTS", "inject", "stalls"]
