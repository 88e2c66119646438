"""Who is asking. Each request has a task of its own, and so its own value."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

LOCAL = ""  # whoever can open the Unix sockets; no certificate can name it

PRINCIPAL = ContextVar("principal", default=LOCAL)

Recheck = Callable[[], Awaitable[str]]
"""Says why a remote client's certificate would now be refused; empty if it would not."""

RECHECK: ContextVar[Recheck | None] = ContextVar("recheck", default=None)
