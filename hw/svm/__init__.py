"""The SVM core's gateware."""

from .datapath import Datapath

__all__ = ["Datapath"]
