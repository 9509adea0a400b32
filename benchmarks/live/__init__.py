"""Whole conversations on a real model, for Tasuki and its peers. `python -m benchmarks.live --help`."""
