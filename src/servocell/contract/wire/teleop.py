"""What the HTTP API says about teleoperation. The datagrams are in `servocell.teleop.samples`."""

from servocell.contract.wire.base import Uint32, Uint64, Wire

TELEOP_SOCKET_NAME = "teleop.sock"  # beside the control socket
UNAVAILABLE = "teleop_unavailable"
UNAUTHORISED = "teleop_unauthorised"


class TeleopPath(Wire):
    """`address` is HOST:PORT, dds:DOMAIN/TOPIC or shm:SOCKET. The keys are 64 hex digits."""

    address: str
    command_key: str
    observation_key: str


class TeleopLink(Wire):
    """All that a sender needs. Its keys are secret, and die with the link."""

    id: Uint32
    robot: Uint64
    session: Uint64
    epoch: Uint64
    stream: Uint64
    timestamps: bool
    lifetime_ns: Uint64
    observation_age_ns: Uint64
    refresh_ns: Uint64
    max_clock_error_ns: Uint64
    time_of_day_ns: Uint64
    paths: list[TeleopPath]


class SafetyEvent(Wire):
    """`count` like events in a row, from `first_ns` to `latest_ns`."""

    kind: str
    detail: str
    epoch: Uint64
    count: Uint64
    first_ns: Uint64
    latest_ns: Uint64


class AdmittedCommand(Wire):
    """A command that passed admission at `time_ns`."""

    epoch: Uint64
    stream: Uint64
    sequence: Uint64
    kind: str
    time_ns: Uint64
    deadline_ns: Uint64


class TeleopStatus(Wire):
    """`verdicts` counts every copy since rt-control started. The lists are oldest first."""

    running: bool
    linked: bool
    paths: list[str]
    epoch: Uint64
    verdicts: dict[str, Uint64]
    history: list[AdmittedCommand]
    safety_events: list[SafetyEvent]
    safety_events_dropped: Uint64
