import asyncio

import msgspec
import pytest

from servocell.contract import wire
from tests.control.served import line, owned, powered
from tests.rig import machine, servo

AS_IN_TELEMETRY = {
    "pos_counts": "position",
    **{
        name: name
        for name in (
            "statusword",
            "torque_raw",
            "brake_state",
            "velocity_actual_counts_per_s",
            "following_error_counts",
            "following_error_valid",
            "max_abs_velocity_actual_counts_per_s",
            "di_bits",
            "di_valid",
            "coordinate_counts",
            "coordinate_valid",
            "absolute_source_counts",
            "native_home_position_offset",
        )
    },
}


async def typed_status(api):
    return msgspec.convert(await api.status(), wire.ProcessStatus)


async def test_status_and_telemetry_agree_on_a_moving_axis():
    async with powered(machine(servo(sign=-1), servo())) as api:
        handle = await api.start(line(0.5, 2))
        await asyncio.sleep(1)
        status, record = await typed_status(api), api.core.records(api.core.cell.cycle - 1)[0]
        assert status.time_ns == record["t_ns"]
        for ours, theirs in AS_IN_TELEMETRY.items():
            assert getattr(status.core.axes[0], ours) == record["ax"][theirs][0], ours
        moving = status.axes[0]
        assert moving.logical_target == pytest.approx(0.25, abs=1e-3)
        assert moving.logical_position == pytest.approx(0.25, abs=2e-3)
        assert moving.logical_velocity == pytest.approx(0.375, abs=0.01)
        assert (moving.logical_valid, moving.position_state) == (True, "trusted")
        assert (status.motion.trajectory_id, status.plan_cursor.active_handle) == (handle, handle)
        assert status.plan_cursor.native_clock_ns == pytest.approx(1e9, abs=2e6)
        assert status.buffer_health.slots_free == 2
        assert status.adapter.sys > status.adapter.heap_inuse > 1 << 20


async def test_a_position_is_not_valid_before_home():
    async with owned(machine(servo())) as api:
        [axis] = (await typed_status(api)).axes
        assert (axis.logical_valid, axis.readiness) == (False, "home_required")


async def test_a_drive_alarm_is_decoded_while_it_lasts():
    async with owned(machine(servo())) as api:
        await api.inject("drive_alarm", axis=0, error_code=0x3210)
        [axis] = (await typed_status(api)).axes
        assert (axis.drive_alarm, axis.drive_alarm_text) == ("0x3210", "DC link overvoltage")
        await api.inject("drive_alarm", axis=0, active=False)
        await api.do("reset_fault")
        assert (await typed_status(api)).axes[0].drive_alarm == ""
