"""Choosing, solving and reviewing a filter, as functions of a window of samples."""
