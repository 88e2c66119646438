"""One API call for each command. Nothing renews the lease between commands but `acquire --hold`."""

import codecs
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from cyclopts import Parameter

from servocell.cli.failure import Failure
from servocell.cli.files import read_file
from servocell.cli.joints import Value, per_axis
from servocell.cli.options import DEFAULT_CALL, Call, Fenced, Uint32, Uint64
from servocell.client.api import Api
from servocell.client.errors import Error
from servocell.client.link import RENEWALS_PER_LEASE
from servocell.client.replies import data_of
from servocell.contract import wire
from servocell.contract.jog import JogFrame

Mask = Annotated[Uint32, Parameter(help="One bit for each axis: 63 or 0x3f is the first six.")]

_HOLD_POLL_S = 0.1
_MAX_IDENTITY_BYTES = 1 << 24  # room for the markers that come with it


def acquire(
    *,
    controller: str = "rtctl",
    pair_id: str | None = None,
    pair_revision: Uint64 | None = None,
    configuration_sha256: str | None = None,
    machine_sha256: str | None = None,
    lease_ms: Uint32 = 0,
    hold: bool = False,
    link: Call = DEFAULT_CALL,
) -> None:
    """Take control. The lease runs out within half a second unless it is renewed, or held.

    Parameters
    ----------
    controller
        The name that others see.
    pair_id
        Refuse any cell but one with this pair id.
    pair_revision
        Refuse any cell but one with this pair revision.
    configuration_sha256
        Refuse any cell but one with this configuration.
    machine_sha256
        Refuse any cell but one with this machine digest.
    lease_ms
        The lease to ask for, or 0 for the default. The cell may grant less.
    hold
        Go on renewing for other commands to use the session. Ctrl-C then halts and releases.
    """
    pins: dict[str, Any] = {
        "pair_id": pair_id,
        "pair_revision": pair_revision,
        "configuration_sha256": configuration_sha256,
        "machine_sha256": machine_sha256,
    }
    with link.cell() as cell:
        if not hold:
            binding = cell.binding(**pins)
            link.report(cell.api.acquire(controller, binding, lease_ms, request_id=link.request_id))
            return
        with (
            suppress(KeyboardInterrupt),
            cell.control(controller, lease_ms=lease_ms, **pins) as robot,
        ):
            link.report(cell.api.renew(robot.fence))
            while robot.fence:  # This raises once control has ended.
                time.sleep(_HOLD_POLL_S)


def renew(*, link: Fenced) -> None:
    """Move the deadline to one lease from now, and print the grant."""
    _call(link, Api.renew)


def release(*, link: Fenced) -> None:
    """Remove power at once, with no ramp, and end the session."""
    _call(link, Api.release)


def stop(*, link: Fenced) -> None:
    """Remove power at once, with no ramp. The session goes on under the generation printed."""
    _call(link, Api.stop)


def halt(*, link: Fenced) -> None:
    """Slow any motion to a stop. Power, Arm and the session are kept."""
    _call(link, Api.halt)


def set_speed(speed: float, /, *, link: Fenced) -> None:
    """Play trajectories and programs at this fraction of their pace, 0 to 1, for this session."""
    _call(link, Api.set_speed, speed)


def pause(*, link: Fenced) -> None:
    """Bring the running plan to rest on its path, or hold the next one at its start."""
    _call(link, Api.pause)


def resume(*, link: Fenced) -> None:
    """Let a paused plan go on."""
    _call(link, Api.resume)


def enable(*, axis_mask: Mask, link: Fenced) -> None:
    """Start powering the drives. Motion also needs 'arm'."""
    _call(link, Api.enable, axis_mask)


def arm(*, link: Fenced) -> None:
    """Permit motion on the enabled axes."""
    _call(link, Api.arm)


def home(*, axis_mask: Mask, link: Fenced) -> None:
    """Run the drives' native Home. On many drives this calls the present pose zero."""
    with _renewing(link) as api:
        try:
            link.report(api.home(link.fence, axis_mask, request_id=link.request_id))
        except KeyboardInterrupt:
            api.stop(link.fence)  # The drives would otherwise carry on with it.
            raise


def restore_anchor(*, axis_mask: Mask, link: Fenced) -> None:
    """Restore Home from the absolute encoders and the saved anchors, without moving."""
    with _renewing(link) as api:
        link.report(api.restore_anchor(link.fence, axis_mask, request_id=link.request_id))


def recovery_status(*, link: Fenced) -> None:
    """List the latched faults and what each needs. The cell must be without power."""
    _call(link, Api.recovery_status)


def reset_fault(*, axis_mask: Mask = 0, link: Fenced) -> None:
    """Reset the faults of the axes in the mask (0 is all). This ends the session."""
    with _renewing(link) as api:
        link.report(api.reset_fault(link.fence, axis_mask, request_id=link.request_id))


def prepare(*, axis_mask: Mask, file: Path, identity: Path | None = None, link: Fenced) -> None:
    """Upload a list of points, and print its handle.

    Parameters
    ----------
    file
        A JSON array of points, each with time_ns, position and optionally velocity.
    identity
        A JSON file with an identity, which 'start' must then repeat.
    """
    with _renewing(link) as api:
        text = read_file(file, wire.MAX_TRAJECTORY_BYTES).removeprefix(codecs.BOM_UTF8).strip()
        if not (text.startswith(b"[") and text.endswith(b"]")):
            raise Failure(f'{file}: it must be a JSON array of {{"time_ns": 0, "position": [...]}}')
        points: Any = msgspec.Raw(text)  # Decoding a large file would hold up the renewals.
        named = _identity(identity) if identity else None
        link.report(
            api.prepare_trajectory(link.fence, axis_mask, points, named, request_id=link.request_id)
        )


