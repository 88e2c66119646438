"""Teleoperation, joined to the cell: its grant, its jog lane and its certificates."""
