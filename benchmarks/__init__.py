"""Benchmarks. `python -m benchmarks NAME` runs one; docs/benchmarks.md holds the results."""
