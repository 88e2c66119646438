"""The SDK over TLS, against a running cell and through a link that misbehaves."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import servocell
from servocell import pki
from servocell.contract.codes import JogReason, MotionMode
from tests.client.rig import LEASE_MS, MACHINE, fails, interrupted
from tests.daemons import eventually
from tests.proxy import Proxy
from tests.remote import free_port, remote_cell

LONG_AGO = datetime.now(UTC) - timedelta(days=400)


@pytest.fixture
def proxy(daemons):
    with Proxy(daemons.port) as running:
        yield running


@pytest.fixture
def cell(daemons, proxy):
    with servocell.connect(**daemons.access(port=proxy.port)) as connected:
        yield connected


@pytest.fixture
def beside(daemons):
    """The same cell by its socket, which no trouble on the link reaches."""
    with servocell.connect(daemons.socket) as connected:
        yield connected


def failure_of(access):
    with servocell.connect(**access) as cell, pytest.raises(servocell.TransportError) as failure:
        cell.status()
    return str(failure.value)


def records_since(cell, after):
    return np.concatenate([batch.records for batch in cell.telemetry_until_now(after)])


class Pendant:
    """Sends inputs, and notes the true deadline of each. On loopback the clock is the cell's."""

    def __init__(self, jog):
        self.jog = jog
        self.deadlines_ns = {}  # by sequence

    def send(self, velocity, lifetime):
        captured = time.perf_counter()
        if self.jog.set([velocity], lifetime, captured=captured):
            self.deadlines_ns[self.jog._sequence] = (captured + lifetime) * 1e9
        time.sleep(0.01)

    def hold(self, velocity, lifetime, until):
        while not until():
            self.send(velocity, lifetime)


def assert_no_input_outlived_its_deadline(records, deadlines_ns):
    """So the ramp starts in the first cycle after it. The last run of inputs is judged."""
    last = records[records["jog_generation"] == records["jog_generation"][-1]]
    driven = last[(last["jog_session_open"] == 1) & (last["jog_has_input"] == 1)]
    deadline_ns = deadlines_ns[int(driven["jog_source_sequence"][-1])]
    assert driven["t_ns"][-1] < deadline_ns
    after = last[last["seq"] > driven["seq"][-1]]
    assert after["jog_ramping"][0] and not after["jog_session_open"].any()
    assert after["armed"].all()


def test_moves_outputs_events_and_telemetry_work_as_they_do_locally(cell, robot):
    events, batches = cell.follow_events(), cell.follow_telemetry()
    robot.follow([0, 0.1], [[0], [0.001]])
    robot.run(servocell.write_program(np.tile(robot.target, (3, 1))))
    robot.set_output("gripper", True)
    robot.mark("remote")
    assert robot.position[0] == pytest.approx(0.001, abs=2 * robot.axes.tolerance[0])
    assert any(event.type == "telemetry_mark" for event in events)
    assert next(batches).axis_count == 2


def test_a_session_is_of_no_use_to_a_local_client(robot, beside):
    with fails("session_principal_mismatch"):
        beside.api.arm(robot.fence)


def test_a_stop_finds_a_connection_ready(robot, proxy):
    connections = proxy.accepted
    robot.stop()
    assert proxy.accepted == connections


def test_a_refused_certificate_is_named_with_the_cause(daemons, tmp_path):
    folder, access = daemons.pki, daemons.access()
    pki.issue_client(folder.path, "old", now=LONG_AGO)
    pki.issue_client(folder.path, "lost")
    pki.revoke(folder.path, "lost")
    assert "it expired on" in failure_of(daemons.access("old"))
    assert "revoked" in failure_of(daemons.access("lost"))
    other = pki.init(tmp_path / "other", "cell-a")
    cert, key = pki.issue_client(other.path, "stranger")
    assert "stranger.pem: it is not from the CA" in failure_of(access | {"cert": cert, "key": key})
    pki.resign_crl(folder.path, now=LONG_AGO)
    try:
        assert "CRL" in failure_of(access)
    finally:
        pki.resign_crl(folder.path)


def test_a_cell_that_cannot_be_trusted_is_told_nothing(daemons, tmp_path):
    folder, access = daemons.pki, daemons.access()
    other = pki.init(tmp_path / "other", "cell-a")
    assert "its certificate is not from the CA" in failure_of(access | {"ca": other.ca})
    try:
        pki.issue_server(folder.path, "localhost")
        assert "not for the host name '127.0.0.1'" in failure_of(access)
        pki.issue_server(folder.path, "127.0.0.1", now=LONG_AGO)
        pki.resign_crl(folder.path)
        assert "is not trusted: its certificate, or the CA's, has expired" in failure_of(access)
    finally:
        pki.issue_server(folder.path, "localhost,127.0.0.1")


def test_a_port_with_no_listener_says_so(daemons):
    assert "No cell answers" in failure_of(daemons.access(port=free_port()))


