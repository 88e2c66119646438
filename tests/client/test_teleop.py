"""Teleoperation from the SDK and by gamepad, against real processes, and so in real time."""

import asyncio
import ctypes
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import servocell
from servocell import Stage, pki
from servocell.cli import teleop as command
from servocell.cli.main import run
from servocell.contract.codes import MotionMode
from tests.client.rig import LEASE_MS, MACHINE, fails, interrupted
from tests.daemons import eventually, running_cell
from tests.datagram_proxy import proxies_in_real_time
from tests.network import veth_namespace
from tests.proxy import Proxy
from tests.remote import remote_cell

PATIENT = "--teleop-lifetime-ms=1800", "--teleop-refresh-ms=20"
ON_LOOPBACK = """
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex>
  <Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>
"""


@pytest.fixture(scope="module")
def daemons():
    flags = *["--teleop-listen=0"] * 2, "--teleop-clock-error-ms=100", *PATIENT
    with remote_cell(MACHINE, flags) as running:
        yield running


@pytest.fixture
def proxies(cell):
    with proxies_in_real_time(cell.api.teleop_status().paths) as running:
        yield running


@contextmanager
def powered(cell, lease_ms=LEASE_MS):
    with cell, cell.control("test", lease_ms=lease_ms) as robot:
        robot.home()
        robot.power_on()
        yield robot


def through(proxies):
    return {"paths": [proxy.address for proxy in proxies], "shared_memory": False}


def drive(link, speed=0.01):
    """Until a command is applied, and the robot is seen to move."""
    start = link.target[0]
    eventually(lambda: link.set_velocity([speed]) and link.confirm() and link.target[0] != start)


def test_velocities_and_positions_move_the_robot_and_leaving_halts_it(cell, robot):
    with robot.teleop() as link:
        drive(link)
        assert link.stage(link.counts.sent) == Stage.APPLIED and link.lifetime == 1.8
        eventually(lambda: [one.alive for one in link.paths] == [True] * 3)
        assert link.paths[2].address.startswith("shm:")
        robot.halt()
        link.resume()
        eventually(lambda: link.set_position(link.target) and link.confirm())
        eventually(lambda: link.set_position({"turn": 0.2}) and abs(link.position[0] - 0.2) < 1e-4)
        assert link.target[1] == pytest.approx(0, abs=1e-5)
    assert cell.status().motion.mode == MotionMode.IDLE and not cell.api.teleop_status().linked
    with pytest.raises(ValueError, match="closed"):
        link.set_velocity([0.1])
    robot.move_to([0, 0])


def test_bad_commands_are_refused_by_name_and_the_link_goes_on(robot):
    with robot.teleop("turn") as link:
        with pytest.raises(ValueError, match="not one of this link's axes"):
            link.set_velocity([0, 0.1])
        with fails("outside_limits", "turn"):
            link.set_position([0.6])
        with fails("start_discontinuity", "turn"):
            eventually(lambda: link.set_position([0.4]) and link.confirm())
        drive(link)
    with pytest.raises(ValueError, match="an address for each"):
        robot.teleop(paths=["127.0.0.1:1"])


def test_a_halt_a_stop_and_a_loss_of_power_interrupt_until_resumed(cell, robot):
    with robot.teleop() as link:
        for reason, act in ("halt", robot.halt), ("stop", robot.stop):
            drive(link)
            act()
            robot.power_on()
            with interrupted(reason):
                link.set_velocity([0.01])
            link.resume()
        drive(link)
        cell.inject.power_loss()
        with interrupted("power_lost"):
            eventually(lambda: not link.set_velocity([0.01]))
        cell.inject.power_loss(active=False)


def test_with_http_and_a_path_gone_the_lease_lives_and_halt_stop_and_release_arrive(
    daemons, cell, proxies
):
    with (
        Proxy(daemons.port) as http,
        powered(servocell.connect(**daemons.access(port=http.port)), 3000) as robot,
        robot.teleop(**through(proxies)) as link,
        http.stalled(),
    ):
        proxies[0].loss = 1
        lapses_ns = cell.diagnostics().owner.deadline_host_ns + 500_000_000
        while time.monotonic_ns() < lapses_ns:
            drive(link)
        robot.halt()
        assert cell.status().core.armed and cell.status().motion.mode == MotionMode.IDLE
        robot.stop()
        assert not cell.status().core.armed
        assert robot.fence.generation == cell.diagnostics().owner.generation
        robot.close()
        assert cell.diagnostics().owner is None
        events = cell.api.teleop_status().safety_events  # Repeats of the Release may follow it.
        assert [one.kind for one in events if one.kind != "rejected"][-1] == "released"


def test_with_every_path_gone_stop_still_goes_by_http(cell, robot, proxies):
    with robot.teleop(**through(proxies)) as link:
        drive(link)
        for proxy in proxies:
            proxy.loss = 1
        robot.stop()
        assert not cell.status().core.armed and link.silence > 1
        for proxy in proxies:
            proxy.loss = 0


def test_a_link_too_slow_for_a_permit_is_refused_with_its_round_trip(cell, robot, proxies):
    for proxy in proxies:
        proxy.delay_s = 0.9
    with fails("link_too_slow", r"takes [12]\d{3}\.\d ms"):
        robot.teleop(**through(proxies))
    assert not cell.api.teleop_status().linked


def test_timestamps_work_only_from_a_clock_that_may_be_right(robot, monkeypatch):
    with robot.teleop(timestamps=True) as link:
        drive(link)
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + 3600 * 10**9)
    with fails("clock_untrusted", "allows 100 ms"):
        robot.teleop(timestamps=True)


