import asyncio

from tests.control.served import control, line, owned, powered, provokes, seen
from tests.rig import machine, servo
from tests.virtual import virtual_core

DRIVE_READINESS = {
    "bit": 7,
    "name": "drive_readiness",
    "axis_mask": 2,
    "recovery": "reset_after_condition_clears",
    "outcome": "persists",
    "rehome_axis_mask": 0,
}


@provokes("fault_persists")
async def test_a_reset_clears_a_fault_only_once_its_cause_is_gone_and_always_ends_the_session():
    async with powered(machine(servo(), servo())) as api:
        await api.inject("drive_alarm", axis=1, error_code=0x4210)
        latched = (await api.do("recovery_status"))["data"]
        assert (latched["faults"], latched["reason"]) == ([DRIVE_READINESS], "fault_persists")
        await api.refused("native_rejected", "enable", "Drive too hot", axis_mask=3)

        refusal = await api.refused("fault_persists", "reset_fault", "J2")
        assert refusal["data"]["outcomes"] == [DRIVE_READINESS]
        assert refusal["data"]["reset_sequence"] == refusal["native_result"]["Sequence"]
        await api.refused("control_session_stale", "recovery_status", "fault reset")

        await api.inject("drive_alarm", axis=1, active=False)
        await api.acquire()
        reply = await api.do("reset_fault")
        assert reply["data"] == {
            "home_valid_mask": 3,
            "faults": [],
            "reset_sequence": reply["sequence"],
            "reason": "",
            "outcomes": [DRIVE_READINESS | {"outcome": "cleared"}],
        }
        assert (reply["native_result"]["Operation"], reply["native_result"]["AxisMask"]) == (260, 3)
        await api.acquire()
        await api.power_on()


@provokes("reset_requires_inhibited", "program_already_executing")
async def test_recovery_needs_an_idle_inhibited_cell():
    async with powered() as api:
        for error in "reset_requires_inhibited", "program_already_executing":
            for operation in "recovery_status", "reset_fault":
                await api.refused(error, operation)
            if error == "reset_requires_inhibited":
                await api.start(line(0.5, 2))
        await api.stop()
        await api.refused("invalid RTCore axis mask", "reset_fault", axis_mask=4)
        assert (await api.do("recovery_status"))["data"]["faults"] == []


async def test_lost_frames_are_not_blamed_on_a_drive():
    async with powered() as api:
        await api.inject("lost_frames", count=30)
        [fault] = (await api.get("/v1/ext/diagnostics"))["faults"]
        assert fault["explanation"].startswith("frames were lost")
        assert "working counter 0 of 6" in fault["explanation"]


async def test_diagnostics_give_the_evidence_of_a_collision():
    async with powered(machine(servo(), servo())) as api:
        await api.inject("collision", axis=0)
        await api.start(line(0.5, 2))
        await api.idle()
        found = await api.get("/v1/ext/diagnostics")
        [fault] = found["faults"]
        assert (fault["name"], fault["axis"], fault["unit"]) == ("collision_watchdog", "J1", "‰")
        assert fault["value"] > fault["bound"] == 900
        assert fault["explanation"].startswith("J1: the collision watchdog tripped on ")
        assert found["power_removal"]["cause"] == "fault"
        assert found["owner"]["controller"] == "test"
        assert found["axes"][0]["readiness"] == "faulted"


@provokes("pdo_mapping_mismatch")
async def test_a_wrong_pdo_mapping_needs_a_restart():
    def remap(simulation):
        simulation.alter_object(0, 0x1A00, 2, 0x60640010)

    async with virtual_core(machine(), before=remap) as core, control(core) as api:
        status = await api.until(lambda status: status["core"]["recovery"]["faults"])
        [fault] = status["core"]["recovery"]["faults"]
        assert (seen(fault["name"]), fault["recovery"]) == (
            "pdo_mapping_mismatch",
            "restart_required",
        )
        await api.acquire()
        for operation in "enable", "reset_fault":
            advice = (await api.send(operation, axis_mask=1)).explanation
            assert "no reset clears" in advice and advice.endswith("restart rt-core")


async def test_the_alarm_of_a_drive_without_power_is_named_though_no_fault_latches():
    async with owned(machine(servo(), servo())) as api:
        await api.inject("drive_alarm", axis=1, error_code=0x4210)
        assert not (await api.status())["core"]["execution_fault_reasons"]
        await api.refused("fault_persists", "reset_fault", "0x4210: Drive too hot")


@provokes("recovery_observation_unavailable")
async def test_a_cycle_that_is_stuck_in_mid_step_gives_no_stale_observation():
    async with owned() as api:
        await api.do("enable", axis_mask=1)
        engines = asyncio.get_running_loop().timeline.engines
        engines.remove(api.core.engine)
        api.core.cell.version += 1
        try:
            await api.refused("recovery_observation_unavailable", "recovery_status")
        finally:
            api.core.cell.version += 1
            engines.append(api.core.engine)
