"""The flight recorder, under `/v1/ext/`."""

from servocell.contract.wire.base import Uint32, Uint64, Wire


class Incident(Wire):
    """A fault, or else a loss of power that nobody asked for. `name` is its bit's or its cause's.

    `axis` is empty where no one axis is meant, and `unit` where nothing was measured.
    Recordings store this type, so a new field needs a default.
    """

    name: str
    is_fault: bool
    time_ns: Uint64
    axis: str
    axis_mask: Uint32
    what: str
    advice: str
    value: float = 0
    bound: float = 0
    unit: str = ""


class IncidentLog(Wire):
    """The newest 64, oldest first. They stay here after a reset."""

    incidents: list[Incident]


class SavedRecording(Wire):
    """A file at `/v1/ext/recordings/<name>`."""

    name: str
    bytes: Uint64


class Recordings(Wire):
    """What the flight recorder has kept, oldest first, and how many are `under_way`."""

    folder: str
    recordings: list[SavedRecording]
    under_way: Uint32
    lost: Uint64
