"""The asyncio SDK against a running cell, and so in real time."""

import asyncio
import functools
import inspect
import threading

import pytest

import servocell
from servocell.client.faults import Injector
from servocell.contract.codes import MotionMode
from tests.client.rig import LEASE_MS, before, fails, interrupted
from tests.proxy import Proxy

SLOW = {"position": [0.5, 1.0], "speed": 0.01}


def in_real_time(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 120))

    return run


async def ready(cell):
    robot = await cell.control("test", lease_ms=LEASE_MS)
    await robot.home()
    await robot.power_on()
    await robot.move_to([0, 0])
    return robot


async def until_moving(cell):
    while (await cell.status()).motion.mode == MotionMode.IDLE:
        await asyncio.sleep(0.005)


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def gate(monkeypatch, api, method):
    """The next such call says that it has come, and waits to be let through."""
    reached, opened = threading.Event(), threading.Event()
    before(monkeypatch, api, method, lambda: (reached.set(), opened.wait(60)))
    return asyncio.to_thread(reached.wait, 60), opened.set


@pytest.mark.parametrize(
    "name",
    ["Cell", "Recorder", "Robot", "Move", "Jog", "CommissioningJog", "Stream", "Api", "Injector"],
)
def test_every_call_has_its_twin_with_the_same_parameters(name):
    blocking = Injector if name == "Injector" else getattr(servocell, name)
    twin = servocell.client.aio.api.Injector if name == "Injector" else getattr(servocell.aio, name)
    plumbing = {"apart", "close", "glance", "stand_by"} if name == "Api" else set()
    for member in {one for one in dir(blocking) if not one.startswith("_")} - plumbing:
        ours, theirs = getattr(twin, member), getattr(blocking, member)
        if inspect.isfunction(theirs):
            assert (
                inspect.signature(ours).parameters.keys()
                == inspect.signature(theirs).parameters.keys()
            )


@in_real_time
async def test_a_remote_robot_moves_jogs_and_is_followed(daemons):
    async with servocell.aio.connect(**daemons.access()) as cell, await ready(cell) as robot:
        move = await robot.move_to([0.01], wait=False)
        await move.wait()
        assert (await move.done(), await move.progress()) == (True, 1)
        async with robot.jog(lifetime=2) as jog:
            while (await robot.position())[0] < 0.02:
                await jog.set([0.2])
            assert await jog.confirm()
        await robot.mark("async")
        async for event in cell.follow_events(0):
            if event.type == "telemetry_mark":
                break
        async for batch in cell.follow_telemetry():
            if len(batch.records):
                break
        assert batch.records["armed"].all()
        with fails("outside_limits"):
            await robot.move_to([9])


@in_real_time
async def test_cancelling_the_wait_halts_the_move_and_keeps_control(daemons):
    async with servocell.aio.connect(daemons.socket) as cell, await ready(cell) as robot:
        move = await robot.move_to(**SLOW, wait=False)
        with fails("still_moving", kind=servocell.TimedOut):
            await move.wait(0.01)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(move.wait(), 0.01)
        with interrupted("halt"):
            await move.wait()
        assert (await cell.status()).core.armed


@pytest.mark.parametrize("step", ["glance", "prepare_trajectory", "start_trajectory"])
@in_real_time
async def test_a_move_cancelled_during_its_set_up_does_not_go_on(daemons, monkeypatch, step):
    async with servocell.aio.connect(daemons.socket) as cell, await ready(cell) as robot:
        starts = (await cell.status()).execution.generation
        reached, let_through = gate(monkeypatch, cell.api.blocking, step)
        task = asyncio.create_task(robot.move_to(**SLOW, wait=False))
        await reached
        asyncio.get_running_loop().call_later(0.01, let_through)
        await cancel(task)
        assert (await cell.status()).execution.generation == starts + (step == "start_trajectory")
        while (await cell.status()).motion.mode != MotionMode.IDLE:
            await asyncio.sleep(0.005)
        assert (await robot.target())[1] < 0.1


@in_real_time
async def test_no_number_of_cancellations_releases_before_standstill(daemons):
    async def work():
        async with await ready(cell) as robot:
            move = await robot.move_to([0, 1], wait=False)
            started.set()
            await move.wait()
            await asyncio.Event().wait()

    started = asyncio.Event()
    async with servocell.aio.connect(daemons.socket) as cell:
        task = asyncio.create_task(work())
        await started.wait()
        after = await cell.telemetry_cursor()
        await asyncio.sleep(0.1)
        while task.cancel():
            await asyncio.sleep(0.002)
        assert task.cancelled() and (await cell.diagnostics()).owner is None
        records = (await cell.telemetry(after)).records
        assert (records[records["armed"] == 1]["active_mode"][-20:] == MotionMode.IDLE).all()


@in_real_time
async def test_control_that_is_cancelled_as_it_is_granted_is_given_back(daemons, monkeypatch):
    async with servocell.aio.connect(daemons.socket) as cell:
        reached, let_through = gate(monkeypatch, cell.api.blocking, "acquire")
        task = asyncio.create_task(ready(cell))
        await reached
        asyncio.get_running_loop().call_later(0.01, let_through)
        await cancel(task)
        assert (await cell.diagnostics()).owner is None


@in_real_time
async def test_stop_passes_any_number_of_calls_that_wait(daemons):
    async with servocell.aio.connect(daemons.socket) as cell, await ready(cell) as robot:
        move = await robot.move_to(**SLOW, wait=False)
        stuck = threading.Event()
        waiting = [servocell.client.aio.calls.finish(stuck.wait) for _ in range(100)]
        others = asyncio.gather(*waiting)
        await asyncio.sleep(0)
        try:
            await robot.stop()
            with interrupted("stop"):
                await move.wait()
        finally:
            stuck.set()
            await others


@in_real_time
async def test_a_stalled_link_blocks_neither_the_loop_nor_a_cancellation(daemons):
    with Proxy(daemons.port) as proxy:
        async with servocell.aio.connect(**daemons.access(port=proxy.port), timeout=600) as cell:
            events = cell.follow_events(0)
            await anext(events)
            await cell.status()

            async def follow():
                async for _ in events:
                    pass

            with proxy.stalled():
                tasks = [asyncio.create_task(work) for work in (follow(), cell.status())]
                await asyncio.sleep(0.05)
                for task in tasks:
                    await cancel(task)
            assert (await cell.describe()).backend == "simulation"
