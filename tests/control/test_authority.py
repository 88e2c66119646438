import asyncio
import hashlib
import re

from servocell.control.operations import OPERATIONS
from servocell.ipc.messages import HEARTBEAT_TIMEOUT_NS
from tests.control.served import line, owned, powered, provokes, served
from tests.rig import MS, machine
from tests.virtual import clock

STRANGER = "ab" * 32


def first_inhibited_ns(core, after):
    records = core.records(after)
    return int(records["t_ns"][records["armed"] == 0][0])


async def test_a_grant_is_mirrored_in_the_core_and_ends_with_release():
    async with served() as api:
        asked_ns = clock()
        grant = await api.acquire()
        assert re.fullmatch("[0-9a-f]{64}", grant.pop("session"))
        assert grant == {
            "stopping": False,
            "deadline_host_ns": asked_ns + 500 * MS,
            "generation": 1,
            "controller": "test",
            "binding": api.binding | {"machine_sha256": api.core.machine.machine_sha256},
            "lease_ms": 500,
        }
        mirror = (await api.status())["grant"]
        capability = hashlib.sha256(api.fence["session"].encode()).digest()[:16]
        assert (mirror["GrantActive"], bytes(mirror["CapabilityId"])) == (1, capability)
        assert mirror["DeadlineHostNs"] == grant["deadline_host_ns"]

        released = (await api.do("release"))["data"]
        assert (released["session"], released["generation"]) == ("", 2)
        assert (await api.status())["core"]["lease_valid"] == 0
        assert (await api.acquire())["generation"] == 3


@provokes("authority_binding_mismatch", "invalid_requested_lease", "control_already_owned")
async def test_acquire_checks_the_binding_the_lease_and_the_owner():
    async with served() as api:
        good = {"controller": "test", "binding": api.binding}
        for wrong in (
            {"pair_id": "cell-b"},
            {"revision": 2},
            {"configuration_sha256": "0"},
            {"machine_sha256": "0"},
        ):
            bad = good | {"binding": api.binding | wrong}
            await api.refused("authority_binding_mismatch", "acquire", next(iter(wrong)), **bad)
        for bad in {"controller": ""}, {"controller": "é" * 32}, {"binding": None}:
            await api.refused("authority_binding_mismatch", "acquire", **good | bad)
        for ms in -1, 10_001:
            await api.refused("invalid_requested_lease", "acquire", requested_lease_ms=ms, **good)

        by_machine = {"configuration_sha256": "", "machine_sha256": api.core.machine.machine_sha256}
        await api.acquire(binding=api.binding | by_machine, controller="pendant\r\nX: 1")
        await api.refused("control_already_owned", "acquire", "pendant", **good)


async def test_the_lease_is_the_request_capped_by_the_cell():
    async with served(machine(control={"max_grant_lease_ns": 2000 * MS})) as api:
        for asked, given in (0, 500), (100, 100), (10_000, 2000):
            assert (await api.acquire(requested_lease_ms=asked))["lease_ms"] == given
            await api.do("release")


async def test_of_two_acquires_at_once_exactly_one_wins():
    async with served() as api:
        asks = [api.send("acquire", controller=name, binding=api.binding) for name in "ab"]
        assert sorted(answer.status for answer in await asyncio.gather(*asks)) == [200, 409]


@provokes("expired", "control_session_stale")
async def test_expiry_inhibits_in_the_first_cycle_after_the_deadline():
    async with powered() as api:
        api.renewing = False
        await api.start(line(0.5, 2))
        deadline_ns = (await api.do("renew"))["data"]["deadline_host_ns"]
        since = api.core.cell.cycle
        await asyncio.sleep(0.6)
        assert 0 <= first_inhibited_ns(api.core, since) - deadline_ns < MS
        await api.refused("expired", "renew")
        await api.refused("control_session_stale", "arm", "lease ran out")
        assert await api.handles() == {1: "retired"}
        assert "grant_expired" in [event["type"] for event in await api.events()]
        await api.acquire()


