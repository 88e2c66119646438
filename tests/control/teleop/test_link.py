import asyncio
import random

import numpy as np
import pytest

from servocell.contract.codes import Cause, JogReason
from servocell.teleop.clock import Clocks
from servocell.teleop.samples import Ending, Kind, State, Verdict
from servocell.teleop.sender import Stage
from tests.control.served import line, powered
from tests.control.teleop.rig import LIFETIME_NS, listening, operated, operating, wall
from tests.rig import MS
from tests.virtual import clock


async def jog_events(api, since):
    return [event for event in await api.events(since) if event["type"].startswith("jog_")]


async def test_a_command_is_received_then_admitted_then_applied_until_its_permits_deadline():
    async with operated() as operator:
        sender, cell = operator.sender, operator.cell
        await operator.stream(20)
        assert sender.stage(sender.send(Kind.VELOCITY, (0.1, 0))) == Stage.SENT
        issued_ns = sender.observed_ns  # The paths have no delay.
        await asyncio.sleep(0.02)
        assert sender.counts == (21, 21, 21, 21)
        assert cell.axes[0].velocity == pytest.approx(0.1)
        assert cell.jog.deadline_ns == issued_ns + LIFETIME_NS
        assert sender.observation.position == pytest.approx((cell.axes[0].position, 0), abs=0.002)
        verdicts = (await operator.status())["verdicts"]
        assert verdicts["duplicate"] >= 21 and not verdicts["out_of_order"]


@pytest.mark.parametrize("cut", [0, 1])
async def test_cutting_either_path_and_http_causes_no_pause(cut):
    async with operated() as operator:
        api = operator.api
        operator.proxies[0].delay_s, operator.proxies[1].delay_s = 0.005, 0.03
        await operator.stream(20)
        since, cycle = await api.cursor(), operator.cell.cycle
        operator.proxies[cut].loss, api.renewing = 1, False
        await operator.stream(150)
        assert not await jog_events(api, since)
        steps = np.diff(api.core.records(cycle)["ax"]["target"][:, 0])
        assert steps.min() > 0 and np.ptp(steps) <= 1
        reports = operator.sender.reports()
        assert [one.alive for one in reports] == [cut != 0, cut != 1]
        assert [one.round_trip for one in reports] == pytest.approx([0.01, 0.06], abs=0.001)


@pytest.mark.parametrize("phase_ms", [0, 3, 9])
async def test_cutting_both_starts_the_ramp_within_a_lifetime_and_a_cycle(phase_ms):
    async with operated() as operator:
        await asyncio.sleep(phase_ms / 1e3)
        await operator.stream(20)
        since = await operator.api.cursor()
        operator.sender.send(Kind.VELOCITY, (0.1, 0))
        await asyncio.sleep(1e-6)
        operator.impair(loss=1)
        cut_ns = clock()
        await operator.stream(30)
        expired, ramping, _ = await jog_events(operator.api, since)
        assert (expired["type"], ramping["type"]) == ("jog_expired", "jog_ramping")
        assert ramping["time_ns"] - cut_ns <= LIFETIME_NS + operator.cell.cycle_ns
        assert operator.cell.armed and not operator.cell.axes[0].velocity
        operator.impair(loss=0)
        await operator.stream(10)
        assert operator.cell.axes[0].velocity == pytest.approx(0.1)


async def test_at_a_tenth_lost_on_each_path_nearly_every_command_is_admitted():
    async with operated() as operator:
        operator.api.renewing = False
        operator.impair(loss=0.1, delay_s=0.02)
        await operator.stream(10_000, (0.001, 0))
        await asyncio.sleep(0.1)
        counts = operator.sender.counts
        assert 9850 <= counts.admitted == counts.applied < 9950
        for report in operator.sender.reports():
            assert report[1:] == pytest.approx((True, 0.04, 0.1, 0.1), abs=0.04)


async def test_the_core_sees_only_rising_fresh_commands_whatever_the_paths_do():
    async with operated() as operator:
        sender, chance, deadlines = operator.sender, random.Random(1), {0: 0}
        cycle = operator.cell.cycle
        for _ in range(300):
            for proxy in operator.proxies:
                proxy.loss, proxy.copies = 0.2, chance.choice([1, 2])
                proxy.delay_s = chance.choice([0.001, 0.02, 0.06, 0.2])
            deadlines[sender.sequence + 1] = sender.observation.time_ns + LIFETIME_NS + MS
            await operator.stream(1)
        records = operator.api.core.records(cycle)
        taken = records[np.diff(records["jog_source_sequence"], prepend=0) != 0]
        taken = taken[taken["jog_source_sequence"] > 0]
        sequences = taken["jog_source_sequence"].tolist()
        assert len(sequences) > 50 and sequences == sorted(set(sequences))
        assert all(taken["t_ns"] < [deadlines[one] for one in sequences])
        verdicts = (await operator.status())["verdicts"]
        assert all(verdicts[one] for one in ("replayed", "duplicate", "out_of_order"))


