"""The log of faults and unasked losses of power, with evidence that outlasts a reset."""

from collections.abc import Callable

from servocell.contract import explain
from servocell.contract.codes import Cause, Commissioning, Fault
from servocell.contract.wire import Incident
from servocell.control import evidence
from servocell.control.authority import Authority
from servocell.control.core import Core
from servocell.ipc.messages import News, Notice

RETAINED_INCIDENTS = 64

_INQUIRY_NS = 2_000_000_000  # for housekeeping to read a drive's alarm, or find a broken link


class Incidents:
    """`on_incident` gets each one's name and time."""

    def __init__(self, core: Core, authority: Authority) -> None:
        self.on_incident: Callable[[str, int], None] = lambda name, time_ns: None
        self._core = core
        self._authority = authority
        self._log: dict[tuple[str, int], Incident] = {}
        self._powered = False
        self._power_changed_ns = 0
        core.listeners.append(self._hear)

    def read(self) -> list[Incident]:
        self._take_faults()
        return sorted(self._log.values(), key=lambda one: one.time_ns)

    def catch_up(self) -> None:
        """With what the core went through while it had no rt-control."""
        cell, known = self._core.link.state(), set(self._log)
        if cell.cause in (Cause.DISCONNECTED, Cause.HEARTBEAT_LOST) and not known:
            self._add(self._loss(Cause(cell.cause), cell.cause_axis, cell.cause_ns))
        kept_ns = self._core.machine.telemetry_retention_ms * 1_000_000
        for one in self.read():
            if (one.name, one.time_ns) not in known and cell.now_ns - one.time_ns < kept_ns:
                self.on_incident(one.name, one.time_ns)

    def core_lost(self) -> None:
        if self._powered:
            self._powered = False
            self._lose_power(Cause.DISCONNECTED, -1, self._core.clock())

    def _hear(self, notice: Notice) -> None:
        if notice.kind in (News.ENABLE_CHANGED, News.ARM_CHANGED):
            self._powered = bool(notice.mask or notice.value)
            self._power_changed_ns = notice.time_ns
        elif notice.kind == News.FAULT_LATCHED:
            self._take_faults(1 << notice.reason)
            self.on_incident(Fault(notice.reason).name.lower(), notice.time_ns)
        elif notice.kind == News.FENCED and notice.reason not in (Cause.STOP, Cause.FAULT):
            homing = self._core.link.state().home.phase != Commissioning.IDLE
            if homing or self._power_changed_ns == notice.time_ns or notice.axis >= 0:
                self._lose_power(Cause(notice.reason), notice.axis, notice.time_ns)

    def _take_faults(self, bits: int = -1) -> None:
        core, cell = self._core, self._core.link.state()
        for fault in Fault:
            if (cell.fault_bits & bits) >> fault & 1:
                known = self._log.get((fault.name.lower(), cell.latches[fault].time_ns))
                if not known or cell.now_ns - known.time_ns < _INQUIRY_NS:
                    now = evidence.incident(core.machine, cell, fault, core.bus_trouble())
                    if not (known and known.what.startswith(now.what)):  # An alarm may have gone.
                        self._add(now)

    def _lose_power(self, cause: Cause, axis: int, time_ns: int) -> None:
        self._add(incident := self._loss(cause, axis, time_ns))
        self.on_incident(incident.name, time_ns)

    def _loss(self, cause: Cause, index: int, time_ns: int) -> Incident:
        machine = self._core.machine
        axis = evidence.axis_name(machine, index)
        what, _, advice = explain.cause(cause, axis).partition("; ")
        mask = 1 << index if axis else machine.axis_mask
        found = Incident(cause.name.lower(), False, time_ns, axis, mask, what, advice)
        if cause == Cause.LEASE_EXPIRED and (session := self._authority.newest):
            found.what += f" ({session.controller!r} did not renew within {session.lease_ms} ms)"
            found.bound, found.unit = session.lease_ms * 1e6, "ns"
            found.value = found.bound + time_ns - self._core.link.state().grant.deadline_ns
        return found

    def _add(self, incident: Incident) -> None:
        self._log[incident.name, incident.time_ns] = incident
        if len(self._log) > RETAINED_INCIDENTS:
            del self._log[next(iter(self._log))]
