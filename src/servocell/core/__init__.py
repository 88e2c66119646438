"""rt-core: the cycle thread and the housekeeping around it."""
