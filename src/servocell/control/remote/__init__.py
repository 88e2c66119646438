"""The mutual-TLS listener and its WebSocket jog lane."""
