"""The SDK for asyncio; start with `connect`. Errors and values are those of `servocell`."""

from servocell.client.aio.api import Api
from servocell.client.aio.cell import Cell, connect
from servocell.client.aio.recorder import Recorder
from servocell.client.aio.robot import CommissioningJog, Jog, Move, Robot, Stream
from servocell.client.aio.teleop import Teleop

__all__ = [
    "Api",
    "Cell",
    "CommissioningJog",
    "Jog",
    "Move",
    "Recorder",
    "Robot",
    "Stream",
    "Teleop",
    "connect",
]
