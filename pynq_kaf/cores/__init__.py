"""Plain-data descriptions of the cores, shared by the gateware and the driver."""
