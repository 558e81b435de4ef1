"""Overlay descriptions for each board, and the place where built bitstreams land."""
