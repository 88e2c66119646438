"""All of rt-control's state, which outlives any one core."""

import asyncio
import secrets
from collections.abc import Mapping

from servocell.contract.codes import Cause
from servocell.contract.wire import Binding, EventType, IncarnationEvent, PublisherOverflowEvent
from servocell.control.authority import Authority
from servocell.control.axis_status import AxisView
from servocell.control.core import Core
from servocell.control.events import EventLog
from servocell.control.handles import Handles
from servocell.control.homing import Homing
from servocell.control.incidents import Incidents
from servocell.control.jog import JogLane
from servocell.control.plans import Plans
from servocell.control.recorder import Recorder
from servocell.control.streams import Quota
from servocell.control.telemetry import Telemetry
from servocell.control.teleop.service import Teleop
from servocell.control.uploads import Uploads
from servocell.ipc.link import CoreLink

MAX_EVENT_STREAMS = 64


class Adapter:
    """`resources` is None without a compiled configuration."""

    def __init__(
        self, core: Core, binding: Binding, resources: Mapping[str, bytes] | None, uploads: Uploads
    ) -> None:
        cell = core.link.state()
        self.incarnation = secrets.token_hex(16)
        self.core = core
        self.resources = resources
        self.events = EventLog(core, self.incarnation)
        self.event_streams = Quota(MAX_EVENT_STREAMS)
        self.handles = Handles(core, self.events)
        self.authority = Authority(core, self.events, self.handles, binding)
        self.homing = Homing(core, self.authority)
        self.plans = Plans(core, self.authority, self.handles, self.homing)
        self.jog = JogLane(core, self.authority, self.incarnation)
        self.telemetry = Telemetry(core, self.incarnation)
        self.incidents = Incidents(core, self.authority)
        self.recorder = Recorder(core, self.events, self.incidents)
        self.teleop: Teleop | None = None
        self.uploads = uploads
        self.axes = [AxisView(core.machine, i, cell) for i in range(cell.axis_count)]
        self.lost_notices = 0
        started = IncarnationEvent("", self.incarnation)
        self.events.add(EventType.ADAPTER_INCARNATION_CHANGED, incarnation=started)

    async def outlive_core(self) -> None:
        """Wait for the link to end, and end with it every session and handle."""
        link = self.core.link
        await asyncio.shield(link.closed)
        if link.lost_notices:
            drops = PublisherOverflowEvent(self.lost_notices, self.lost_notices + link.lost_notices)
            self.lost_notices = drops.total_drops
            self.events.add(EventType.PUBLISHER_OVERFLOW, overflow=drops)
        self.incidents.core_lost()
        self.authority.end(Cause.DISCONNECTED)
        self.handles.retire_all()

    def attach(self, link: CoreLink) -> None:
        change = IncarnationEvent(self.core.incarnation, link.hello.incarnation)
        self.core.attach(link)
        self.authority.generation = max(self.authority.generation, link.state().grant.generation)
        if change.previous != change.current:
            self.homing.refusals.clear()
            self.events.add(EventType.DAEMON_INCARNATION_CHANGED, incarnation=change)
        self.incidents.catch_up()
