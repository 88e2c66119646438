"""Teleoperation over bad networks. It knows the protocol of docs/teleop-protocol.md, and no cell."""
