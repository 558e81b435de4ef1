"""Example notebooks, which `pynq get-notebooks pynq_kaf` copies."""
