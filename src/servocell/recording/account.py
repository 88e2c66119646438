"""What a recording shows, in plain words."""

from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
import numpy as np
from numpy.typing import NDArray

from servocell.contract.codes import Cause, DriveState, Fault, MotionMode
from servocell.contract.signals import Signals
from servocell.contract.wire import Incident
from servocell.recording.content import Head, latched_names, record_dtype
from servocell.recording.reader import Recording
from servocell.recording.words import Kind, axis_names, notes

_LOOK_BACK_NS = 1_000_000_000
_SHOWN_MOMENTS = 20

Fact = tuple[str, str]


class Moment(msgspec.Struct):
    seconds: float  # from the account's origin
    kind: Kind
    text: str


class Account(msgspec.Struct):
    """`origin_ns` is the recording's."""

    headline: str
    incident: Incident | None
    facts: list[Fact]
    origin_ns: int
    timeline: list[Moment]

    def __str__(self) -> str:
        width = max(len(label) for label, _ in self.facts)
        lines = [self.headline, "", *(f"{label:{width}}  {text}" for label, text in self.facts)]
        moments = self.nearest(_SHOWN_MOMENTS)
        lines += [""] * bool(moments)
        for moment in moments:
            sign = {Kind.INCIDENT: "!", Kind.MARK: "*"}.get(moment.kind, " ")
            text = f"mark: {moment.text}" if moment.kind == Kind.MARK else moment.text
            lines.append(f"{moment.seconds:+z9.3f} s {sign} {text}")
        if left_out := len(self.timeline) - len(moments):
            lines.append(f"{'':14}and {left_out} more, which 'rtctl plot' lists")
        return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)

    def nearest(self, count: int) -> list[Moment]:
        """That many moments around the origin, in order of time. Incidents have first claim."""
        ranked = sorted(self.timeline, key=lambda m: (m.kind != Kind.INCIDENT, abs(m.seconds)))
        return sorted(ranked[:count], key=lambda moment: moment.seconds)


def account_of(recording: Recording) -> Account:
    head, subject, origin_ns = recording.head, recording.subject, recording.origin_ns
    incidents = list(recording.incidents)
    standing = [one for one in incidents if one.time_ns < recording.start_ns and one != subject]
    if subject:
        # The cycle that took power away, and the one before it.
        parts = list(recording.records(origin_ns - _LOOK_BACK_NS, origin_ns))
        pair = np.concatenate([np.empty(0, record_dtype(len(head.axes))), *parts])[-2:]
        if len(pair) == 2:
            place = incidents.index(subject)
            signals = Signals.of(pair, head.scale)
            subject = incidents[place] = _with_all_that_dropped(head, subject, signals)
        headline = _sentence(subject.what)
        advice = " ".join(map(_sentence, subject.advice.split("; ")))
        facts = [*_incident_facts(recording, subject, pair), ("Next", advice)]
    else:
        headline, facts = _without_subject(recording, standing)
    facts += [("Already", f"{one.what} [{one.name}]") for one in standing]
    facts.append(("Recording", _extent(recording)))
    timeline = [
        Moment((time_ns - origin_ns) / 1e9, kind, text)
        for time_ns, kind, text in notes(head, recording.events, incidents)
    ]
    return Account(headline, subject, facts, origin_ns, timeline)


def _without_subject(recording: Recording, standing: list[Incident]) -> tuple[str, list[Fact]]:
    """The cycles are a witness too, should the cell have forgotten its evidence."""
    known = {one.name for one in recording.incidents}
    names = {name: None for part in recording.records() for name in latched_names(part)}
    if unexplained := [name for name in names if name not in known]:
        return f"{', '.join(unexplained)} is latched, but the evidence for it is not here.", []
    if len(recording.incidents) > len(standing):
        return "Nothing tripped after the mark, but something did before it.", []
    if standing:
        return "Nothing new tripped, but a fault was latched from before.", []
    return "Nothing tripped: there was no fault, and no power was lost unasked.", []


