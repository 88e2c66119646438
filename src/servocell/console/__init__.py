"""The browser console: an SDK client that serves one page, on loopback only."""
