import hashlib
import itertools

import numpy as np
import pytest

import servocell
from servocell.client import address
from servocell.contract.wire import Point
from tests.client.rig import LEASE_MS, before, fails
from tests.daemons import running_cell


def test_telemetry_is_asked_for_again_while_the_cell_is_busy(cell, monkeypatch):
    def refuse():
        raise servocell.Refused("telemetry_busy", "Wait.")

    before(monkeypatch, cell.api, "telemetry", refuse)
    assert len(cell.telemetry().records)


def test_the_first_script_runs_on_the_built_in_cell():
    with running_cell() as daemons, servocell.connect(daemons.socket) as cell:
        with cell.control("my-app") as robot:
            robot.home()
            robot.power_on()
            robot.move_to([0.5, -1, 1, 0, 0, 0])
            with robot.jog() as jog:
                jog.set([0.1, 0, 0, 0, 0, 0])
            assert cell.status().core.armed
        assert cell.position == pytest.approx([0.5, -1, 1, 0, 0, 0, 0, 0, 0], abs=0.02)
        assert cell.diagnostics().owner is None

        listed = {one.path: one.sha256 for one in cell.describe().robot.resources}
        assert hashlib.sha256(cell.resource("robot.urdf")).hexdigest() == listed["robot.urdf"]
        with fails("resource_unknown"):
            cell.resource("gripper.stl")
        with fails("resource_unknown"):
            cell.api.resource("0" * 64)


def test_events_can_be_polled_and_followed(cell, robot):
    following = cell.follow_events()
    robot.mark("a\nb ü")
    mark = next(event for event in following if event.mark)
    assert mark.mark.label == "a\nb ü"
    assert cell.events(mark.sequence - 1)[0] == mark
    with fails("event_cursor_ahead"):
        next(cell.follow_events(2**40))


def test_lost_events_are_reported_exactly(cell, robot):
    after = cell.api.events().latest_sequence
    for _ in range(300):
        cell.api.renew(robot.fence)
    for events in cell.events(after), itertools.islice(cell.follow_events(after), 200):
        loss, *kept = events
        assert loss.events_dropped.first_lost_sequence == after + 1
        assert [event.sequence for event in kept[:199]] == [
            loss.events_dropped.last_lost_sequence + 1 + i for i in range(199)
        ]


def test_telemetry_shows_a_move_in_every_cycle(cell, robot):
    after = cell.telemetry_cursor()
    robot.move_to([0.01])
    batch = cell.telemetry(after)
    assert batch.records["seq"][0] == after + 1 and batch.axes.shape[1] == 2
    counts = batch.axes["target"][:, 0]
    assert abs(counts[-1] - counts[0]) == pytest.approx(0.01 / cell.axes.resolution[0], abs=1)
    streamed = np.concatenate(
        [one.records["seq"] for one in itertools.islice(cell.follow_telemetry(after), 4)]
    )
    assert streamed.tolist() == list(range(after + 1, after + 1 + len(streamed)))
    with fails("telemetry_cursor_ahead"):
        cell.telemetry(2**40)


@pytest.mark.parametrize(
    "pin",
    [
        {"pair_id": "cell-b"},
        {"pair_revision": 2},
        {"machine_sha256": "0" * 64},
        {"configuration_sha256": "0" * 64},
    ],
)
def test_control_is_refused_if_the_cell_is_not_the_pinned_one(cell, pin):
    with fails("authority_binding_mismatch"):
        cell.control("test", **pin)


def test_a_second_controller_is_told_who_has_control(cell, robot):
    with fails("control_already_owned", "test"):
        cell.control("other")


def test_a_cell_that_was_not_named_moves_only_if_it_is_a_simulation(
    daemons, cell, request, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(address, "INSTALLED_SOCKET", daemons.socket)
    with servocell.connect() as unnamed, unnamed.control("test", lease_ms=LEASE_MS) as robot:
        robot.home()
        robot.power_on()
        assert cell.status().core.armed

    request.getfixturevalue("seems_live")
    with servocell.connect() as unnamed:
        with fails("cell_not_named"):
            unnamed.control("test")
        with cell.control("named", lease_ms=LEASE_MS) as robot:
            with fails("cell_not_named"):
                unnamed.api.enable(robot.fence, 1)
            fence = robot.fence
            assert unnamed.api.stop(fence).data.generation > fence.generation


def test_single_operations_take_an_explicit_fence(cell, robot):
    api, fence = cell.api, robot.fence
    first = api.mark_telemetry(fence, "once", request_id="mark-1")
    assert api.mark_telemetry(fence, "once", request_id="mark-1") == first
    assert api.mark_telemetry(fence, "twice").sequence > first.sequence

    points = [Point(0, robot.target), Point(10**9, robot.target)]
    prepared = api.prepare_trajectory(fence, 3, points)
    assert prepared.data.state == "prepared"
    api.discard_trajectory(fence, prepared.handle)
    with fails("handle_discarded"):
        api.start_trajectory(fence, prepared.handle)

    assert api.jog(fence, 1, np.array([0.01, 0]), 250).sequence
    for reserved in "abort", "readiness":
        with fails("capability_unimplemented"):
            api.command(reserved, fence)


def test_every_operation_of_the_cell_has_its_method(cell):
    names = {capability.name for capability in cell.describe().capabilities}
    assert len(names) == 33
    assert names - set(dir(cell.api)) == {"subscribe_events", "abort", "readiness"}
