"""Benchmark scripts. Run one as `python -m benchmarks.NAME`."""
