"""The filter cores that ship, as arguments of `FilterCore`."""

SHIPPED = {
    "pynq-z1": {"entries": 60},
    "ultra96": {"entries": 92, "spare_rams": 9, "spare_multipliers": 56},
}
