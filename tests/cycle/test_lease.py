import asyncio

import numpy as np
import pytest

from servocell.contract.codes import Cause, CommandReason, Gate, GrantReason, MotionPhase, Op
from servocell.ipc.messages import HEARTBEAT_TIMEOUT_NS, News
from tests.rig import MS, connected, leased, powered
from tests.virtual import clock


def assert_inhibited_from(rig, deadline_ns):
    records = rig.core.records()
    first = np.searchsorted(records["t_ns"], deadline_ns)
    assert records["armed"][first - 1] and records["active_mode"][first - 1]
    assert not records["armed"][first:].any() and not records["axis_enable_mask"][first:].any()
    assert records["ax"]["target"][first, 0] == records["ax"]["target"][first - 1, 0]
    assert records["control_generation"][-1] == records["control_generation"][first - 1] + 1


async def wait_for_frame_at(rig, time_ns):
    """Stop just after the first cycle at or past that time, checking the one before."""
    await asyncio.sleep((time_ns - clock() - 2 * MS) / 1e9)
    while rig.cell.now_ns < time_ns:
        assert rig.controlwords == [0x0F, 0x0F]
        await asyncio.sleep(0.0002)


@pytest.mark.parametrize("offset_ns", [0, 1, MS - 1])
async def test_an_expired_lease_inhibits_in_the_first_cycle_at_its_deadline(offset_ns):
    async with powered() as rig:
        await rig.begin_move([0.5, 0.5])
        rig.renewing = False
        deadline_ns = rig.cell.now_ns + 300 * MS + offset_ns
        await rig.do(Op.RENEW, deadline_ns=deadline_ns)
        await wait_for_frame_at(rig, deadline_ns)
        assert rig.controlwords == [0, 0]
        await rig.cycles(50)
        assert_inhibited_from(rig, deadline_ns)
        assert (rig.cell.cause, rig.cell.motion.phase) == (Cause.LEASE_EXPIRED, MotionPhase.ABORTED)
        assert rig.cell.motion.stale_command and not rig.faults


async def test_a_frozen_rt_control_inhibits_in_the_first_cycle_after_its_heartbeat():
    async with powered() as rig:
        await rig.begin_move([0.5, 0.5])
        rig.renewing = False
        await rig.do(Op.RENEW, deadline_ns=clock() + 500 * MS)
        rig.link._heartbeat.cancel()
        deadline_ns = rig.core.engine.inbox.heartbeat_ns + HEARTBEAT_TIMEOUT_NS
        await wait_for_frame_at(rig, deadline_ns)
        assert rig.controlwords == [0, 0]
        assert_inhibited_from(rig, deadline_ns)
        assert rig.cell.cause == Cause.HEARTBEAT_LOST


async def test_a_heartbeat_from_the_future_buys_no_time():
    async with powered() as rig:
        rig.renewing = False
        await rig.do(Op.RENEW, deadline_ns=clock() + 500 * MS)
        rig.link._heartbeat.cancel()
        rig.core.engine.inbox.heartbeat_ns = 2**63 - 1
        await rig.cycles(253)
        assert rig.cell.cause == Cause.HEARTBEAT_LOST


async def test_a_closed_connection_inhibits_at_once():
    async with powered() as rig:
        await rig.begin_move([0.5, 0.5])
        rig.link.close()
        await rig.cycles(2)
        assert rig.controlwords == [0, 0]
        assert rig.cell.cause == Cause.DISCONNECTED


async def test_stop_is_acknowledged_after_its_frame_and_passes_queued_commands():
    async with powered() as rig:
        queued = [rig.link.submit(rig.command(Op.ARM)) for _ in range(40)]
        cycle = rig.cell.cycle
        await rig.link.stop()
        assert rig.cell.cycle == cycle + 1 and rig.controlwords == [0, 0]
        assert {result.gate for result in await asyncio.gather(*queued)} == {Gate.NO_LEASE}
        assert not rig.cell.armed


async def test_a_command_from_before_a_stop_never_acts_under_the_next_grant():
    async with powered() as rig:
        old = rig.command(Op.AXIS_ENABLE, mask=1)
        await rig.link.stop()
        await rig.acquire()
        result = await rig.link.submit(old)
        assert (result.reason, result.gate) == (
            CommandReason.INVALID_COMMAND,
            Gate.STALE_GENERATION,
        )
        assert rig.cell.enable_mask == 0


async def test_a_tidying_stop_keeps_the_cause_that_took_power_away():
    async with powered() as rig:
        rig.renewing = False
        await rig.cycles(600)
        await rig.link.stop()
        assert rig.cell.cause == Cause.LEASE_EXPIRED
        assert [notice.reason for notice in rig.news(News.GRANT_ENDED)] == [Cause.LEASE_EXPIRED]


@pytest.mark.parametrize(
    ("lease_ms", "fields", "reason"),
    [
        (501, {}, GrantReason.INVALID),
        (0, {}, GrantReason.EXPIRED),
        (100, {"mask": 1}, GrantReason.AXIS_MASK_MISMATCH),
        (100, {"grant_generation": 0}, GrantReason.STALE_GENERATION),
    ],
)
async def test_acquire_is_refused(lease_ms, fields, reason):
    async with connected() as rig:
        deadline_ns = rig.cell.now_ns + MS + lease_ms * MS
        request = {"mask": 3, "grant_generation": 1, "deadline_ns": deadline_ns} | fields
        assert (await rig.send(Op.ACQUIRE, **request)).reason == reason
        assert not rig.cell.grant.active


async def test_only_the_holder_renews_and_only_while_the_lease_lasts():
    async with leased() as rig:
        rig.renewing = False
        soon = {"mask": 3, "deadline_ns": clock() + 100 * MS}
        assert (await rig.send(Op.ACQUIRE, grant_generation=9, **soon)).reason == GrantReason.BUSY
        for other in {"capability": (1, 8)}, {"capability": (2, 7)}, {"grant_generation": 2}:
            result = await rig.send(Op.RENEW, **soon, **other)
            assert result.reason == GrantReason.IDENTITY_MISMATCH
        await rig.cycles(500)
        result = await rig.send(Op.RENEW, deadline_ns=clock() + 100 * MS)
        assert result.reason == GrantReason.INACTIVE


async def test_a_clock_that_runs_backwards_ends_all_grants():
    async with powered() as rig:
        rig.core.stall(-0.005)
        await rig.cycles(3)
        assert rig.controlwords == [0, 0] and rig.cell.cause == Cause.CLOCK_REGRESSION
        result = await rig.send(
            Op.ACQUIRE, grant_generation=2, mask=3, deadline_ns=clock() + MS * 9
        )
        assert result.reason == GrantReason.CLOCK_REGRESSION


@pytest.mark.parametrize("seed", range(3))
async def test_garbage_in_the_inbox_moves_nothing(seed):
    random = np.random.default_rng(seed)
    async with powered() as rig:
        rig.renewing = False
        since, inbox = rig.cell.cycle, rig.core.engine.inbox
        words = np.frombuffer(memoryview(inbox).cast("B"), np.int64)
        odd = [*Op, -1, 0, 1, 2, 3, 7, 2**63 - 1, -(2**63), 1 << 40]
        for _ in range(200):
            words[2:] = random.choice(odd, len(words) - 2)
            await rig.cycles(2)
        assert np.ptp(rig.counts(since), axis=0).max() <= 2
