"""The compiled step: pure functions of state, inputs and time."""
