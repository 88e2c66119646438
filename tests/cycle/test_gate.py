import pytest

from servocell.contract.codes import CommandReason, Gate, JogReason, Op, Result
from servocell.contract.injection import DriveAlarm, LostFrames
from tests.rig import axis, leased, machine, points, powered, servo

BRAKED = {"present": True}


async def test_readiness_names_the_first_failing_gate_in_order():
    def spoil(simulation):
        simulation.inject(DriveAlarm(0))
        simulation.bus.drives[0].stuck_mode = 6

    async with leased(machine(servo(brake=BRAKED)), before=spoil) as rig:
        drive, seen = rig.drives[0], []

        async def note():
            await rig.cycles(6)
            seen.append(Gate(rig.axes[0].readiness))

        await note()
        rig.inject(DriveAlarm(0, active=False))
        assert (await rig.reset()).result == Result.ACCEPTED
        await note()
        drive.stuck_mode = 0
        drive.encoder_invalid = True
        await note()
        drive.encoder_invalid = False
        await rig.home()
        await note()
        await rig.do(Op.AXIS_ENABLE, mask=1)
        seen.append(Gate(rig.axes[0].readiness))
        await note()
        await rig.cycles(100)
        await note()
        assert seen == [
            Gate.FAULTED,
            Gate.MODE_MISMATCH,
            Gate.HOME_REQUIRED,
            Gate.NOT_ENABLED,
            Gate.NOT_OPERATION_ENABLED,
            Gate.BRAKE_WAIT,
            Gate.READY,
        ]


async def test_an_encoder_that_is_not_valid_blocks_enable():
    async with leased(machine(servo(require_home=False))) as rig:
        rig.drives[0].encoder_invalid = True
        await rig.cycles(3)
        assert (await rig.send(Op.AXIS_ENABLE, mask=1)).gate == Gate.COORDINATE_INVALID


@pytest.mark.parametrize("operation", [Op.AXIS_ENABLE, Op.ARM])
async def test_power_needs_home_and_the_refusal_names_the_axis(operation):
    async with leased(machine(axis(), servo())) as rig:
        result = await rig.send(operation, mask=3)
        assert result.reason == CommandReason.NOT_READY
        assert (result.gate, result.axis) == (Gate.HOME_REQUIRED, 1)


@pytest.mark.parametrize("mask", [0, 4, -1])
async def test_a_mask_outside_the_group_is_invalid(mask):
    async with leased() as rig:
        assert (await rig.send(Op.AXIS_ENABLE, mask=mask)).reason == CommandReason.INVALID_COMMAND


async def test_without_a_bus_nothing_is_enabled():
    async with leased(backend="ipc-only") as rig:
        assert (await rig.send(Op.AXIS_ENABLE, mask=1)).gate == Gate.BUS_NOT_READY
        assert not rig.faults


async def unarmed(rig):
    await rig.do(Op.AXIS_ENABLE, mask=3)
    await rig.cycles(200)


async def one_axis_off(rig):
    await rig.do(Op.AXIS_ENABLE, mask=1)
    await rig.do(Op.ARM)
    await rig.cycles(200)


async def still_enabling(rig):
    await rig.do(Op.ARM)
    await rig.do(Op.AXIS_ENABLE, mask=3)


async def brake_closed(rig):
    await still_enabling(rig)
    await rig.cycles(20)


async def warned(rig):
    await rig.power_on()
    rig.drives[1].warning_code = 0x7305
    await rig.cycles(3)


async def frame_lost(rig):
    await rig.power_on()
    rig.inject(LostFrames(2))
    await rig.cycles(1)


async def jogging(rig):
    await rig.power_on()
    await rig.jog([0.1, 0], 0.02)


async def unverified(rig):
    await rig.power_on()
    rig.core.simulation.sdo_delay_s = 1
    rig.cell.verified_mask = 1


@pytest.mark.parametrize(
    ("situation", "gate"),
    [
        (unarmed, Gate.NOT_ARMED),
        (one_axis_off, Gate.NOT_ENABLED),
        (still_enabling, Gate.NOT_OPERATION_ENABLED),
        (brake_closed, Gate.BRAKE_WAIT),
        (warned, Gate.FAULTED),
        (frame_lost, Gate.BUS_NOT_READY),
        (jogging, Gate.BUSY),
        (unverified, Gate.NOT_VERIFIED),
    ],
)
@pytest.mark.parametrize("motion", ["trajectory", "jog"])
async def test_each_condition_of_the_start_gate_refuses_by_itself(situation, gate, motion):
    async with leased(machine(axis(), servo(require_home=False, brake=BRAKED))) as rig:
        await rig.prepare(points([0, 1], [[0, 0], [0.1, 0.1]]))
        await situation(rig)
        busy = gate == Gate.BUSY
        if motion == "jog":
            result = await rig.begin_jog()
            assert result.reason == (JogReason.MODE_CONFLICT if busy else JogReason.NOT_READY)
        else:
            result = await rig.send(Op.TRAJECTORY_START, handle=1)
            assert result.reason == (
                CommandReason.MODE_CONFLICT if busy else CommandReason.NOT_READY
            )
        assert result.gate == gate


async def test_a_refused_start_keeps_the_plan_and_never_faults_for_its_first_point():
    async with leased() as rig:
        await rig.prepare(points([0, 1], [[1, 0], [1.1, 0]]))
        assert (await rig.send(Op.TRAJECTORY_START, handle=1)).gate == Gate.NOT_ARMED
        assert not rig.faults and rig.cell.plans[0].handle == 1


async def test_axes_outside_the_mask_need_not_be_ready_and_do_not_move():
    async with leased() as rig:
        await one_axis_off(rig)
        since, held = rig.cell.cycle, rig.held[0]
        assert not (await rig.start(points([0, 1], [[held, 99], [0.1, 99]]), mask=1)).reason
        await rig.idle()
        assert abs(rig.counts(since)[:, 1]).max() <= 1 and rig.held[0] == 0.1


async def test_a_latched_fault_closes_every_gate():
    async with powered() as rig:
        rig.inject(DriveAlarm(1))
        await rig.cycles(5)
        for operation in Op.AXIS_ENABLE, Op.ARM, Op.NATIVE_HOME:
            assert (await rig.send(operation, mask=1)).gate == Gate.FAULT_LATCHED
        assert (await rig.begin_jog(mask=1)).gate == Gate.FAULT_LATCHED
        assert (await rig.send(Op.HALT)).reason == CommandReason.INHIBITED
