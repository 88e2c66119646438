import asyncio

import numpy as np

from servocell.contract.codes import CommandReason
from servocell.contract.rdt import Marker, Segment, write_program
from servocell.contract.wire import MAX_PROGRAM_BYTES
from tests.contract.rdt.bad_files import BAD_FILES
from tests.control.served import (
    head,
    owned,
    powered,
    program,
    provokes,
    read_answer,
    seen,
    smooth,
    with_io,
)
from tests.rig import axis, machine


async def execution(api):
    return (await api.status())["execution"]


@provokes("program_identity_mismatch")
async def test_a_program_runs_through_its_segments():
    async with powered() as api:
        await api.refused("program_identity_mismatch", "start_program", identity={})
        data = write_program([Segment(*smooth()), Segment(*smooth(start=0.01))])
        prepared = (await api.upload(data)).accepted()["data"]
        identity = prepared["identity"]
        assert (prepared["samples"], prepared["normalised_samples"]) == (42, 41)
        assert (await api.get("/v1/describe"))["program"] == prepared
        assert (await execution(api))["state"] == "prepared"
        other = identity | {"plan_revision": 9}
        await api.refused("program_identity_mismatch", "start_program", identity=other)

        sequence = (await api.do("start_program", identity=identity))["sequence"]
        running = await execution(api)
        assert (running["state"], running["segment"], running["generation"]) == ("executing", 0, 1)
        assert (running["identity"], running["native_sequence"]) == (identity, sequence)
        await api.refused("program_already_executing", "start_program", identity=identity)
        for body in b"not even looked at", b"":
            (await api.upload(body)).refused("program_already_executing")
        await api.refused("mode_conflict", "jog", axis_mask=1, velocity=[0, 0], timeout_ms=10)
        await asyncio.sleep(0.25)
        assert (await execution(api))["segment"] == 1

        done = (await api.idle())["execution"]
        assert (done["state"], done["segment"], "error" in done) == ("completed", 1, False)
        await api.refused("handle_consumed", "start_program", identity=identity)
        assert "program" not in await api.get("/v1/describe")


@provokes("native_execution_failed")
async def test_the_execution_state_says_how_a_program_ended():
    async with powered() as api:
        await api.load()
        await api.do("discard_trajectory", handle=1)
        assert (await execution(api))["state"] == "discarded"
    for end, state in (
        (lambda api: api.do("halt"), "cancelled"),
        (lambda api: api.do("stop"), "cancelled"),
        (lambda api: api.do("release"), "released"),
        (lambda api: api.inject("drive_alarm", axis=0), "faulted"),
        (lambda api: api.inject("power_loss"), "faulted"),
    ):
        async with powered() as api:
            await api.do("start_program", identity=await api.load())
            await end(api)
            ended = await execution(api)
            assert (ended["state"], seen(ended["error"])) == (state, "native_execution_failed")
    async with powered() as api:
        await api.load()
        await api.do("stop")
        never_run = await execution(api)
        assert (never_run["state"], "error" in never_run) == ("cancelled", False)


@provokes("handle_superseded")
async def test_a_new_program_replaces_the_old_one_if_it_is_sound_and_has_a_slot():
    async with owned() as api:
        for _ in range(4):
            identity = await api.load()
        await api.refused("handle_superseded", "start_trajectory", handle=1, identity=identity)
        await api.prepare(), await api.prepare()
        full = (await api.upload(program())).refused("busy")
        assert full["error"] == "busy: RTCore rejected operation 0x120: reason 5"
        assert full["native_result"]["Reason"] == 5
        (await api.upload(program(0.2))).refused("native_limit_exceeded")
        assert (await api.handles())[4] == (await execution(api))["state"] == "prepared"


async def test_a_program_is_either_started_or_replaced_and_never_both():
    for delay in np.arange(-0.002, 0.003, 0.0005):
        async with powered() as api:
            identity = await api.load()
            start = api.send("start_program", identity=identity)
            upload = api.upload(program(0.005))
            first, second = (start, upload) if delay < 0 else (upload, start)
            task = asyncio.create_task(first)
            await asyncio.sleep(abs(delay))
            assert sorted([(await second).status, (await task).status]) == [200, 409]


