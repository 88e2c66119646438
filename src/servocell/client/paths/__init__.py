"""Paths in joint space: their shape, and their timing within the limits."""
