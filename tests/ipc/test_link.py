import asyncio
import mmap
import os

import numpy as np
import pytest

from servocell.contract.codes import Cause, Op
from servocell.contract.layout import dtype_of
from servocell.contract.telemetry import CycleRecord
from servocell.ipc.link import CoreBusy, CoreLink, CoreLost
from servocell.ipc.messages import COMMAND_SLOTS
from tests.rig import axis, connected, leased, machine, powered
from tests.virtual import clock


async def test_rt_control_can_write_only_its_inbox_and_resize_nothing():
    async with connected() as rig:
        machine_fd, state_fd, inbox_fd, ring_fd, _ = rig.core.engine.descriptors
        for fd in machine_fd, state_fd, ring_fd:
            with pytest.raises(PermissionError):
                mmap.mmap(fd, 0)
        with pytest.raises(PermissionError):
            os.ftruncate(inbox_fd, 0)


async def test_a_second_rt_control_is_turned_away_until_the_first_has_gone():
    async with powered() as rig:
        with pytest.raises(CoreLost, match="already has"):
            await CoreLink.connect(rig.core.socket, clock)
        assert rig.cell.armed
        rig.link.close()
        second = await CoreLink.connect(rig.core.socket, clock)
        assert second.hello.connection_id == 2 and not second.state().armed
        second.close()


@pytest.mark.parametrize("junk", [b"\xc1", b"\x81\xa4type\xa7Prepare"])
async def test_a_request_that_breaks_the_protocol_ends_the_connection(junk):
    async with powered() as rig:
        rig.link._socket.send(junk)
        await rig.link.closed
        assert rig.cell.cause == Cause.DISCONNECTED and not rig.cell.armed


async def test_a_full_ring_refuses_and_loses_nothing():
    async with leased() as rig:
        rig.renewing = False
        marks = [rig.link.submit(rig.command(Op.TELEMETRY_MARK)) for _ in range(COMMAND_SLOTS)]
        with pytest.raises(CoreBusy):
            rig.link.submit(rig.command(Op.TELEMETRY_MARK))
        sequences = [result.sequence for result in await asyncio.gather(*marks)]
        assert np.diff(sequences).tolist() == [1] * (COMMAND_SLOTS - 1)


@pytest.mark.parametrize("axes", [1, 16])
async def test_the_telemetry_ring_reports_exactly_what_was_overwritten(axes):
    cell = machine(*[axis()] * axes, runtime={"telemetry": {"retention_ms": 100}})
    async with connected(cell) as rig:
        await rig.cycles(333)
        newest = rig.link.telemetry.newest()
        for after, limit in (0, 4096), (newest - 100, 4096), (newest - 30, 7), (newest, 5):
            dropped, rows = rig.link.telemetry.read(after, limit)
            records = rows.view(dtype_of(CycleRecord))[:, 0]
            first = max(after + 1, newest - 99)
            assert dropped == first - after - 1
            assert list(records["seq"]) == list(range(first, newest + 1))[:limit]
            assert records["ax"]["statusword"][:, :axes].all()
            assert not rows[:, 272 + 320 * axes :].any()
