"""rt-control: the public API."""