@provokes("invalid_control_generation")
async def test_the_request_is_checked_before_the_file():
    async with owned() as api:
        async with api.raw(head("/v1/program", MAX_PROGRAM_BYTES + 1)) as (reader, _):
            (await read_answer(reader)).refused("body_too_large", status=413)
        for text in "", "-1", "1.0", str(2**64):
            answer = await api.upload(b"", **{"X-Control-Generation": text})
            answer.refused("invalid_control_generation")
        (await api.upload(b"", **{"X-Control-Generation": "2"})).refused("control_session_stale")
        fence = {"X-Control-Session": api.fence["session"], "X-Control-Generation": 1}
        async with api.raw(head("/v1/program", 1000, **fence)) as (reader, _):
            await api.until(lambda status: status["buffer_health"]["staging_in_progress"])
            (await api.upload(program())).refused("busy")
            await api.stop()
            (await read_answer(reader)).refused("control_session_stale")
        (await api.upload(b"plain text")).refused("body_too_large", status=413)


@provokes("native_limit_exceeded", "native_segment_rate_exceeded", "manifest_revision_mismatch")
async def test_a_broken_limit_is_located_and_comes_before_the_binding():
    async with owned(machine(axis({"max": 0.0052}), axis())) as api:
        reply = (await api.upload(program(manifest_revision=2))).refused("native_limit_exceeded")
        violation = reply["data"]["limit_violation"]
        assert (
            reply["error"]
            == f"native_limit_exceeded: segment=0 sample={violation['sample']} axis=J1"
        )
        assert (violation["kind"], violation["unit"]) == ("position", "rad")
        step = write_program([0, -0.009], [0, 0])
        (await api.upload(step)).refused("native_segment_rate_exceeded", "J1")
        (await api.upload(program(-0.01, manifest_revision=2))).refused(
            "manifest_revision_mismatch"
        )
        assert await api.handles() == {}


@provokes("io_marker_late")
async def test_markers_need_known_outputs_and_io_arm():
    def marked(action):
        return program(markers=[Marker(0, 5, action, True)])

    async with powered(with_io()) as api:
        for action, error in ("horn", "io_marker_invalid"), ("arc", "io_torch_unqualified"):
            (await api.upload(marked(action))).refused(error)
        await api.refused("io_not_armed", "start_program", identity=await api.load(marked("valve")))
        await api.do("io_arm")
        await api.do("start_program", identity=await api.load(marked("valve")))
        await api.until(lambda status: status["core"]["io"]["outputs"][1]["readback"])
        await api.idle()

        twice_in_a_cycle = [Marker(0, sample, "gripper", True) for sample in (1, 2)]
        hold = write_program([0.01] * 4, dt_s=0.0001, markers=twice_in_a_cycle)
        await api.do("start_program", identity=await api.load(hold))
        reason = CommandReason((await api.idle())["core"]["io"]["reason"])
        assert seen(reason.name.lower()) == "io_marker_late"
        [fault] = (await api.get("/v1/ext/diagnostics"))["faults"]
        assert fault["explanation"].startswith("a marker could not be delivered in its cycle")


@provokes("dense_axis_map_requires_nine_ids", "unmapped_dense_axis")
async def test_the_columns_must_fit_the_cell():
    async with owned(machine(*[axis()] * 10)) as api:
        (await api.upload(program())).refused("dense_axis_map_requires_nine_ids")
    async with owned() as api:
        (await api.upload(write_program(np.zeros((2, 3))))).refused("unmapped_dense_axis")


@provokes(*BAD_FILES)
async def test_a_malformed_file_is_refused_and_leaves_the_prepared_program():
    async with owned(machine(*[axis()] * 9)) as api:
        await api.load()
        for error, make in BAD_FILES.items():
            status = 413 if error == "body_too_large" else 409
            (await api.upload(make())).refused(error, status=status)
        assert await api.handles() == {1: "prepared"}