async def test_a_frozen_rt_control_is_inhibited_in_the_first_cycle_after_its_heartbeat_is_due():
    async with powered() as api:
        await api.do("renew")
        engine, since = api.core.engine, api.core.cell.cycle
        due_ns = api.core.cell.grant.heartbeat_ns + HEARTBEAT_TIMEOUT_NS
        timeline = asyncio.get_running_loop().timeline
        engine.pace.until_ns = timeline.now_ns = due_ns + 20 * MS  # The loop gets no turn.
        while api.core.cell.now_ns < due_ns + 10 * MS:
            engine.run()
        assert 0 <= first_inhibited_ns(api.core, since) - due_ns < MS
        await api.refused("control_session_stale", "renew", "stalled")


async def test_stop_inhibits_in_the_next_cycle_and_fences_the_old_generation():
    async with powered() as api:
        await api.start(line(0.5, 2))
        old, since, asked_ns = dict(api.fence), api.core.cell.cycle, clock()
        grant = await api.stop()
        assert first_inhibited_ns(api.core, since) - asked_ns <= MS
        assert (grant["session"], grant["generation"]) == (old["session"], old["generation"] + 1)
        assert not grant["stopping"]
        await api.refused("control_session_stale", "arm", "generation is 2", **old)
        assert (await api.do("renew", **old))["data"]["generation"] == grant["generation"]
        await api.power_on()


async def test_stops_at_once_are_one_and_a_renewal_among_them_reaches_the_core():
    async with powered() as api:
        stops = [asyncio.create_task(api.do("stop")) for _ in range(3)]
        await asyncio.sleep(0.0015)
        renewed = (await api.do("renew"))["data"]
        assert renewed["stopping"]
        assert {reply["data"]["generation"] for reply in await asyncio.gather(*stops)} == {2}
        await asyncio.sleep(0.002)
        assert (await api.status())["grant"]["DeadlineHostNs"] == renewed["deadline_host_ns"]


async def test_a_stop_that_the_lease_does_not_outlast_inhibits_and_gives_nothing_back():
    async with powered() as api:
        api.renewing = False
        await api.do("renew")
        await asyncio.sleep((api.core.cell.grant.deadline_ns - clock() - MS // 2) / 1e9)
        await api.refused("expired", "stop")
        core = (await api.status())["core"]
        assert (core["armed"], core["lease_valid"]) == (0, 0)


async def test_a_release_that_joins_a_stop_leaves_no_grant_in_the_core():
    async with served() as api:
        for delay in 0, 0.0005, 0.0015:
            await api.acquire()
            stop = asyncio.create_task(api.do("stop"))
            await asyncio.sleep(delay)
            await api.do("release")
            await stop
            assert (await api.status())["core"]["lease_valid"] == 0


async def test_a_former_session_may_inhibit_but_learns_and_releases_nothing():
    async with owned() as api:
        former = dict(api.fence)
        await api.do("release")
        await api.acquire()
        await api.power_on()
        await api.refused("control_session_stale", "release", **former)
        assert (await api.status())["core"]["armed"] == 1
        assert (await api.do("stop", **former))["data"]["session"] == ""
        assert (await api.status())["core"]["armed"] == 0
        api.adopt(await api.do("renew"))
        await api.power_on()


@provokes("fence", "no_grant", "wrong_generation")
async def test_every_fenced_operation_refuses_a_stranger_and_a_wrong_generation():
    async with powered() as api:
        for operation in OPERATIONS:
            if not (operation.fenced and operation.command):
                continue
            name, send = operation.name, api.send_ext if operation.extension else api.send
            stale = "wrong_generation" if name == "halt" else "control_session_stale"
            for generation in 0, 2:
                (await send(name, generation=generation)).refused(stale)
            unknown = "control_session_stale" if name in ("stop", "release") else "fence"
            (await send(name, session=STRANGER)).refused(unknown)
            malformed = "no_grant" if name == "halt" else "control_session_stale"
            (await send(name, session="")).refused(malformed)
        assert (await api.status())["core"]["armed"] == 1
