"""The computer that runs a live cell: checking it, and installing the daemons on it."""
