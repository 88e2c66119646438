import asyncio
import os
import socket
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from servocell import pki
from servocell.contract.address import split_address
from servocell.contract.codes import Cause
from servocell.control.remote import credentials
from servocell.control.teleop.drive import Drive
from servocell.control.teleop.settings import TeleopError
from servocell.teleop.paths.memory import MEMORY_BYTES
from servocell.teleop.samples import Ending, Kind
from servocell.teleop.sealing import Sealer, prefix_of
from tests.control.remote.rig import remote_client, remote_settings
from tests.control.served import owned, powered, served
from tests.control.teleop.rig import listening, operated, operating
from tests.datagram_proxy import bound
from tests.rig import MS
from tests.virtual import clock


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"listen": ["0"]}, "2 to 8 network paths, not 1"),
        ({"lifetime_ms": 251}, "at most 250"),
        ({"lifetime_ms": 0}, "--teleop-lifetime-ms must be above 0"),
        ({"refresh_ms": 75}, "more than twice"),
        ({"clock_error_ms": 75}, "more than twice"),
    ],
)
def test_a_bad_set_up_is_refused_by_its_flag(change, problem):
    with pytest.raises(TeleopError, match=problem):
        listening(**change).profile(250 * MS)


def test_the_default_lifetime_keeps_under_the_cells_ceiling():
    assert listening().profile(80 * MS).timing.lifetime_ns == 80 * MS


@pytest.mark.parametrize("address", ["host:port", "127.0.0.1:65536", "dds:999/arm", "dds:1/a b"])
async def test_a_bad_address_is_named(address):
    with pytest.raises(TeleopError, match=f"--teleop-listen {address}"):
        async with served(teleop=listening(listen=["0", address])):
            pass


async def test_nothing_listens_unless_asked():
    async with owned() as api:
        (await api.send_ext("open_teleop", axis_mask=3)).refused("teleop_unavailable", "--teleop")
        assert not api.path.with_name("teleop.sock").exists()


async def test_only_the_owner_gets_keys_and_only_for_what_the_cell_allows():
    async with owned(teleop=listening()) as api:
        for fields, error in (
            ({"generation": 99}, "control_session_stale"),
            ({"axis_mask": 4}, "invalid_axis_mask"),
            ({"timestamps": True}, "teleop_unavailable"),
        ):
            (await api.send_ext("open_teleop", **{"axis_mask": 3} | fields)).refused(error)
        assert not (await api.get("/v1/ext/teleop"))["linked"]


async def test_no_key_is_handed_over_twice():
    async with owned(teleop=listening()) as api:
        answers = [await api.send_ext("open_teleop", axis_mask=3, request_id="1") for _ in range(2)]
        paths = [path for answer in answers for path in answer.accepted()["data"]["paths"]]
        assert len({path["command_key"] for path in paths}) == 6


async def test_junk_and_replays_get_no_reply_and_do_not_take_the_path():
    async with operated() as operator:
        await operator.stream(5)
        link = operator.sender.link
        recorded, reflected = operator.proxies[0].upward[-1], operator.proxies[0].downward[-1]
        with bound() as stranger:
            for path in link.paths[:2]:
                for datagram in b"", b"junk", prefix_of(link.id) + bytes(200), recorded, reflected:
                    stranger.sendto(datagram, split_address(path.address))
            await operator.stream(10)
            with pytest.raises(BlockingIOError):
                stranger.recv(2048)
        verdicts = (await operator.status())["verdicts"]
        # The kernel has dropped the first two of each five.
        assert (verdicts["unauthentic"], verdicts["replayed"]) == (5, 1)
        assert [kind for kind, _ in await operator.events()] == ["granted"]


