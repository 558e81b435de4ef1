"""Amaranth gateware. Installs as `pynq_kaf.hw`."""
