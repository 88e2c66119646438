"""Teleoperation over bad networks. It knows docs/teleop-protocol.md, and no cell."""
