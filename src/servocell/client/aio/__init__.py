"""The asyncio form of the SDK. Each call runs its blocking twin on a thread of its own."""
