"""Recordings: their file format, and what is made from them. They need no cell."""
