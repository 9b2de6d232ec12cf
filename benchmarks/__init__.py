"""Benchmarks: each figure is a ratio between commands measured in one run."""
