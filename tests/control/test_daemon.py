import asyncio
import fcntl
import socket
import stat
from contextlib import AsyncExitStack

import pytest

from servocell.control.daemon import CannotServe, serve
from servocell.ipc.messages import NOTICE_SLOTS
from servocell.ipc.ownership import SocketTaken
from tests.control.served import control, line, powered, provokes, seen, settings
from tests.daemons import short_folder
from tests.rig import axis, machine
from tests.virtual import clock, virtual_core


async def failure(core, folder, kind=CannotServe, **changes):
    with pytest.raises(kind) as raised:
        async with serve(settings(core, folder, **changes), clock):
            pass
    return str(raised.value)


@provokes("daemon_restarted", "telemetry_unavailable", "independent_jog_unavailable")
async def test_a_new_core_ends_every_session_and_handle_and_is_announced():
    with short_folder() as folder:
        path = folder / "core.sock"
        async with AsyncExitStack() as outer:
            async with virtual_core(machine(), socket=path) as core:
                api = await outer.enter_async_context(control(core))
                await api.verified(), await api.acquire(), await api.power_on()
                await api.start(line(0.5, 2)), await api.prepare()
                before = await api.status()
                stream = await api.http.get("http://localhost/v1/telemetry/stream")
            await stream.read()
            for route, error in (
                ("status", "daemon_restarted"),
                ("describe", "daemon_restarted"),
                ("telemetry", "telemetry_unavailable"),
                ("jog/clock", "independent_jog_unavailable"),
                ("jog", "independent_jog_unavailable"),
            ):
                (await api.request("GET", f"/v1/{route}")).refused(error)
            await api.refused("daemon_restarted", "acquire", controller="a", binding=api.binding)

            api.core = await outer.enter_async_context(virtual_core(machine(), socket=path))
            await asyncio.sleep(0.05)
            after = await api.verified()
            for operation in "renew", "stop", "arm", "halt":
                await api.refused("daemon_restarted", operation)
            assert await api.handles() == {1: "retired", 2: "retired"}
            assert (await api.events())[-1]["incarnation"] == {
                "previous": before["daemon_incarnation"],
                "current": after["daemon_incarnation"],
            }
            assert after["adapter_incarnation"] == before["adapter_incarnation"]
            await api.acquire(), await api.power_on()
            await api.begin_jog()
            await api.datagram(api.frame())
            assert (await api.get("/v1/jog"))["HasInput"] == 1


async def test_another_machines_core_ends_rt_control():
    with short_folder() as folder:
        path = folder / "core.sock"
        async with AsyncExitStack() as outer:
            async with virtual_core(machine(), socket=path) as core:
                api = await outer.enter_async_context(control(core))
            async with virtual_core(machine(axis()), socket=path):
                with pytest.raises(CannotServe, match="--configuration-sha256"):
                    await api.daemon.following


async def test_a_core_that_stops_answering_is_dropped_and_nothing_queued_acts_later():
    async with virtual_core(machine()) as core, control(core) as api:
        await api.verified(), await api.acquire()
        engines = asyncio.get_running_loop().timeline.engines
        engines.remove(core.engine)
        try:
            await api.refused("daemon_restarted", "enable", axis_mask=3)
        finally:
            core.engine.pace.next_ns = clock()
            engines.append(core.engine)
        since = core.cell.cycle
        await asyncio.sleep(0.5)
        assert not core.records(since)["axis_enable_mask"].any()
        await api.acquire()


async def test_lost_notices_are_reported_and_end_the_session():
    async with powered() as api:
        api.core.cell.notices.written += NOTICE_SLOTS  # as if that many had gone unread
        await api.refused("daemon_restarted", "arm")
        await asyncio.sleep(0.2)
        [overflow] = [event["overflow"] for event in await api.events() if "overflow" in event]
        assert overflow["total_drops"] == (await api.status())["buffer_health"]["ring_drops"] > 0
        assert not api.core.cell.armed
        await api.refused("control_session_stale", "arm", "lost its connection")


async def test_leaving_inhibits_and_a_successor_knows_none_of_its_sessions():
    async with virtual_core(machine()) as core:
        async with control(core) as api:
            await api.verified(), await api.acquire(), await api.power_on()
            for name in "control.sock", "jog.sock":
                assert stat.S_IMODE(api.path.with_name(name).stat().st_mode) == 0o660
        assert not core.cell.armed
        async with control(core) as successor:
            await successor.refused("fence", "renew", **api.fence)
            assert (await successor.acquire())["generation"] > api.fence["generation"]


async def test_no_socket_appears_before_the_core_does():
    with short_folder() as folder:
        async with virtual_core(machine()) as core:
            pass
        waiting = asyncio.create_task(failure(core, folder))
        await asyncio.sleep(59)
        assert not waiting.done() and not list(folder.iterdir())
        assert "after 60 s" in await waiting
        assert "after 90 s" in await failure(core, folder, core_wait_s=90)


@provokes("invalid_pair_configuration_binding", "resource_artifact_invalid")
async def test_the_flags_must_fit_the_core():
    with short_folder() as folder:
        async with virtual_core(machine()) as core:
            for wrong in (
                {"pair_id": ""},
                {"pair_id": "a b"},
                {"pair_revision": 0},
                {"configuration_sha256": "0" * 64},
                {"backend": "ethercat"},
            ):
                message = await failure(core, folder, **wrong)
                assert seen(message) == "invalid_pair_configuration_binding"
                assert "--" + next(iter(wrong)).replace("_", "-") in message
            message = await failure(core, folder, compiled_config=folder)
            assert seen(message) == "resource_artifact_invalid"
        assert not list(folder.iterdir())


@provokes(
    "socket owned by a live process",
    "socket ownership cannot be verified",
    "socket lock ownership cannot be verified",
    "socket lock path changed",
)
async def test_a_socket_is_taken_only_from_the_dead(monkeypatch):
    with short_folder() as folder:
        path, lock = folder / "control.sock", folder / "control.sock.lock"
        async with virtual_core(machine()) as core:
            path.write_text("someone's file")
            assert (
                seen(await failure(core, folder, OSError)) == "socket ownership cannot be verified"
            )
            path.rename(lock)
            lock.chmod(0o666)
            message = await failure(core, folder, OSError)
            assert seen(message) == "socket lock ownership cannot be verified"
            lock.unlink()
            with monkeypatch.context() as patch:
                patch.setattr(fcntl, "flock", lambda *_: (folder / "jog.sock.lock").unlink())
                assert seen(await failure(core, folder, OSError)) == "socket lock path changed"

            with socket.socket(socket.AF_UNIX) as dead:
                dead.bind(str(path))
            async with serve(settings(core, folder), clock):
                message = await failure(core, folder, SocketTaken)
                assert seen(message) == "socket owned by a live process"
        assert not list(folder.iterdir())
