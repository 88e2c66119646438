"""Each fault bit and loss of power, from its cause in a simulated cell to what a user reads."""

import asyncio
import errno
import re
import time

import numpy as np
import pytest

from servocell.contract.codes import Fault
from servocell.contract.wire import Incident
from servocell.recording.content import News, record_dtype
from tests.control.served import TERMINAL, control, line
from tests.recording.flights import cell, powered, saved
from tests.rig import servo
from tests.virtual import virtual_core

BRAKED = servo(brake={"present": True, "gravity_axis": True})
BY_TORQUE = {"torque_abs_max_raw": 900, "following_error_counts_max": 10**8, "sustained_cycles": 5}
NUMBER = r"[\d.e-]+"
CASES = {}


def case(name, *patterns, axes=(), **fields):
    def register(provoke):
        CASES[provoke.__name__] = name, patterns, axes, fields, provoke

    return register


async def blocked(api, distance, seconds):
    await api.inject("collision", axis=0)
    await api.start(line(distance, seconds))


@case("start_discontinuity", r"J1: the first point was too far.*\(0.1 rad against a bound of 0")
async def gap(api):
    await api.send("start_trajectory", handle=await api.prepare(line(start=0.1)))


@case("position_rate", r"J1: .*in one cycle.*rad against a bound of 0.001", "running trajectory")
async def corrupt_plan(api):
    await api.start(line(0.5, 2))
    await asyncio.sleep(1)
    api.core.engine.work.slots[0].positions[2] += 0.01


@case("cycle_deadline", r"A cycle ran late \(30 ms against a bound of 20\)", "holding still")
async def stall(api):
    api.core.stall(0.03)


@case("cycle_sleep", r"timer failed \(Invalid argument\)", r"Next .*Restart rt-core\.")
async def bad_clock(api):
    pace, engine = api.core.engine.pace, api.core.engine
    pace.virtual, pace.clock_id = False, 9999
    engine.run()
    await asyncio.sleep(0.01)
    api.daemon.adapter.core.link.close()


@case("target_lead", r"J1: the target ran too far ahead.*0.02\d+ rad against a bound of 0.02\)")
async def blocked_jog(api):
    await api.inject("collision", axis=0)
    await api.do("jog", axis_mask=1, velocity=[1, 0], timeout_ms=250)


@case("following_error", rf"J1: .*\({NUMBER} rad against a bound of 0.04\)", "J1 +at 0.00000 rad")
async def blocked_move(api):
    await blocked(api, 0.5, 1)


@case(
    "coordinate_reference",
    r"J1: the encoder no longer vouches.*0x7305: Encoder fault",
    "Home +lost on J1",
    axes=(servo(), servo()),
)
async def encoder_alarm(api):
    await api.inject("drive_alarm", axis=0, error_code=0x7305)


@case("drive_readiness", r"J2: the drive raised an alarm.*Overcurrent", axes=(servo(), servo()))
async def alarm_that_is_reset_at_once(api):
    await api.inject("drive_alarm", axis=1)
    await asyncio.sleep(0.01)
    await api.inject("drive_alarm", axis=1, active=False)
    await api.do("reset_fault")


@case("drive_readiness", "working counter 0 of 6", "restore the anchor", axes=(servo(), servo()))
async def lost_frames(api):
    await api.inject("lost_frames", count=5)


@case("bus_transport", r"A frame could not be sent \(Network is down\)")
async def interface_down(api):
    api.core.simulation.bus.send_code = -errno.ENETDOWN


@case("completion_timeout", r"J1: .*time to settle.*\(0.0099\d+ rad against a bound of 0.0002\)")
async def blocked_short_move(api):
    await blocked(api, 0.01, 0.2)


@case(
    "brake_hold",
    r"J2: .*brake.*\(0.002\d* rad against a bound of 0.00199",
    "without power",
    axes=(servo(), BRAKED),
)
async def slipping_brake(api):
    await api.stop()
    await asyncio.sleep(1)
    await api.inject("push", axis=1, distance=0.05)


@case(
    "collision_watchdog",
    r"J1: .* on torque \(120.6 % of rated against a bound of 90\)",
    "with 121 % of its rated torque",
    axes=(servo(collision_watchdog=BY_TORQUE), servo()),
)
async def collision(api):
    await blocked(api, 0.1, 1)


@case(
    "cell_io",
    "disagreed with its readback",
    "valve was switched off, but read back ON",
    io=TERMINAL,
)
async def welded_contact(api):
    await api.do("io_arm")
    await api.inject("input", name="valve", value=True)


@case("lease_expired", r"The lease ran out \('test' did not renew within 500 ms\)")
async def silent_client(api):
    api.renewing = False


@case("power_lost", "^All axes lost power unasked and at once")
async def emergency_stop(api):
    await api.inject("power_loss")


@pytest.mark.parametrize("name", CASES)
async def test_the_account_names_the_cause_the_axis_and_the_bound(name, tmp_path, monkeypatch):
    if name == "bad_clock":  # It reads the real clock, which must be ahead of the virtual one.
        asyncio.get_running_loop().timeline.now_ns = start_ns = time.monotonic_ns() - 10**9
        monkeypatch.setattr("tests.virtual.START_NS", start_ns)
    incident, patterns, axes, fields, provoke = CASES[name]
    async with powered(tmp_path, *axes, **fields) as api:
        await provoke(api)
        async with asyncio.timeout(5):
            while not (await api.get("/v1/ext/incidents"))["incidents"]:
                await asyncio.sleep(0.1)
        (recording,) = await saved(api)
    account = recording.explain()
    assert account.incident.name == incident and recording.path.stem.endswith(incident)
    for pattern in patterns:
        assert re.search(pattern, str(account)), account


async def test_a_fault_from_before_rt_control_started_is_recorded_too(tmp_path):
    def widen(simulation):
        simulation.alter_object(1, 0x1A00, 1, 0x60410020)

    async with virtual_core(cell(tmp_path), before=widen) as core:
        await core.engine.until(lambda: core.cell.fault_bits)
        async with control(core, recording=True) as api:
            (recording,) = await saved(api)
    assert recording.explain().headline == "J2: the drive's PDO mapping differs from its profile."


def test_every_fault_bit_is_provoked_here():
    names = {incident for incident, *_ in CASES.values()} | {"pdo_mapping_mismatch"}
    assert names >= {fault.name.lower() for fault in Fault}


@pytest.mark.parametrize("again", [0, 3])
def test_only_a_fault_that_is_latched_at_the_start_is_brought_in_from_before(again):
    """`again` is the cycle in which a fault that was reset long ago trips once more."""
    records = np.zeros(6, record_dtype(1))
    records["t_ns"] = 100 + np.arange(6)
    records["execution_fault_reasons"] = 1 << Fault.BRAKE_HOLD
    records["execution_fault_reasons"][again:] |= 1 << Fault.DRIVE_READINESS
    log = [
        Incident(name, True, time_ns, "", 1, "", "")
        for name, time_ns in [
            ("drive_readiness", 10),
            ("brake_hold", 20),
            ("drive_readiness", 100 + again),
        ]
    ]
    news = News(100)
    blocks = [news.block(part, [], log) for part in (records[:0], records[:3], records[3:])]
    told = sorted((one for block in blocks for one in block.incidents), key=log.index)
    assert told == log[1:]