async def test_a_slower_path_that_fills_in_for_losses_makes_no_safety_event():
    async with operated() as operator:
        operator.proxies[0].loss, operator.proxies[1].delay_s = 0.3, 0.03
        await operator.stream(50)
        assert (await operator.status())["verdicts"]["out_of_order"]
        assert [kind for kind, _ in await operator.events()] == ["granted"]


async def test_a_delayed_command_is_received_but_not_admitted():
    async with operated() as operator:
        operator.impair(delay_s=0.15)
        sequence = operator.sender.send(Kind.VELOCITY, (0.1, 0))
        await asyncio.sleep(0.001)
        operator.impair(delay_s=0)
        await asyncio.sleep(0.2)
        assert operator.sender.stage(sequence) == Stage.RECEIVED
        assert operator.sender.observation.rejection in (Verdict.EXPIRED, Verdict.UNKNOWN_PERMIT)
        assert not operator.cell.jog.generation


async def test_a_command_that_the_core_refuses_is_admitted_but_not_applied():
    async with operated() as operator:
        await operator.api.start(line(seconds=1))
        await operator.stream(3)
        assert operator.sender.stage(1) == Stage.ADMITTED
        assert operator.sender.observation.refusal == JogReason.MODE_CONFLICT


async def test_a_command_by_shared_memory_and_udp_is_applied_once():
    async with operated(memory=True) as operator:
        operator.renewing = False
        before = (await operator.status())["verdicts"]["duplicate"]
        await operator.stream(20)
        status = await operator.status()
        assert [one["sequence"] for one in status["history"]] == list(range(1, 21))
        assert status["verdicts"]["duplicate"] - before == 2 * 20
        assert operator.cell.jog_inputs_taken == 20
        operator.impair(loss=1)
        await operator.stream(100)
        await asyncio.sleep(0.02)
        assert operator.sender.counts.applied == 120


async def test_positions_are_followed_from_the_held_pose_only():
    async with operated() as operator:
        axis = operator.cell.axes[0]
        await operator.stream(5, (0.5, 0), Kind.POSITION)
        assert operator.sender.observation.refusal == JogReason.NOT_READY
        assert axis.position == pytest.approx(0, abs=1e-6)
        await operator.stream(20, (0, 0), Kind.POSITION)
        await operator.stream(60, (0.1, 0), Kind.POSITION)
        assert axis.position == pytest.approx(0.1, abs=1e-6)
        await operator.stream(5, (2.5, 0), Kind.POSITION)
        assert operator.sender.observation.refusal == JogReason.OUTSIDE_LIMITS_OUTWARD
        for step in range(60):
            target = 0.1 + 0.002 * step, 0, 0.2, 0
            await operator.stream(1, target, Kind.POSITION_AND_VELOCITY)
        assert axis.position == pytest.approx(0.22, abs=0.001)
        await operator.stream(30, (-0.1, 0))
        assert axis.velocity == pytest.approx(-0.1)


@pytest.mark.parametrize("how", ["sealed", "http"])
async def test_after_a_halt_nothing_moves_until_the_sender_resumes(how):
    async with operated() as operator:
        sender, axis = operator.sender, operator.cell.axes[0]
        await operator.stream(20)
        sender.order(Kind.HALT) if how == "sealed" else await operator.api.do("halt")
        await operator.stream(30)
        assert operator.cell.armed and not axis.velocity
        assert sender.observation.rejection == Verdict.WRONG_STREAM
        assert sender.observation.interruption == Cause.NONE
        sender.resume()
        await operator.stream(10)
        assert axis.velocity == pytest.approx(0.1)


async def test_a_sealed_stop_gets_through_loss_once_and_fences_the_old_epoch():
    async with operated() as operator:
        sender, api = operator.sender, operator.api
        await operator.stream(10)
        operator.impair(loss=1)
        number = sender.order(Kind.STOP)
        await asyncio.sleep(0.005)
        operator.impair(loss=0, copies=2, delay_s=0.02)
        await operator.stream(10)
        assert sender.is_done(Kind.STOP, number) and operator.cell.cause == Cause.STOP
        assert sender.observation.epoch == api.fence["generation"] + 1
        api.fence["generation"] += 1
        await api.power_on()
        await operator.stream(10)
        assert sender.observation.rejection == Verdict.WRONG_EPOCH
        assert operator.cell.armed and not operator.cell.axes[0].velocity


