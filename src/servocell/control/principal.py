"""Who is asking. Each request has a task of its own, and so its own value."""

from contextvars import ContextVar

LOCAL = ""  # whoever can open the Unix sockets; no certificate can name it

PRINCIPAL = ContextVar("principal", default=LOCAL)
