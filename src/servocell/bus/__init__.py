"""What the cycle exchanges process data with."""