async def test_power_that_comes_back_does_not_bring_the_motion_back():
    async with operated() as operator:
        await operator.stream(10)
        await operator.api.inject("power_loss")
        await operator.stream(10)
        await operator.api.inject("power_loss", active=False)
        assert operator.sender.observation.interruption == Cause.POWER_LOST
        assert State.ARMED not in operator.sender.observation.state
        await operator.api.power_on()
        await operator.stream(10)
        assert operator.sender.observation.rejection == Verdict.WRONG_STREAM


async def test_after_a_sealed_release_the_next_owner_is_beyond_the_old_senders_reach():
    async with operated() as old:
        await old.stream(10)
        number = old.sender.order(Kind.RELEASE)
        await asyncio.sleep(0.02)
        assert old.sender.is_done(Kind.RELEASE, number)
        assert old.sender.observation.ending == Ending.RELEASED
        await old.api.acquire()
        await old.api.power_on()
        for verdict in "no_authority", None:
            old.sender.order(Kind.STOP)
            await old.stream(5)
            assert old.cell.armed and not old.cell.axes[0].velocity
            assert verdict is None or ("rejected", verdict) in await old.events()
            async with operating(old.api) as new:
                assert new.sender.link.epoch > old.sender.link.epoch


async def test_a_sender_that_hears_nothing_cannot_renew():
    async with operated() as operator:
        operator.api.renewing = False
        operator.impair(one_way=True)
        await asyncio.sleep(0.7)
        assert operator.cell.cause == Cause.LEASE_EXPIRED
        assert ("rejected", "unknown_permit") in await operator.events()


async def test_the_lease_ends_without_renewals_even_while_commands_come():
    async with operated() as operator:
        operator.api.renewing = operator.renewing = False
        await operator.stream(60)
        assert operator.sender.observation.ending == Ending.LEASE_EXPIRED
        assert not operator.cell.armed and not operator.sender.observation.position


async def test_a_suspend_retires_the_owner_before_the_next_command():
    asleep = [0]
    clocks = Clocks(clock, lambda: clock() + asleep[0], clock, wall)
    async with operated(listening(clocks=clocks)) as operator:
        await operator.stream(10)
        asleep[0] = 1000 * MS
        await operator.stream(3)
        assert operator.sender.observation.ending == Ending.CLOCK_UNTRUSTED
        assert operator.sender.counts.admitted == 10 and not operator.cell.armed
        assert ("clock_untrusted", "the host was suspended") in await operator.events()
        assert (await operator.api.get("/v1/ext/diagnostics"))["owner"] is None


@pytest.mark.parametrize(
    ("ahead_ms", "verdict"),
    [(4, Verdict.ADMITTED), (6, Verdict.TOO_EARLY), (-145, Verdict.EXPIRED)],
)
async def test_timestamps_are_believed_within_the_cells_clock_error(ahead_ms, verdict):
    options = {"timestamps": True, "wall": lambda: wall() + ahead_ms * MS}
    async with operated(listening(clock_error_ms=5), **options) as operator:
        sent_ns = clock()
        await operator.stream(1)
        await asyncio.sleep(0.01)
        assert operator.sender.observation.rejection == verdict
        deadline_ns = 0 if verdict else sent_ns + LIFETIME_NS - MS
        assert operator.cell.jog.deadline_ns == deadline_ns


async def test_a_stalled_cycle_gets_no_new_permit():
    async with powered(teleop=listening(observation_age_ms=30)) as api:
        await api.stop()
        async with operating(api) as operator:
            api.core.stall(0.2)
            await asyncio.sleep(0.05)
            await operator.stream(3)
            assert operator.sender.observation.rejection == Verdict.EXPIRED


async def test_closing_or_replacing_a_link_ends_its_motion_and_keeps_control():
    async with operated() as first:
        api = first.api
        await first.stream(10)
        async with operating(api) as second:
            await first.stream(5)
            assert first.sender.observation.ending == Ending.CLOSED
            assert not first.cell.axes[0].velocity
            (await api.send_ext("close_teleop", link=first.sender.link.id)).accepted()
            await second.stream(10)
            assert first.cell.axes[0].velocity
            (await api.send_ext("close_teleop", link=second.sender.link.id)).accepted()
            await second.stream(5)
            assert first.cell.armed and not first.cell.axes[0].velocity
        paths = [*first.sender.link.paths, *second.sender.link.paths]
        assert len({key for p in paths for key in (p.command_key, p.observation_key)}) == 12
