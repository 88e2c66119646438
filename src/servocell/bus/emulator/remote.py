"""The client of a running emulator's socket. It loads no compiled code."""

import socket
from pathlib import Path
from typing import cast

import msgspec

from servocell.bus.emulator import orders
from servocell.contract.injection import Injection

TIMEOUT_S = 30.0


class Remote:
    """Each call has acted by the next frame. ValueError says why the emulator refused one."""

    def __init__(self, path: Path | str, timeout_s: float = TIMEOUT_S) -> None:
        self.path = Path(path)
        self._timeout_s = timeout_s

    def inject(self, injection: Injection) -> None:
        self.send(orders.Inject(injection))

    def set(self, position: int | None = None, **quirks: float) -> None:
        self.send(orders.Set(position, quirks))

    def unplug(self, position: int, frozen: bool = False) -> None:
        """Pull the cable before that slave. If `frozen`, the lost slaves' inputs keep showing."""
        self.send(orders.Unplug(position, frozen))

    def plug(self) -> None:
        self.send(orders.Unplug(None))

    def power_cycle(self, position: int | None = None) -> None:
        self.send(orders.PowerCycle(position))

    def alter_object(self, position: int, index: int, subindex: int, value: int) -> None:
        self.send(orders.AlterObject(position, index, subindex, value))

    def resize_object(self, position: int, index: int, subindex: int, bits: int) -> None:
        """The object has that width, by SDO and in every PDO."""
        self.send(orders.ResizeObject(position, index, subindex, bits))

    def remove_object(self, position: int, index: int) -> None:
        self.send(orders.RemoveObject(position, index))

    def refuse_state(self, position: int, state: orders.State, code: int) -> None:
        self.send(orders.RefuseState(position, state, code))

    def drop(self, position: int, state: orders.State, code: int) -> None:
        """The slave falls to that state by itself, with that AL status code."""
        self.send(orders.Drop(position, state, code))

    def report(self) -> orders.Report:
        return cast(orders.Report, self.send(orders.Look()))

    def send(self, order: orders.Order) -> orders.Reply:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(self._timeout_s)
            try:
                link.connect(str(self.path))
                link.sendall(msgspec.json.encode(order) + b"\n")
                with link.makefile("rb") as replies:
                    reply: orders.Reply = msgspec.json.decode(replies.readline(), type=orders.Reply)
            except (OSError, msgspec.DecodeError) as error:
                raise ConnectionError(f"no emulator answers at {self.path}: {error}") from None
        if isinstance(reply, orders.Refused):
            raise ValueError(reply.explanation)
        return reply