def test_revoking_the_certificate_ends_control(daemons, cell):
    pki.issue_client(daemons.pki.path, "visitor")
    with powered(servocell.connect(**daemons.access("visitor"))) as robot, robot.teleop() as link:
        drive(link)
        pki.revoke(daemons.pki.path, "visitor")
        with fails("teleop_unauthorised", kind=servocell.ControlLost):
            eventually(lambda: not link.set_velocity([0.01]))
    assert not cell.status().core.armed


def test_asyncio_has_the_same_link(daemons):
    async def operate():
        async with (
            servocell.aio.connect(**daemons.access()) as cell,
            cell.control("test", lease_ms=LEASE_MS) as robot,
        ):
            await robot.home()
            await robot.power_on()
            async with robot.teleop() as link:
                while not (await link.set_position(link.target) and await link.confirm()):
                    await asyncio.sleep(0.01)
                assert link.counts.applied and len(link.paths) == 2

    asyncio.run(asyncio.wait_for(operate(), 120))


def test_a_dds_topic_is_a_path_by_itself(monkeypatch):
    monkeypatch.setenv("CYCLONEDDS_URI", ON_LOOPBACK)
    flags = "--teleop-listen=0", "--teleop-listen=dds:7/arm", *PATIENT
    with (
        veth_namespace() as net,
        net.entered(),
        running_cell(MACHINE, control_flags=flags) as own,
        powered(cell := servocell.connect(own.socket)) as robot,
        proxies_in_real_time(cell.api.teleop_status().paths[:1]) as [udp],
        robot.teleop(paths=[udp.address, None], shared_memory=False) as link,
    ):
        udp.loss = 1
        drive(link)
        assert link.paths[1][:2] == ("dds:7/arm", True)


class VirtualPad:
    """SDL's own, so the real layout and the real unplugging are tested."""

    BUMPER, B, RIGHT = 9, 1, 14

    def __init__(self):
        maps = Path("/proc/self/maps").read_text().split()
        self.sdl = sdl = ctypes.CDLL(next(word for word in maps if "/libSDL2-" in word))
        sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
        self.index = sdl.SDL_JoystickAttachVirtual(1, 6, 15, 0)
        self.handle = ctypes.c_void_p(sdl.SDL_JoystickOpen(self.index))

    def press(self, button, down=True):
        self.sdl.SDL_JoystickSetVirtualButton(self.handle, button, down)

    def push(self, axis, value):
        self.sdl.SDL_JoystickSetVirtualAxis(self.handle, axis, ctypes.c_int16(value))


@pytest.fixture
def by_gamepad(daemons, robot, monkeypatch):
    """Runs `rtctl teleop`. The script is resumed after each reading of the pad."""
    robot.close()
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    from pygame._sdl2 import controller

    def operate(script, *flags):
        pads, start, follow = [], controller.init, command.HoldToRun.follow
        monkeypatch.setattr(controller, "init", lambda: (start(), pads.append(VirtualPad())))
        steps = script(pads)
        monkeypatch.setattr(command.HoldToRun, "follow", lambda *a: (follow(*a), next(steps)))
        flags = flags or [f"--socket={daemons.socket}"]
        return run(["teleop", f"--lease-ms={LEASE_MS}", *flags])

    return operate


def test_the_gamepad_moves_only_while_the_bumper_is_held(by_gamepad, cell, capsys):
    def speeds():
        return [round(axis.commanded_velocity, 4) for axis in cell.diagnostics().axes]

    def script(pads):
        [pad] = pads
        pad.push(0, 32767)
        yield from range(5)
        pad.press(pad.BUMPER)  # with the stick already pushed
        yield from range(5)
        assert cell.status().motion.mode == MotionMode.IDLE
        pad.push(0, 3000)  # within the dead zone
        pad.press(pad.BUMPER, False)
        yield
        pad.press(pad.BUMPER)
        yield
        pad.push(1, -32768)
        while speeds() != [0, 0.25 * cell.axes.max_velocity[1]]:
            yield
        pad.press(pad.BUMPER, False)
        yield
        assert not cell.jog_status().open
        pad.press(pad.B)
        yield

    assert by_gamepad(script) == 0
    assert "applied" in capsys.readouterr().out and cell.diagnostics().owner is None
    assert run(["teleop-status", f"--socket={cell.api.endpoint}"]) == 0
    assert "halt" in capsys.readouterr().out


def test_unplugging_the_gamepad_halts_and_releases(by_gamepad, cell, capsys):
    def script(pads):
        [pad] = pads
        pad.press(pad.BUMPER)
        yield
        pad.push(0, 10_000)
        while not cell.diagnostics().axes[0].commanded_velocity:
            yield
        pad.sdl.SDL_JoystickDetachVirtual(pad.index)
        yield

    assert by_gamepad(script) != 0
    assert "unplugged" in capsys.readouterr().err and cell.diagnostics().owner is None


def test_a_link_that_comes_back_moves_nothing_until_a_new_press(by_gamepad, daemons, cell, proxies):
    def until(moving):
        while bool(cell.diagnostics().axes[0].commanded_velocity) != moving:
            yield

    def lose(share, seconds):
        for proxy in proxies:
            proxy.loss = share
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s:
            yield

    def press(pad):
        pad.push(0, 0)
        pad.press(pad.BUMPER, False)
        yield
        pad.press(pad.BUMPER)
        yield
        pad.push(0, 5500)
        yield from until(moving=True)

    def script(pads):
        [pad] = pads
        yield from press(pad)
        yield from lose(1, 3.7)  # two lifetimes
        yield from until(moving=False)
        yield from lose(0, 0.5)
        assert cell.status().motion.mode == MotionMode.IDLE
        yield from press(pad)
        pad.press(pad.B)
        yield

    assert by_gamepad(script, *daemons.flags(), *(f"--path={one.address}" for one in proxies)) == 0