def test_bad_addresses_and_files_are_refused_before_connecting(daemons):
    folder, origin = daemons.pki, daemons.access()["address"]
    for change, message in [
        ({"address": origin.replace("https", "http")}, "https://HOST:PORT"),
        ({"address": f"{origin}/v1/status"}, "https://HOST:PORT"),
        ({"address": "https://127.0.0.1:port"}, "https://HOST:PORT"),
        ({"address": daemons.socket}, "go with an address"),
        ({"ca": None}, "needs ca, cert and key"),
        ({"ca": folder.server}, "not the certificate of a CA"),
        ({"ca": folder.index}, "not a CA certificate"),
        ({"key": folder.server_key}, "is not the key of"),
        ({"key": folder.ca}, "in PEM form"),
        ({"cert": folder.path / "none.pem"}, "cannot be read"),
    ]:
        with pytest.raises(ValueError, match=message):
            servocell.connect(**daemons.access() | change)


def test_a_lease_or_lifetime_too_short_for_the_link_is_refused(cell, proxy, beside):
    proxy.up_s = 0.03
    with fails("link_too_slow", "the lease must last at least"):
        cell.control("far", lease_ms=110)
    assert beside.diagnostics().owner is None
    with cell.control("far", lease_ms=LEASE_MS) as robot, fails("link_too_slow", "never count"):
        robot.jog(lifetime=0.03)


def test_an_input_waits_for_no_answer(robot, proxy, beside):
    with robot.jog(lifetime=2) as jog:
        eventually(lambda: jog.set([0.01]))
        with proxy.stalled():
            assert all(jog.set([0.01]) for _ in range(200))
        assert jog.confirm()
    assert beside.status().core.armed


@pytest.mark.parametrize(("up_s", "down_s"), [(0.04, 0), (0, 0.04)])
def test_delay_in_either_direction_never_lengthens_an_input(robot, proxy, beside, up_s, down_s):
    after = beside.telemetry_cursor()
    with robot.jog() as jog:
        proxy.up_s, proxy.down_s = up_s, down_s
        pendant = Pendant(jog)
        pendant.hold(0.2, 0.6, until=lambda: beside.position[0] > 0.01)
        eventually(lambda: beside.jog_status().state_reason == JogReason.EXPIRED)
        proxy.up_s = proxy.down_s = 0
    assert_no_input_outlived_its_deadline(records_since(beside, after), pendant.deadlines_ns)


def test_a_stall_brakes_in_time_and_its_burst_moves_nothing(robot, proxy, beside):
    after = beside.telemetry_cursor()
    with robot.jog() as jog:
        pendant = Pendant(jog)
        pendant.hold(0.2, 0.6, until=lambda: beside.position[0] > 0.01)
        with proxy.stalled():
            while beside.jog_status().state_reason != JogReason.EXPIRED:
                pendant.send(0.2, 2)  # still alive when they arrive
            held = beside.api.glance().target[0]
        time.sleep(0.2)
        assert beside.status().motion.mode == MotionMode.IDLE
        assert beside.api.glance().target[0] == held
        assert_no_input_outlived_its_deadline(records_since(beside, after), pendant.deadlines_ns)
        pendant.hold(-0.2, 0.6, until=lambda: beside.position[0] < held - 0.005)


def test_late_frames_move_nothing_though_the_jog_is_still_open(robot, proxy, beside):
    with robot.jog() as jog:
        eventually(lambda: jog.set([0], 2) and jog.confirm())
        expired = beside.jog_ingress().refused_by_reason[JogReason.EXPIRED]
        with proxy.stalled():
            sent = sum(jog.set([0.5], 0.1) for _ in range(20))
            time.sleep(0.1)
        ingress = beside.jog_ingress
        eventually(
            lambda: ingress().refused_by_reason[JogReason.EXPIRED] >= expired + sent > expired
        )
    assert robot.target[0] == 0


def test_a_cut_link_brakes_in_time_and_ends_the_jog_for_good(robot, proxy, beside):
    after = beside.telemetry_cursor()
    with robot.jog() as jog:
        pendant = Pendant(jog)
        pendant.hold(0.2, 2, until=lambda: beside.position[0] > 0.01)
        proxy.cut()
        eventually(lambda: beside.status().motion.mode == MotionMode.IDLE)
        for _ in range(2):
            with interrupted("link_lost"):
                jog.set([0.2], 2)
    assert_no_input_outlived_its_deadline(records_since(beside, after), pendant.deadlines_ns)


def test_a_jog_outlasts_its_first_calibration():
    age_ns = 1_000_000_000
    with (
        remote_cell(MACHINE, remote_jog_calibration_max_age_ns=age_ns) as daemons,
        servocell.connect(**daemons.access()) as cell,
        cell.control("test", lease_ms=LEASE_MS) as robot,
    ):
        robot.home()
        robot.power_on()
        with robot.jog() as jog:
            end_ns = time.monotonic_ns() + 1.5 * age_ns
            Pendant(jog).hold(0.01, 2, until=lambda: time.monotonic_ns() > end_ns)
            assert jog.confirm() and cell.jog_status().jog_generation == 1
        assert cell.jog_ingress().refused == 0
