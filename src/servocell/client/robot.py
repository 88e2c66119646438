"""A cell under our control."""

import atexit
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from servocell.client import homing
from servocell.client.axes import Axes, Axis, PerAxis, Selection, Vector
from servocell.client.cartesian.kinematics import Kinematics, load_kinematics
from servocell.client.cartesian.pose import Pose
from servocell.client.closing import Closing
from servocell.client.commissioning import CommissioningJog
from servocell.client.errors import Error, Refused
from servocell.client.glance import Glance
from servocell.client.homing import HomeOutcome
from servocell.client.jog import Jog
from servocell.client.launch import Launch
from servocell.client.move import Move
from servocell.client.outputs import Outputs
from servocell.client.paths.waypoints import Waypoints
from servocell.client.replies import data_of
from servocell.client.session import Session
from servocell.client.stream import Stream
from servocell.client.trajectory import from_samples
from servocell.contract import explain
from servocell.contract.codes import Gate
from servocell.contract.reasons import Reason
from servocell.contract.wire import Fence, RecoveryStatus

if TYPE_CHECKING:  # It loads the cipher, which no other use of a robot needs.
    from servocell.client.teleop import Teleop

_READY = Gate.READY.name.lower()


class Robot(Closing):
    """Made by `cell.control`. The lease is renewed in the background until it is closed.

    Give motion from one thread at a time. Any thread may call `halt`, `stop`, `pause`, `resume`
    and `set_speed`, which wait for nothing else. Positions are in rad or m; axes are named, or
    given by index.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._api = session.api
        self._outputs = Outputs(session)
        self._move: Move | None = None
        atexit.register(self.close)

    def __repr__(self) -> str:
        return f"<Robot at {self._api.endpoint}>"

    def close(self) -> None:
        """Halt, wait for standstill, and only then release, which removes power."""
        atexit.unregister(self.close)
        lease = self._session.lease
        if lease.loss_reported:
            return
        try:
            self.halt()
        except BaseException:
            with suppress(Error):
                lease.release()
            raise
        lease.release()

    @property
    def axes(self) -> Axes:
        """Names and limits."""
        return self._session.axes

    @property
    def fence(self) -> Fence:
        """The present session and generation, for calls to `cell.api`."""
        self._session.lease.check()
        return self._session.lease.fence

    @property
    def position(self) -> Vector:
        """Where each axis is measured to be."""
        return self._api.glance().position

    @property
    def target(self) -> Vector:
        """Where each axis is told to be. The next motion starts from here."""
        return self._api.glance().target

    # The tool

    @property
    def kinematics(self) -> Kinematics:
        """Of the tool in use: the one that the URDF suggests, unless `set_tool` was called."""
        return self._session.kinematics

    @property
    def pose(self) -> Pose:
        """Where the tool is measured to be, in the frame of the URDF's root."""
        return self.kinematics.pose(self.position)

    def set_tool(
        self, link: str | None = None, offset: Pose | None = None, position_only: bool = False
    ) -> None:
        """Choose what `pose`, `move_linear` and `set_twist` are about, as in `cell.kinematics`."""
        self._session.kinematics = load_kinematics(
            self._api, self.axes, link, offset, position_only
        )

    # Home and power

    def home(self, axes: Selection = None, rezero: bool = False) -> dict[str, HomeOutcome]:
        """See that the axes (by default, all that can be homed) have a Home, and say how.

        A valid Home is kept; else the saved anchor is restored; else native Home runs. That can
        move the zero, so on a live cell it needs `rezero=True`: without it the refusal is
        `rezero_required`, and lists its `.axes`.
        """
        described = self._session.description.axes
        homeable = sum(1 << one.index for one in described if one.native_home or one.require_home)
        return homing.home(
            self._session, homeable if axes is None else self.axes.mask(axes), rezero
        )

    def native_home(self, axes: Selection) -> None:
        """Run the drives' own Home even where Home is valid. This can move the zero."""
        homing.native_home(self._session, self.axes.mask(axes))

    def power_on(self, axes: Selection = None, timeout: float = 10.0) -> None:
        """Enable, arm, and wait until the axes are ready. A failure leaves nothing enabled."""
        session, mask = self._session, self.axes.mask(axes)
        with session.lease.fenced() as fence:
            before = homing.wait_until_verified(session, mask)
            if before.core.armed and not self._unready(before, mask):
                return
            self._api.enable(fence, mask)
            try:
                self._api.arm(fence)
                self._wait_until_ready(mask, before.time_ns, timeout)
            except BaseException:
                with suppress(Error):
                    if self._api.glance().core.axis_enable_mask:
                        self.power_off()
                raise

    def power_off(self) -> None:
        """Halt, wait for standstill, then remove power and switch outputs off. Control is kept."""
        self.halt()
        self.stop()

    def halt(self, wait: bool = True) -> None:
        """Slow to a stop and hold there with power. With `wait`, return at standstill."""
        self._session.halt()
        if wait:
            self._session.come_to_rest()
            self._conclude_move()

    def stop(self) -> None:
        """Remove power at once, with no ramp. This is not an emergency stop."""
        self._session.lease.stop()

    # Motion

    def move_to(self, position: PerAxis, speed: float | None = None, wait: bool = True) -> Move:
        """Move in a straight line in joint space. Axes that are left out hold.

        `position` is for the first axes in order, or a dict by axis. `speed` is a fraction of the
        limits: by default 1 in a simulation and 0.1 on a live cell.
        """
        target, mask = self.axes.spread(position, "position")
        return self._launched(self._launch().move(target, mask, speed), wait)

    def move_through(
        self, waypoints: Waypoints, speed: float | None = None, wait: bool = True
    ) -> Move:
        """Move along a smooth path through the waypoints, and stop at the last.

        Each is a position as for `move_to`; an axis that one leaves out stays where it was.
        Between two waypoints no axis swings past either. `speed` is as for `move_to`.
        """
        return self._launched(self._launch().through(waypoints, speed), wait)

    def move_linear(
        self,
        pose: Pose | ArrayLike,
        speed: float | None = None,
        wait: bool = True,
        *,
        velocity: float | None = None,
    ) -> Move:
        """Move the tool in a straight line to a Pose, or to (x, y, z) without turning it.

        A line that cannot be followed to its end is refused before anything moves. `speed` is as
        for `move_to`, and `velocity` also limits the tool, in m/s.
        """
        return self._launched(self._launch().linear(pose, speed, velocity), wait)

    def follow(
        self,
        times: ArrayLike,
        positions: PerAxis,
        velocities: PerAxis | None = None,
        *,
        outputs: Iterable[tuple[float, str, bool]] = (),
        wait: bool = True,
    ) -> Move:
        """Play your own trajectory as it is timed. It must start where the robot is.

        `times` is in seconds. `positions` and `velocities` have one row for each time, or are
        dicts of columns by axis. The curve is cubic with velocities, and linear without. Each of
        `outputs` is (one of the times, an output's name, its value).
        """
        markers = [(time, self._outputs.index(name), _flag(on)) for time, name, on in outputs]
        launch = self._launch()
        trajectory = from_samples(self.axes, launch.start, times, positions, velocities, markers)
        return self._launched(launch.trajectory(trajectory), wait)

    def run(self, program: bytes | str | os.PathLike[str], wait: bool = True) -> Move:
        """Play a .rdt program, given as a path or as bytes. It must start where the robot is."""
        launch = self._launch()
        rdt = Path(program).read_bytes() if isinstance(program, str | os.PathLike) else program
        return self._launched(launch.program(rdt), wait)

    def jog(self, axes: Selection = None, lifetime: float | None = None) -> Jog:
        """Velocity control of `axes` (by default, all that have power), for a `with` block.

        Each input lasts `lifetime` seconds, 0.1 by default; then the robot slows to a stop.
        """
        self._conclude_move()
        return Jog(self._session, axes, lifetime)

    def stream(self, axes: Selection = None, lifetime: float | None = None) -> Stream:
        """Position control of `axes` (by default, all that have power), for a `with` block.

        Each target lasts `lifetime` seconds, 0.25 by default; then the robot slows to a stop.
        """
        self._conclude_move()
        return Stream(self._session, axes, lifetime)

    def commissioning_jog(self, axis: Axis, lifetime: float | None = None) -> CommissioningJog:
        """Move one axis slowly and a short way, with or without Home, for a `with` block.

        The cell must be without power. The axis has it from the first input until the jog ends,
        which it also does when an input runs out.
        """
        self._conclude_move()
        return CommissioningJog(self._session, axis, lifetime)

    def teleop(
        self,
        axes: Selection = None,
        *,
        paths: Sequence[str | None] | None = None,
        shared_memory: bool = True,
        timestamps: bool = False,
    ) -> "Teleop":
        """Drive `axes` (by default, all that have power) over redundant paths, for a `with` block.

        `paths` says where the cell's paths can be reached from here, in its order: HOST:PORT,
        HOST:PORT@LOCAL to send from one of this machine's addresses, or None for where the cell
        says. On the cell's own host, shared memory is one more. With `timestamps`, freshness rests
        on synchronised clocks, not on the robot's permits.
        """
        from servocell.client.teleop import Teleop

        self._conclude_move()
        return Teleop(self._session, axes, paths, shared_memory, timestamps)

    # Speed override and pause

    @property
    def speed(self) -> float:
        """The override that `set_speed` has set."""
        return self._api.diagnostics().playback.speed

    @property
    def paused(self) -> bool:
        """From `pause` until `resume`, a Halt or any removal of power."""
        return self._api.diagnostics().playback.paused

    def set_speed(self, speed: float) -> None:
        """Play the running move, and all later ones, at this fraction of their pace: 0 to 1.

        They keep their paths. A jog is not affected.
        """
        if not 0 <= speed <= 1:
            raise ValueError(f"speed is a fraction of the planned pace, 0 to 1, not {speed!r}.")
        self._session.set_speed(float(speed))

    def pause(self, wait: bool = True) -> None:
        """Bring the running move to rest on its path, with power. With `wait`, return at rest.

        Between moves, it holds the next one at its start, and lets no jog or stream begin. One
        that is running cannot be paused.
        """
        with self._session.lease.fenced() as fence:
            self._api.pause(fence)
        if wait:
            self._session.wait_for_pause()

    def resume(self) -> None:
        """Go on from where `pause` left the move."""
        with self._session.lease.fenced() as fence:
            self._api.resume(fence)

    # Faults

    def recovery_status(self) -> RecoveryStatus:
        """The latched faults and what each needs. The cell must be without power."""
        with self._session.lease.fenced() as fence:
            return data_of(self._api.recovery_status(fence))

    def reset_fault(self, axes: Selection = None) -> RecoveryStatus:
        """Clear the latched faults. Afterwards `home` and `power_on` bring the robot back.

        The cell ends the session at a reset, even one that it refuses, so this acquires a new one.
        """
        session, mask = self._session, self.axes.mask(axes)
        self._conclude_move()
        submitted = False
        try:
            with session.lease.fenced() as fence:
                response = self._api.reset_fault(fence, mask)
            submitted = True
            return data_of(response)
        except Refused as refusal:
            submitted = bool(refusal.response and refusal.response.native_result)
            raise
        finally:
            if submitted:
                session.lease.end(Reason.FENCE.value, "A fault reset has ended the session.")
                session.reacquire()

    # Cell I/O and telemetry

    def io_arm(self) -> None:
        """Permit outputs. The first use of one does this by itself; after a disarm, you must."""
        self._outputs.arm()

    def io_disarm(self) -> None:
        """Switch every output off, and withdraw the permission."""
        self._outputs.disarm()

    def set_output(self, name: str, value: bool) -> None:
        """Switch an output. It stays on while this Robot has control, unless I/O is disarmed."""
        self._outputs.set(name, _flag(value))

    def mark(self, label: str) -> None:
        """Put a labelled `telemetry_mark` in the event log."""
        with self._session.lease.fenced() as fence:
            self._api.mark_telemetry(fence, label)

    def _unready(self, status: Glance, mask: int) -> dict[str, Gate]:
        readiness = {self.axes.names[i]: status.axes[i].readiness for i in self.axes.indices(mask)}
        return {name: Gate[gate.upper()] for name, gate in readiness.items() if gate != _READY}

    def _wait_until_ready(self, mask: int, since_ns: int, timeout: float) -> None:
        for status in self._session.watch(timeout):
            if not status.core.armed or mask & ~status.core.axis_enable_mask:
                raise self._session.interruption(since_ns)
            if not (unready := self._unready(status, mask)):
                return
        gates = ". ".join(explain.gate(gate, name) for name, gate in unready.items())
        raise Refused(Reason.NOT_READY.value, f"Not ready in {timeout:g} s. {gates}", unready)

    def _launch(self) -> Launch:
        self._conclude_move()
        return Launch(self._session, self._outputs)

    def _launched(self, move: Move, wait: bool) -> Move:
        self._move = move
        if wait:
            move.wait()
        return move

    def _conclude_move(self) -> None:
        """Settle how the last move ended, before later events can hide the cause."""
        if self._move and self._move.done:
            self._move = None


def _flag(value: object) -> bool:
    """Text such as "off" is true to Python, and must not switch an output on."""
    if value not in (False, True):
        raise ValueError(f"An output is True or False, not {value!r}.")
    return bool(value)