def start(*, handle: Uint64, file: Path | None = None, link: Fenced) -> None:
    """Start a prepared list of points. The reply does not wait for its end.

    Parameters
    ----------
    handle
        The handle that 'prepare' printed.
    file
        The identity that it was prepared with, if any.
    """
    _call(link, Api.start_trajectory, handle, _identity(file) if file else None)


def discard(*, handle: Uint64, link: Fenced) -> None:
    """Free the slot of a handle that has not been started."""
    _call(link, Api.discard_trajectory, handle)


def program_prepare(*, file: Path, link: Fenced) -> None:
    """Upload a .rdt file, and print the identity that 'program-start' needs."""
    with _renewing(link) as api:
        link.report(api.prepare_program(link.fence, read_file(file, wire.MAX_PROGRAM_BYTES)))


def program_start(*, file: Path, link: Fenced) -> None:
    """Start the prepared program. The reply does not wait for its end.

    Parameters
    ----------
    file
        Its identity as JSON, or all that 'program-prepare --json' printed.
    """
    _call(link, Api.start_program, _identity(file))


def io_arm(*, link: Fenced) -> None:
    """Permit outputs, until the next Stop or loss of power."""
    _call(link, Api.io_arm)


def io_disarm(*, link: Fenced) -> None:
    """Switch all outputs off until I/O is armed again."""
    _call(link, Api.io_disarm)


def set_output(name: str, value: Literal["on", "off"], /, *, link: Fenced) -> None:
    """Switch an output. 'on' lapses after the output's expiry time, at most a second."""
    _call(link, Api.set_outputs, {name: value == "on"})


def mark(label: str, *, link: Fenced) -> None:
    """Record a telemetry_mark event with this label, of at most 128 bytes."""
    _call(link, Api.mark_telemetry, label)


def begin_jog(*, axis_mask: Mask, link: Fenced) -> None:
    """Open a jog, and print its generation as 'handle'. It ends unless input follows in time."""
    with link.cell() as cell:
        incarnation, origin_ns, deadline_ns = _longest_input(cell.api, link.fence)
        timing = origin_ns, deadline_ns, incarnation
        link.report(cell.api.begin_jog(link.fence, axis_mask, *timing, request_id=link.request_id))


def update_jog(*velocity: Value, jog_generation: Uint64, sequence: Uint64, link: Fenced) -> None:
    """Send one velocity, which lasts as long as the cell allows. There is no reply: see jog-status.

    Parameters
    ----------
    velocity
        As for 'rtctl jog'.
    jog_generation
        The handle that 'begin-jog' printed.
    sequence
        Higher than that of the last input.
    """
    with link.cell() as cell:
        axes = cell.axes
        rates, mask = axes.spread(per_axis(axes, velocity), "velocity")
        incarnation, origin_ns, deadline_ns = _longest_input(cell.api, link.fence)
        frame = JogFrame(
            grant_generation=link.generation,
            jog_generation=jog_generation,
            source_sequence=sequence,
            origin_host_ns=origin_ns,
            deadline_host_ns=deadline_ns,
            axis_mask=mask,
        )
        frame.session_id[:] = bytes.fromhex(link.session)
        frame.clock_incarnation[:] = bytes.fromhex(incarnation)
        frame.velocity[: len(rates)] = rates.tolist()
        cell.api.update_jog(frame)
        if link.remote:  # The jog ends with the connection.
            time.sleep(max(0, deadline_ns - origin_ns) / 1e9)


def end_jog(*, jog_generation: Uint64, link: Fenced) -> None:
    """End the jog with this generation, which 'begin-jog' printed as its handle."""
    _call(link, Api.end_jog, jog_generation)


def legacy_jog(*velocity: Value, timeout_ms: Uint32 = 250, link: Fenced) -> None:
    """Send velocities, written as for 'rtctl jog', that last 250 ms at most."""
    with link.cell() as cell:
        axes = cell.axes
        rates, mask = axes.spread(per_axis(axes, velocity), "velocity")
        link.report(cell.api.jog(link.fence, mask, rates, timeout_ms, request_id=link.request_id))


def _call(link: Fenced, operation: Callable[..., wire.Response[Any]], *arguments: object) -> None:
    with link.cell() as cell:
        link.report(operation(cell.api, link.fence, *arguments, request_id=link.request_id))


@contextmanager
def _renewing(link: Fenced) -> Iterator[Api]:
    """For a call that may outlast the lease. If renewal fails, the call itself says why."""
    finished = threading.Event()

    def keep_alive(api: Api) -> None:
        pause_s = 0.0
        with suppress(Error):
            while not finished.wait(pause_s):
                pause_s = data_of(api.renew(link.fence)).lease_ms / 1e3 / RENEWALS_PER_LEASE

    with link.cell() as cell:
        threading.Thread(target=keep_alive, args=[cell.api], daemon=True).start()
        try:
            yield cell.api
        finally:
            finished.set()


def _longest_input(api: Api, fence: wire.Fence) -> tuple[str, int, int]:
    """The clock's incarnation, the time, and the latest deadline that an input may have."""
    lifetime_ns = api.describe().max_jog_input_age_ns
    lease_end_ns = data_of(api.renew(fence)).deadline_host_ns
    clock = api.jog_clock()
    return clock.incarnation, clock.now_host_ns, min(clock.now_host_ns + lifetime_ns, lease_end_ns)


def _identity(file: Path) -> wire.Identity:
    try:
        fields = msgspec.json.decode(
            read_file(file, _MAX_IDENTITY_BYTES).decode("utf-8-sig"), type=dict
        )
        return msgspec.convert(fields.get("identity", fields), wire.Identity)
    except (ValueError, RecursionError) as error:
        raise Failure(f"{file}: this is not an identity in JSON: {error}") from None
