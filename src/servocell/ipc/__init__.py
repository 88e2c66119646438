"""The private channel between rt-control and rt-core."""
