"""A cell: everything that needs no control, and the way to take control."""

from __future__ import annotations

import math
import os
import time
import weakref
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from servocell.client.address import find_socket
from servocell.client.api import DEFAULT_TIMEOUT_S, Api
from servocell.client.cancellation import pause
from servocell.client.closing import Closing
from servocell.client.errors import Refused, TimedOut
from servocell.client.faults import Injector
from servocell.client.transport import UnixEndpoint
from servocell.contract import wire
from servocell.contract.reasons import Reason
from servocell.contract.wire.ext import Diagnostics

if TYPE_CHECKING:  # These load NumPy, which would take longer than the rest of `rtctl status`.
    from servocell.client.axes import Axes, Vector
    from servocell.client.cartesian.kinematics import Kinematics
    from servocell.client.cartesian.pose import Pose
    from servocell.client.recorder import Recorder
    from servocell.client.robot import Robot
    from servocell.client.telemetry import TelemetryBatch
    from servocell.contract.signals import Signals

_BUSY_PAUSE_S = 0.1


def connect(
    address: str | os.PathLike[str] | None = None,
    *,
    ca: str | os.PathLike[str] | None = None,
    cert: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> Cell:
    """The cell at `address`: a control socket, or `https://HOST:PORT`. The first call connects.

    A remote cell needs the files of its `ca`, and of this client's `cert` and `key`.
    With no address it is the one that `rtctl up` started, else the installed one; and then it can
    be moved only if it is a simulation. `timeout` is how long a call waits for an answer.
    """
    if isinstance(address, str) and address.lower().startswith("https://"):
        from servocell.client.tls import TlsEndpoint

        if ca is None or cert is None or key is None:
            raise ValueError("A remote cell needs ca, cert and key, from 'rtctl pki issue-client'.")
        return Cell(Api(TlsEndpoint(address, ca, cert, key), timeout=timeout))
    if address is not None and ("://" in os.fspath(address) or not Path(address).name):
        raise ValueError(
            f"The address must be the path of a control socket or https://HOST:PORT, "
            f"not {address!r}."
        )
    if (ca, cert, key) != (None, None, None):  # The caller may not mean this machine's cell.
        raise ValueError("ca, cert and key go with an address such as https://HOST:PORT.")
    path = find_socket() if address is None else Path(address).expanduser()
    return Cell(Api(UnixEndpoint(path), named=address is not None, timeout=timeout))


class Cell(Closing):
    """Made by `connect`. Any thread may use it, and no call waits for another.

    `api` has one call for each operation of the HTTP API, and `inject` faults a simulation.
    """

    def __init__(self, api: Api) -> None:
        self.api = api
        self.inject = Injector(api, lambda: self.axes)
        self._robots: weakref.WeakSet[Robot] = weakref.WeakSet()
        self._recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()

    def __repr__(self) -> str:
        return f"<Cell at {self.api.endpoint}>"

    def close(self) -> None:
        """Close the connections, after closing any Robot or Recorder that is still open."""
        with ExitStack() as closing:
            closing.callback(self.api.close)
            for recorder in self._recorders:
                closing.callback(recorder.close)
            for robot in self._robots:
                closing.callback(robot.close)

    def describe(self) -> wire.Description:
        return self.api.describe()

    def status(self) -> wire.ProcessStatus:
        return self.api.status()

    def diagnostics(self) -> Diagnostics:
        """Who has control, why power was last removed, and the evidence for each fault."""
        return self.api.diagnostics()

    def jog_status(self) -> wire.JogObservation:
        return self.api.jog_status()

    def jog_ingress(self) -> wire.JogIngressObservation:
        return self.api.jog_ingress()

    @property
    def axes(self) -> Axes:
        """Names and limits, read afresh."""
        from servocell.client.axes import Axes

        return Axes(self.describe().axes, self.api.describe_ext().axes)

    @property
    def position(self) -> Vector:
        """The measured position of every axis, in rad or m."""
        return self.api.glance().position

    def kinematics(
        self, link: str | None = None, offset: Pose | None = None, position_only: bool = False
    ) -> Kinematics:
        """From the cell's URDF, for a tool at `offset` from a link: by default the arm's end.

        With `position_only`, moves and jogs let the tool turn as it may, which an arm of fewer
        than six axes often needs.
        """
        from servocell.client.cartesian.kinematics import load_kinematics

        return load_kinematics(self.api, self.axes, link, offset, position_only)

    def events(self, after: int = 0) -> list[wire.Event]:
        """All events since the one with the sequence `after`.

        An `events_dropped` event stands in for those that the cell no longer has.
        """
        batch = self.api.events(after)
        events, latest = batch.events, batch.latest_sequence
        while batch.next_sequence < latest:
            batch = self.api.events(batch.next_sequence)
            events += batch.events
        return events

    def follow_events(self, after: int | None = None) -> Generator[wire.Event, None, None]:
        """Like `events`, but as they happen, and from now on unless `after` is given."""
        return self.api.events_stream(self.api.events().latest_sequence if after is None else after)

    def telemetry_cursor(self) -> int:
        """The `after` that means "from now on"."""
        return max(0, self.api.glance().core.io.cycle - 1)

    def telemetry(self, after: int = 0) -> TelemetryBatch:
        """The oldest cycles after the one with the sequence `after`, 4096 at most."""
        give_up = time.monotonic() + self.api.timeout
        while True:
            try:
                return self.api.telemetry(after)
            except Refused as refusal:
                if refusal.reason != Reason.TELEMETRY_BUSY or time.monotonic() > give_up:
                    raise
            pause(_BUSY_PAUSE_S)

    def follow_telemetry(self, after: int | None = None) -> Generator[TelemetryBatch, None, None]:
        """Every cycle, in a batch each 20 ms, from now on unless `after` is given."""
        return self.api.telemetry_stream(self.telemetry_cursor() if after is None else after)

    def telemetry_until_now(self, after: int = 0) -> Generator[TelemetryBatch, None, None]:
        """All that the cell has kept since that cycle, in one batch or more."""
        newest = self.telemetry_cursor()
        while True:
            yield (batch := self.telemetry(after))
            if (after := batch.last_sequence) >= newest:
                return

    def telemetry_cursor_before(self, seconds: float) -> int:
        """The `after` that means "from that long ago"."""
        if not 0 <= seconds < math.inf:
            raise ValueError(f"The time to go back must be 0 s or more, not {seconds}.")
        return max(0, self.telemetry_cursor() - round(seconds * 1e9 / self.describe().cycle_ns))

    def signals(self, last: float = 10.0, *, after: int | None = None) -> Signals:
        """The `last` seconds of telemetry in rad or m, or all since the cursor `after`."""
        from servocell.contract.signals import Signals

        scale = self.axes.scale
        cursor = self.telemetry_cursor_before(last) if after is None else after
        batches = self.telemetry_until_now(cursor)
        return Signals.joined(Signals.of(batch.records, scale) for batch in batches)

    def follow_signals(self, after: int | None = None) -> Generator[Signals, None, None]:
        """Like `follow_telemetry`, in rad or m. It leaves out empty batches."""
        from servocell.contract.signals import Signals

        scale, batches = self.axes.scale, self.follow_telemetry(after)

        def converted() -> Generator[Signals, None, None]:
            with closing(batches):
                yield from (Signals.of(b.records, scale) for b in batches if len(b.records))

        return converted()

    def record(
        self, path: str | os.PathLike[str], *, last: float = 0.0, replace: bool = False
    ) -> Recorder:
        """Save every cycle as .mcap, .csv or .jsonl, from `last` seconds ago until it is closed."""
        from servocell.client.recorder import Recorder

        recorder = Recorder(self, Path(path), last, replace)
        self._recorders.add(recorder)
        return recorder

    def incidents(self) -> list[wire.Incident]:
        """The newest faults and unasked losses of power, oldest first, even if reset since."""
        return self.api.incidents().incidents

    def recordings(self) -> wire.Recordings:
        """The files that the flight recorder has kept on the cell."""
        return self.api.recordings()

    def fetch_recording(
        self,
        name: str | None = None,
        folder: str | os.PathLike[str] = ".",
        *,
        replace: bool = False,
    ) -> Path:
        """Copy one of them. Without a name it is the newest, once any under way is saved."""
        from servocell.recording.files import new_file, put

        give_up = time.monotonic() + self.api.timeout
        while name is None:
            kept = self.recordings()
            if kept.under_way and time.monotonic() < give_up:
                pause(_BUSY_PAUSE_S)
            elif kept.under_way:
                raise TimedOut("still_saving", "The flight recorder is still saving a recording.")
            elif not kept.recordings:
                explanation = f"The flight recorder has no recording in {kept.folder}."
                raise Refused(Reason.RESOURCE_UNKNOWN.value, explanation)
            else:
                name = kept.recordings[-1].name
        content = self.api.recording(name)
        with new_file(path := Path(folder, name), replace) as file:
            put(file, content)
        return path

    def resource(self, name: str) -> bytes:
        """A file of the robot description, by its path there (`robot.urdf`) or its SHA-256."""
        robot = self.describe().robot
        for resource in robot.resources if robot else []:
            if name in (resource.path, resource.sha256):
                return self.api.resource(resource.sha256)
        explanation = f"The cell has no resource {name!r}. Describe lists them in robot.resources."
        raise Refused(Reason.RESOURCE_UNKNOWN.value, explanation)

    def binding(
        self,
        *,
        pair_id: str | None = None,
        pair_revision: int | None = None,
        configuration_sha256: str | None = None,
        machine_sha256: str | None = None,
    ) -> wire.Binding:
        """What `acquire` needs: the values given, and the cell's own for the rest."""
        described, pair = self.describe(), self.api.describe_ext()
        if configuration_sha256 is None:
            configuration_sha256 = described.configuration_sha256
        # The cell judges by the machine digest alone, so the other pin is checked here.
        if configuration_sha256 != described.configuration_sha256:
            raise Refused(
                Reason.AUTHORITY_BINDING_MISMATCH.value,
                f"The cell's configuration_sha256 is {described.configuration_sha256}, "
                f"not {configuration_sha256!r}.",
            )
        if machine_sha256 == "":  # to the cell, that would mean no pin at all
            raise ValueError("machine_sha256 is empty.")
        return wire.Binding(
            pair.pair_id if pair_id is None else pair_id,
            pair.pair_revision if pair_revision is None else pair_revision,
            configuration_sha256,
            machine_sha256 or described.machine_sha256,
        )

    def control(
        self,
        name: str,
        *,
        lease_ms: int = 0,
        pair_id: str | None = None,
        pair_revision: int | None = None,
        configuration_sha256: str | None = None,
        machine_sha256: str | None = None,
    ) -> Robot:
        """Take control under the label `name`, until the Robot is closed or its block is left.

        The lease (500 ms by default, and never more than the cell allows) is how long the robot
        keeps power should this process die or freeze. A pair or digest that is given must be the
        cell's, or control is refused.
        """
        from servocell.client.robot import Robot
        from servocell.client.session import Session

        binding = self.binding(
            pair_id=pair_id,
            pair_revision=pair_revision,
            configuration_sha256=configuration_sha256,
            machine_sha256=machine_sha256,
        )
        robot = Robot(Session(self.api, self.describe(), name, binding, lease_ms))
        self._robots.add(robot)
        return robot
