"""A cell, for asyncio."""

import os

from servocell.client import cell
from servocell.client.aio.api import Api, Injector
from servocell.client.aio.calls import (
    AsyncClosing,
    Opening,
    Twin,
    abandon,
    finish,
    reading,
    streaming,
)
from servocell.client.aio.recorder import Recorder
from servocell.client.aio.robot import Robot
from servocell.client.api import DEFAULT_TIMEOUT_S
from servocell.client.axes import Axes, Vector


def connect(
    address: str | os.PathLike[str] | None = None,
    *,
    ca: str | os.PathLike[str] | None = None,
    cert: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> Opening["Cell"]:
    """As `servocell.connect`. Await it, or use it in `async with`."""

    def open_() -> Cell:
        return Cell(cell.connect(address, ca=ca, cert=cert, key=key, timeout=timeout))

    return Opening(lambda: abandon(open_))


class Cell(Twin[cell.Cell], AsyncClosing):
    """As `servocell.Cell`, with a method in the place of each property that asks the cell."""

    def __init__(self, blocking: cell.Cell) -> None:
        super().__init__(blocking)
        self.api = Api(blocking.api)
        self.inject = Injector(blocking.inject)

    describe = reading(cell.Cell.describe)
    status = reading(cell.Cell.status)
    diagnostics = reading(cell.Cell.diagnostics)
    jog_status = reading(cell.Cell.jog_status)
    jog_ingress = reading(cell.Cell.jog_ingress)
    events = reading(cell.Cell.events)
    follow_events = streaming(cell.Cell.follow_events)
    telemetry_cursor = reading(cell.Cell.telemetry_cursor)
    telemetry = reading(cell.Cell.telemetry)
    follow_telemetry = streaming(cell.Cell.follow_telemetry)
    telemetry_until_now = streaming(cell.Cell.telemetry_until_now)
    telemetry_cursor_before = reading(cell.Cell.telemetry_cursor_before)
    signals = reading(cell.Cell.signals)
    follow_signals = streaming(cell.Cell.follow_signals)
    incidents = reading(cell.Cell.incidents)
    recordings = reading(cell.Cell.recordings)
    fetch_recording = reading(cell.Cell.fetch_recording)
    resource = reading(cell.Cell.resource)
    kinematics = reading(cell.Cell.kinematics)
    binding = reading(cell.Cell.binding)

    async def close(self) -> None:
        await finish(self.blocking.close)

    async def axes(self) -> Axes:
        return await abandon(lambda: self.blocking.axes)

    async def position(self) -> Vector:
        return await abandon(lambda: self.blocking.position)

    def record(
        self, path: str | os.PathLike[str], *, last: float = 0.0, replace: bool = False
    ) -> Opening[Recorder]:
        def open_() -> Recorder:
            return Recorder(self.blocking.record(path, last=last, replace=replace))

        return Opening(lambda: finish(open_, undo=lambda recorder: recorder.blocking.close()))

    def control(
        self,
        name: str,
        *,
        lease_ms: int = 0,
        pair_id: str | None = None,
        pair_revision: int | None = None,
        configuration_sha256: str | None = None,
        machine_sha256: str | None = None,
    ) -> Opening[Robot]:
        """If this is cancelled, any control that it got is released."""

        def open_() -> Robot:
            return Robot(
                self.blocking.control(
                    name,
                    lease_ms=lease_ms,
                    pair_id=pair_id,
                    pair_revision=pair_revision,
                    configuration_sha256=configuration_sha256,
                    machine_sha256=machine_sha256,
                )
            )

        return Opening(lambda: finish(open_, undo=lambda robot: robot.blocking.close()))