def _incident_facts(
    recording: Recording, incident: Incident, pair: NDArray[np.void]
) -> Iterator[Fact]:
    head, time_ns = recording.head, incident.time_ns
    kind = "Fault" if incident.is_fault else "Power lost"
    yield kind, f"{incident.name}, on {axis_names(head.names, incident.axis_mask)}"
    yield "When", _dated(head, time_ns)
    if len(pair) < 2:
        return
    yield "Doing", _activity(head, pair[0])
    signals = Signals.of(pair, head.scale)
    for index, axis in enumerate(head.axes):
        if axis.name == incident.axis:
            yield axis.name, _axis_state(axis.unit, signals, index)
    if incident.name == Fault.CELL_IO.name.lower() and "readback" in incident.what:
        yield from _outputs_that_disagree(head, signals)
    if lost := int(pair[0]["home_valid_mask"]) & ~int(pair[1]["home_valid_mask"]):
        yield "Home", f"lost on {axis_names(head.names, lost)}"


def _activity(head: Head, record: np.void | NDArray[np.void]) -> str:
    if record["active_mode"] == MotionMode.TRAJECTORY:
        return f"running trajectory {record['active_traj_id']}"
    if record["active_mode"] == MotionMode.JOG:
        stopping = "ending a jog or stream of" if record["jog_ramping"] else "jogging or streaming"
        return f"{stopping} {axis_names(head.names, int(record['jog_axis_mask']))}"
    if homing := int(record["service_mode_axis_mask"]):
        return f"homing {axis_names(head.names, homing)}"
    if record["armed"]:
        return "holding still, armed"
    return "enabled, but not armed" if record["axis_enable_mask"] else "standing without power"


def _axis_state(unit: str, signals: Signals, index: int) -> str:
    """As last measured, beside the last target that was sent with power on."""
    position, velocity = signals.position[1, index], signals.velocity[1, index]
    target = signals.target[0, index] if signals.enabled[0, index] else np.nan
    torque = signals.torque[1, index]
    shown = [
        (position, f"at {position:z.5f} {unit}"),
        (target, f"told to be at {target:z.5f}"),
        (velocity, f"moving at {velocity:z.3f} {unit}/s"),
        (torque, f"with {torque * 100:z.0f} % of its rated torque"),
    ]
    words = [text for value, text in shown if not np.isnan(value)]
    return ", ".join(words) or "gave no feedback"


def _with_all_that_dropped(head: Head, incident: Incident, signals: Signals) -> Incident:
    """The core names only the first drive that it finds without power. An E-stop takes them all."""
    before, after = signals.drive_state == DriveState.OPERATION_ENABLED
    dropped = np.flatnonzero(before & ~after & signals.enabled[0]).tolist()
    if incident.name != Cause.POWER_LOST.name.lower() or len(dropped) < 2:
        return incident
    mask = sum(1 << index for index in dropped)
    what = (
        f"{axis_names(head.names, mask)} lost power unasked and at once (E-stop, STO or quick stop)"
    )
    return msgspec.structs.replace(incident, axis="", axis_mask=mask, what=what)


def _outputs_that_disagree(head: Head, signals: Signals) -> Iterator[Fact]:
    for output, readback in zip(head.outputs, head.readbacks, strict=True):
        told, read = output.is_on(signals.outputs[0]), readback.is_on(signals.inputs[1])
        if told != read:
            words = ("ON", "off") if told else ("off", "ON")
            yield "Output", f"{output.name} was switched {words[0]}, but read back {words[1]}"


def _extent(recording: Recording) -> str:
    head, seconds = recording.head, (recording.end_ns - recording.start_ns) / 1e9
    text = (
        f"{seconds:.1f} s of a {'simulated' if head.simulated else 'LIVE'} cell, "
        f"{recording.cycles:,} cycles from {_dated(head, recording.start_ns)}"
    )
    if recording.dropped:
        text += f"; {recording.dropped:,} cycles are missing"
    return text if recording.complete else f"{text}; it was cut short"


def _dated(head: Head, time_ns: int) -> str:
    moment = datetime.fromtimestamp((time_ns + head.unix_offset_ns) // 10**6 / 1e3, UTC)
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"


def _sentence(text: str) -> str:
    """An axis's name keeps its case, and so does a daemon's."""
    first = text.partition(" ")[0]
    return f"{text[:1].upper() + text[1:] if first.isalpha() else text}."
