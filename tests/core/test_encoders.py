"""Coordinate trust and anchors, with field case 3."""

import numpy as np
import pytest

from servocell.contract.codes import (
    AuditReason,
    CommandReason,
    CoordinateReason,
    Fault,
    Gate,
    Op,
    PositionState,
)
from servocell.contract.injection import DriveAlarm, LostFrames, Push
from servocell.ipc import anchors
from tests.rig import COUNTS_PER_RAD, MS, leased, machine, powered, servo

BY_SDO = {
    "source": "a6ec_sdo",
    "validity_mask": False,
    "validity_value": False,
    "maximum_physical_speed_counts_per_second": 5_000_000,
    "sample_interval_ns": 1500 * MS,
    "maximum_acquisition_duration_ns": 128 * MS,
    "maximum_acquisition_age_ns": 3000 * MS,
    "anchor_source": {"index": 0x2040, "low_subindex": 0x21, "high_subindex": 0x23},
}


def cell(evidence=(), **fields):
    profile = {"extends": "cia402_sim_servo", "coordinate_evidence": dict(evidence)}
    return machine(servo(profile=profile, **fields))


either_source = pytest.mark.parametrize("evidence", [{}, BY_SDO], ids=["pdo", "sdo"])


async def home_and_save(rig, folder):
    assert await rig.home() == 0
    anchors.save(folder, 0, anchors.capture(rig.machine, rig.link.state(), 0, "cell-a", 1, "x"))


async def restore(rig, pair="cell-a"):
    reply, result = await rig.link.restore(rig.command(Op.NATIVE_HOME, mask=1), pair, 1)
    return reply.refusal or result.reason


@either_source
async def test_an_encoder_that_slips_loses_home_even_while_off(evidence):
    async with leased(cell(evidence)) as rig:
        await rig.home()
        encoder = rig.axes[0].encoder
        rig.inject(Push(0, 0.3))
        await rig.cycles(4000)
        assert encoder.position_state == PositionState.TRUSTED
        assert rig.cell.now_ns - encoder.audit_verified_ns < 2000 * MS
        rig.drives[0].encoder_origin += 30
        await rig.cycles(2000)
        assert rig.faults == {Fault.COORDINATE_REFERENCE} and rig.cell.home_mask == 0
        assert encoder.position_state == PositionState.RECOVERING
        await rig.do(Op.FAULT_RESET, mask=1)
        assert (await rig.send(Op.AXIS_ENABLE, mask=1)).gate == Gate.HOME_REQUIRED
        await rig.power_on()


@pytest.mark.parametrize("lost_frames", [0, 2])
async def test_a_position_that_jumps_faster_than_a_shaft_can_loses_home(lost_frames):
    async with powered(cell(BY_SDO)) as rig:
        rig.inject(LostFrames(lost_frames))
        rig.drives[0].position_offset += 131072
        await rig.cycles(6)
        assert rig.faults == {Fault.COORDINATE_REFERENCE}
        assert rig.axes[0].encoder.reason == CoordinateReason.IMPOSSIBLE_MOVEMENT


async def test_a_source_that_turns_invalid_persists_until_it_is_back():
    async with powered(cell()) as rig:
        rig.drives[0].encoder_invalid = True
        await rig.cycles(3)
        assert rig.axes[0].encoder.reason == CoordinateReason.SOURCE_INVALID
        assert (await rig.reset()).gate == Gate.FAULT_PERSISTS
        rig.drives[0].encoder_invalid = False
        await rig.cycles(3)
        await rig.do(Op.FAULT_RESET, mask=1)


