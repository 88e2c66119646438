"""servocell: a real-time motion controller for EtherCAT CiA402 servo drives.

These names are the SDK; start with `connect`. Each is imported on first use, because the daemons
share this package and need none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "connect": "client.cell",
    "Cell": "client.cell",
    "Robot": "client.robot",
    "Move": "client.move",
    "Jog": "client.jog",
    "Stream": "client.stream",
    "CommissioningJog": "client.commissioning",
    "Teleop": "client.teleop",
    "Stage": "teleop.sender",
    "Api": "client.api",
    "Axes": "client.axes",
    "Pose": "client.cartesian.pose",
    "Kinematics": "client.cartesian.kinematics",
    "HomeOutcome": "client.homing",
    "TelemetryBatch": "client.telemetry",
    "Signals": "contract.signals",
    "thin": "contract.signals",
    "Recorder": "client.recorder",
    "Recording": "recording.reader",
    "Error": "client.errors",
    "Refused": "client.errors",
    "ControlLost": "client.errors",
    "Interrupted": "client.errors",
    "TimedOut": "client.errors",
    "TransportError": "client.errors",
    "Fence": "contract.wire",
    "write_program": "contract.rdt",
    "read_program": "contract.rdt",
    "Segment": "contract.rdt",
    "Marker": "contract.rdt",
}

if TYPE_CHECKING:
    from servocell import aio as aio
    from servocell.client.api import Api as Api
    from servocell.client.axes import Axes as Axes
    from servocell.client.cartesian.kinematics import Kinematics as Kinematics
    from servocell.client.cartesian.pose import Pose as Pose
    from servocell.client.cell import Cell as Cell
    from servocell.client.cell import connect as connect
    from servocell.client.commissioning import CommissioningJog as CommissioningJog
    from servocell.client.errors import ControlLost as ControlLost
    from servocell.client.errors import Error as Error
    from servocell.client.errors import Interrupted as Interrupted
    from servocell.client.errors import Refused as Refused
    from servocell.client.errors import TimedOut as TimedOut
    from servocell.client.errors import TransportError as TransportError
    from servocell.client.homing import HomeOutcome as HomeOutcome
    from servocell.client.jog import Jog as Jog
    from servocell.client.move import Move as Move
    from servocell.client.recorder import Recorder as Recorder
    from servocell.client.robot import Robot as Robot
    from servocell.client.stream import Stream as Stream
    from servocell.client.telemetry import TelemetryBatch as TelemetryBatch
    from servocell.client.teleop import Teleop as Teleop
    from servocell.contract.rdt import Marker as Marker
    from servocell.contract.rdt import Segment as Segment
    from servocell.contract.rdt import read_program as read_program
    from servocell.contract.rdt import write_program as write_program
    from servocell.contract.signals import Signals as Signals
    from servocell.contract.signals import thin as thin
    from servocell.contract.wire import Fence as Fence
    from servocell.recording.reader import Recording as Recording
    from servocell.teleop.sender import Stage as Stage
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "aio":
            return import_module(f"{__name__}.aio")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