async def test_a_flood_neither_starves_shared_memory_nor_grows_memory_nor_delays_stop():
    async with operated(memory=True) as operator:
        await operator.stream(5)
        link, cell, loop = operator.sender.link, operator.cell, asyncio.get_running_loop()
        teleop, junk = operator.api.daemon.adapter.teleop, prefix_of(link.id) + bytes(200)
        operator.impair(loss=1)

        async def flood(turns):
            """Faster than it is served. Time stands still, as the loop is never idle."""
            for _ in range(turns):
                for path in link.paths[:2] * 20:
                    stranger.sendto(junk, split_address(path.address))
                await asyncio.sleep(0)

        with bound() as stranger:
            await flood(50)
            tracemalloc.start()
            await flood(150)
            grown, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert grown < 20_000 and teleop.status().verdicts["unauthentic"] > 6000

            sequence = operator.sender.send(Kind.VELOCITY, (0.2, 0))
            await flood(3)
            assert teleop.status().history[-1].sequence == sequence
            stopping, asked_ns = loop.create_task(operator.api.send("stop")), clock()
            await flood(15)
            assert operator.api.daemon.adapter.authority.stopping
        (await stopping).accepted()
        assert cell.cause == Cause.STOP and cell.cause_ns - asked_ns <= cell.cycle_ns


async def test_shared_memory_needs_its_own_key_and_memory_that_cannot_shrink():
    async with operated() as operator:
        link, block = operator.sender.link, memoryview(bytearray(200))
        memory, (ours, theirs) = os.memfd_create("test"), socket.socketpair()
        os.ftruncate(memory, MEMORY_BYTES)
        with ours, theirs, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as visitor:
            visitor.connect(link.paths[2].address.removeprefix("shm:"))
            descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
            for path, verdict in (link.paths[0], "unauthentic"), (link.paths[2], "malformed"):
                sealer = Sealer(link.id, bytes.fromhex(path.command_key))
                probe = sealer.seal(memoryview(bytes(112)), block)
                socket.send_fds(visitor, [probe], [memory, theirs.fileno()])
                await asyncio.sleep(0.03)
                assert (await operator.status())["verdicts"][verdict] == 1
            assert len(os.listdir("/proc/self/fd")) == descriptors  # noqa: PTH208
            with pytest.raises(BlockingIOError):
                ours.recv(1, socket.MSG_DONTWAIT)
        os.close(memory)


async def test_a_sender_that_leaves_its_shared_memory_does_not_trouble_the_rest():
    async with powered(teleop=listening()) as api:
        async with operating(api, memory=True) as operator:
            await operator.stream(5)
        await asyncio.sleep(0.3)
        async with operating(api, memory=True) as operator:
            operator.impair(loss=1)
            await operator.stream(10)
            assert operator.cell.axes[0].velocity == pytest.approx(0.1)


@pytest.mark.parametrize("memory", [False, True])
async def test_a_processing_fault_stops_the_worker_and_retires_the_owner(
    monkeypatch, caplog, memory
):
    async with operated(memory=memory) as operator:
        await operator.stream(10)
        operator.impair(loss=memory)
        monkeypatch.setattr(Drive, "_offer", lambda *_: 1 / 0)
        await operator.stream(3)
        assert operator.sender.observation.ending == Ending.PROCESSING_FAULT
        assert not operator.cell.armed and not (await operator.status())["running"]
        assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
        caplog.clear()
        await operator.api.acquire()
        answer = await operator.api.send_ext("open_teleop", axis_mask=3)
        answer.refused("teleop_unavailable", "fault")


@pytest.mark.parametrize("loss", ["revoked", "expired"])
async def test_a_certificate_that_is_no_longer_good_retires_its_owner(tmp_path, monkeypatch, loss):
    folder = pki.init(tmp_path / "pki", "cell-a", "IP:127.0.0.1")
    pki.issue_client(folder.path, "pendant")
    async with (
        served(remote=remote_settings(folder), teleop=listening()) as local,
        remote_client(local, folder) as api,
    ):
        await api.acquire()
        await api.power_on()
        async with operating(api) as operator:
            assert len(operator.sender.link.paths) == 2
            await operator.stream(40)
            assert operator.cell.axes[0].velocity == pytest.approx(0.1)
            if loss == "revoked":
                pki.revoke(folder.path, "pendant")
            else:
                later = datetime.now(UTC) + timedelta(days=400)
                monkeypatch.setattr(credentials, "datetime", type("", (), {"now": lambda _: later}))
                monkeypatch.setattr(credentials.Credentials, "check_current", lambda _: None)
            await operator.stream(27)
            assert operator.sender.observation.ending == Ending.UNAUTHORISED
            assert not operator.cell.armed
        await api.acquire()  # Its connection is still open.
        (await api.send_ext("open_teleop", axis_mask=3)).refused("teleop_unauthorised", loss)