async def test_an_encoder_that_stays_unreadable_bars_power_until_it_agrees_again():
    async with leased(cell(BY_SDO)) as rig:
        await rig.home()
        encoder = rig.axes[0].encoder
        rig.drives[0].encoder_invalid = True
        await rig.cycles(2500)
        assert encoder.audit_reason == AuditReason.UNAVAILABLE
        assert encoder.position_state == PositionState.TRUSTED
        await rig.cycles(2500)
        assert encoder.reason == CoordinateReason.ACQUISITION_EXPIRED
        assert encoder.position_state == PositionState.RECOVERING
        assert (await rig.send(Op.AXIS_ENABLE, mask=1)).gate == Gate.COORDINATE_INVALID
        assert rig.cell.home_mask == 1 and not rig.faults
        rig.drives[0].encoder_invalid = False
        await rig.cycles(2000)
        await rig.do(Op.AXIS_ENABLE, mask=1)


async def test_time_under_power_does_not_age_a_reading():
    async with powered(cell(BY_SDO)) as rig:
        await rig.cycles(5000)
        rig.drives[0].encoder_invalid = True
        await rig.link.stop()
        await rig.cycles(1000)
        assert rig.axes[0].encoder.audit_reason == AuditReason.UNAVAILABLE
        assert rig.axes[0].encoder.position_state == PositionState.TRUSTED


@pytest.mark.parametrize(("error_code", "home_mask"), [(0x7305, 0), (0x2310, 1)])
async def test_only_an_encoder_alarm_invalidates_home(error_code, home_mask):
    async with powered(cell()) as rig:
        rig.inject(DriveAlarm(0, error_code))
        await rig.cycles(5)
        assert rig.cell.home_mask == home_mask


async def test_the_auxiliary_code_of_an_alarm_is_read_and_dropped_with_it():
    source = {"index": 0x203F, "subindex": 0, "type": "u32"}
    profile = {"extends": "cia402_sim_servo", "alarm_aux_source": source}
    async with leased(machine(servo(profile=profile))) as rig:
        facts = rig.cell.facts[0]
        rig.inject(DriveAlarm(0, 0x3230, 0x0411))
        await rig.cycles(30)
        assert (facts.alarm_error_code, facts.alarm_aux) == (0x3230, 0x0411)
        rig.inject(DriveAlarm(0, active=False))
        await rig.reset()
        await rig.cycles(30)
        assert (facts.alarm_error_code, facts.alarm_aux) == (0, 0)


@either_source
async def test_an_anchor_restores_home_at_another_pose_after_a_restart(evidence, tmp_path):
    machine = cell(evidence, home_position=0.25)
    async with leased(machine, anchors=tmp_path) as rig:
        await home_and_save(rig, tmp_path)
        await rig.power_on()
        await rig.move(np.array([0.5]))
        assert await restore(rig) == CommandReason.MODE_CONFLICT
    async with leased(machine, anchors=tmp_path) as rig:
        await rig.cycles(300)
        assert await restore(rig) == 0
        assert rig.cell.home_mask == 1 and rig.cell.facts[0].restored_home_epoch == 1
        await rig.power_on()
        assert rig.held[0] == pytest.approx(0.75, abs=1e-4)


def slip(rig, folder):
    rig.drives[0].encoder_origin += 20


def rezero(rig, folder):
    rig.drives[0].position_offset += 5000


def move_reference(rig, folder):
    rig.drives[0].home_offset = 100


def leave_travel(rig, folder):
    rig.core.simulation.set_position(0, round(2.1 * COUNTS_PER_RAD))


def invalidate(rig, folder):
    rig.drives[0].encoder_invalid = True


def swap_drive(rig, folder):
    rig.cell.facts[0].serial += 1


def damage(rig, folder):
    path = anchors.anchor_path(folder, 0)
    path.write_bytes(path.read_bytes().replace(b'"home_offset": 0', b'"home_offset": 9'))


