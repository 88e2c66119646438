"""Timings. Each module has `measure()`, which starts its own cell and returns named figures."""
