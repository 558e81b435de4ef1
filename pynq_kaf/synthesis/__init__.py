"""Area, logic depth and clock rate from open tools. None of these figures is Vivado's."""

from .ecp5 import Routed, route
from .tools import VerilogDesign
from .xilinx import Synthesis, synthesise

__all__ = ["Routed", "Synthesis", "VerilogDesign", "route", "synthesise"]
