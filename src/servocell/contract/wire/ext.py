"""servocell's own additions, under `/v1/ext/`. Enumerations travel as lower-case names."""

from urllib.parse import quote

from servocell.contract.injection import Injection
from servocell.contract.wire.base import Uint32, Uint64, Wire
from servocell.contract.wire.envelope import Envelope

EXPLANATION_HEADER = "Servocell-Explanation"
MAX_EXPLANATION_CHARACTERS = 600


def encode_explanation(text: str) -> str:
    """The header's value. `urllib.parse.unquote` reverses it."""
    return quote(text[:MAX_EXPLANATION_CHARACTERS], safe=" :;,()/=`'", errors="replace")


class ExtRequest(Envelope):
    """The body of `POST /v1/ext/control`. Each operation takes only some of the fields.

    `keep` restarts the expiry of the outputs that it names if they are on, and switches none on.
    """

    outputs: dict[str, bool] | None = None
    keep: list[str] | None = None
    injection: Injection | None = None
    speed: float | None = None
    axis_mask: Uint32 = 0
    source_origin_host_ns: Uint64 = 0
    deadline_host_ns: Uint64 = 0
    clock_incarnation: str = ""


class ExtAxisDescription(Wire):
    """`home_position` is what Home calls the drive's reference.

    A commissioning jog keeps within `commissioning_velocity`, and within `commissioning_distance`
    of where it began. `urdf_joint` is the joint of `robot.urdf` that the axis drives, if any.
    A stream's first target must be within `stream_tolerance` of the held position.
    """

    id: str
    home_position: float
    absolute_encoder: bool
    commissioning_velocity: float
    commissioning_distance: float
    urdf_joint: str | None
    max_jerk: float | None
    jog_jerk: float | None
    stream_tolerance: float


class ExtDescription(Wire):
    """What a client needs to bind to a cell, to home it safely, and to draw it.

    `meshes` gives the path of the resource for each mesh filename of the URDF that is served.
    """

    pair_id: str
    pair_revision: Uint64
    anchors_kept: bool
    can_inject: bool
    axes: list[ExtAxisDescription]
    meshes: dict[str, str]


class Owner(Wire):
    """Who has control."""

    controller: str
    generation: Uint64
    lease_ms: int
    deadline_host_ns: Uint64


class PowerRemoval(Wire):
    """Why the core last took power away. `axis` is empty where no one axis caused it."""

    cause: str
    axis: str
    time_ns: Uint64
    explanation: str


class LatchedFault(Wire):
    """A fault bit, and the first thing that tripped it: `value` against `bound`, in `unit`."""

    bit: Uint32
    name: str
    axis_mask: Uint32
    axis: str
    time_ns: Uint64
    value: float
    bound: float
    unit: str
    recovery: str
    explanation: str


class AxisDiagnostics(Wire):
    """`drive_state` is the CiA402 state. `explanation` says why the axis is not ready."""

    id: str
    commanded_position: float
    commanded_velocity: float
    drive_state: str
    readiness: str
    explanation: str


class BusDiagnostics(Wire):
    """`problem` says why the bus went down, until it is back and the fault is reset.

    The rest is the cycle against the distributed clock, and zero without one. A slip is a SYNC0
    period that got no frame, or one too many.
    """

    state: str
    working_counter: Uint32
    expected_working_counter: Uint32
    problem: str
    clock_locked: bool
    clock_error_ns: int
    clock_drift_ppm: float
    sync_slips: Uint64


class Playback(Wire):
    """The speed override and the pause, as asked for.

    `rate` is how fast the running plan's clock goes just now: 1 as planned, 0 at rest or with none.
    """

    speed: float
    paused: bool
    rate: float


class Diagnostics(Wire):
    """Why the cell is as it is. `last_halt` is `none`, `on_path` or `per_axis`.

    `recorder_problem` says why the flight recorder lost its last recording.
    """

    time_ns: Uint64
    owner: Owner | None
    power_removal: PowerRemoval | None
    faults: list[LatchedFault]
    last_halt: str
    playback: Playback
    lost_frames: Uint64
    bus: BusDiagnostics
    axes: list[AxisDiagnostics]
    recorder_problem: str = ""
