"""Work on a segment while the core is stopped: asking drives what they are, and repairing them."""