def remove(rig, folder):
    anchors.remove(folder, 0)


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (slip, "anchor_disagrees"),
        (rezero, "anchor_disagrees"),
        (move_reference, "anchor_disagrees"),
        (leave_travel, "anchor_disagrees"),
        (invalidate, "anchor_source_invalid"),
        (damage, "anchor_source_invalid"),
        (swap_drive, "anchor_identity_mismatch"),
        (remove, "anchor_missing"),
    ],
)
async def test_the_core_refuses_an_anchor_by_itself(change, refusal, tmp_path):
    async with leased(cell(), anchors=tmp_path) as rig:
        await home_and_save(rig, tmp_path)
    async with leased(cell(), anchors=tmp_path) as rig:
        change(rig, tmp_path)
        await rig.cycles(5)
        assert await restore(rig) == refusal and rig.cell.home_mask == 0


async def test_an_anchor_outlives_new_limits_but_not_new_gearing_or_another_pair(tmp_path):
    async with leased(cell(), anchors=tmp_path) as rig:
        await home_and_save(rig, tmp_path)
    async with leased(cell(limits={"max": 1.0}), anchors=tmp_path) as rig:
        assert await restore(rig, "cell-b") == "anchor_identity_mismatch"
        assert await restore(rig) == 0
    async with leased(cell(sign=-1), anchors=tmp_path) as rig:
        reply, _ = await rig.link.restore(rig.command(Op.NATIVE_HOME, mask=1), "cell-a", 1)
        assert reply.refusal == "anchor_identity_mismatch" and "sign" in reply.changed_field


@pytest.mark.parametrize("bits", [26, 32])
@pytest.mark.parametrize("share", [0.001, 0.25, 0.499, 0.501, 0.75, 0.999])
@pytest.mark.parametrize("distance", [-1.5, 1.5])
async def test_near_the_counters_wrap_an_anchor_gives_the_true_pose_or_is_refused(
    bits, share, distance, tmp_path
):
    machine, origin = cell({"bits": bits}), round(share * 2**bits)

    def place(simulation):
        simulation.bus.drives[0].encoder_origin = origin

    async with leased(machine, anchors=tmp_path, before=place) as rig:
        await home_and_save(rig, tmp_path)
        rig.inject(Push(0, distance))
        await rig.cycles(4000)
        assert not rig.faults
    async with leased(machine, anchors=tmp_path) as rig:
        refusal = await restore(rig)
        await rig.cycles(1)
        assert refusal == "anchor_disagrees" or rig.held[0] == pytest.approx(distance, abs=1e-5)
        assert not refusal or share not in (0.25, 0.75)


@pytest.mark.parametrize("bits", [23, 26])
async def test_counters_that_wrap_together_never_give_a_wrong_pose(bits, tmp_path):
    machine = cell({"bits": bits})

    def place(simulation):
        simulation.bus.drives[0].encoder_origin = 2**bits - 1000

    async with leased(machine, anchors=tmp_path, before=place) as rig:
        await home_and_save(rig, tmp_path)
        rig.inject(Push(0, 0.5))
        await rig.cycles(2000)

    def power_cycle(simulation):
        simulation.bus.drives[0].position_offset -= 2**bits

    async with leased(machine, anchors=tmp_path, before=power_cycle) as rig:
        assert await restore(rig) == "anchor_disagrees"


async def test_a_simulation_keeps_off_a_live_cell_s_anchors(tmp_path, monkeypatch):
    monkeypatch.setenv("ROSIE_RT_ANCHOR_DIR", str(tmp_path))
    async with leased(cell()) as rig:
        await home_and_save(rig, tmp_path)
        live = rig.link.state()
        live.live = True
        with pytest.raises(anchors.AnchorRefused, match="backend was simulation and is now live"):
            anchors.load(tmp_path, rig.machine, live, 0, "cell-a", 1)
        assert anchors.anchor_folder("simulation") == tmp_path
        anchors.save(tmp_path, 0, anchors.capture(rig.machine, live, 0, "cell-a", 1, "x"))
    assert anchors.anchor_folder("live") == tmp_path
    assert anchors.anchor_folder("simulation") == tmp_path / "simulation"
