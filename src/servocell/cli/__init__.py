"""rtctl."""
