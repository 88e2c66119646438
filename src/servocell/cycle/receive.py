"""Taking in the last exchange: the health of the bus, then each drive's feedback."""

from servocell.contract.codes import AlState, BusOperation, CoordinateReason, Fault, MasterState
from servocell.cycle.alarm import track_alarm
from servocell.cycle.brake import track_brake
from servocell.cycle.cia402 import state_of
from servocell.cycle.encoder import track_encoder
from servocell.cycle.faults import GROUP, lose_home, trip
from servocell.cycle.image import Image, read, read_signed
from servocell.cycle.jit import compiled
from servocell.ipc.state import MAX_LOST_FRAMES, UNMAPPED, Axis, Cell

_REST_NOISE_COUNTS = 2


@compiled
def receive(cell: Cell, image: Image) -> None:
    returning = not cell.bus.ready
    _judge_exchange(cell, image)
    approaching = image.inputs_valid and not cell.bus.ready
    image.outputs_valid |= cell.bus.fresh or approaching
    for axis in cell.axes[: cell.axis_count]:
        axis.fresh = cell.bus.fresh
        axis.al_state = image.al_states[axis.index]
        if axis.fresh:
            _decode(cell, axis, image)
            track_alarm(axis)
            moved = abs(axis.feedback.step) > max(_REST_NOISE_COUNTS, axis.encoder.max_error_counts)
            if returning and moved:
                lose_home(cell, axis.bit, CoordinateReason.MISSING_RECEIPT)
            track_encoder(cell, axis, image)
        elif approaching:  # On its way to OP, a drive is already given its own position.
            axis.sent_target = read_signed(image.inputs, axis.pdo.pos, 4)
        if axis.brake.present:
            track_brake(cell, axis, image)


@compiled
def _judge_exchange(cell: Cell, image: Image) -> None:
    bus = cell.bus
    bus.wkc_actual, bus.wkc_expected = image.wkc_actual, image.wkc_expected
    bus.master_state = image.master_state
    answered = image.wkc_actual == image.wkc_expected != 0
    operational = image.master_state == MasterState.OP
    for slave in range(cell.axis_count + cell.io.configured):
        operational &= image.al_states[slave] == AlState.OP
    bus.fresh = image.send_code >= 0 and answered and operational
    bus.fresh_mask = cell.all_axes if bus.fresh else 0

    if bus.fresh:
        bus.ready = True
        bus.lost_in_a_row = 0
    elif image.send_code < 0:
        bus.ready = False
        bus.failed_operation, bus.failure_code = BusOperation.SEND, image.send_code
        trip(cell, Fault.BUS_TRANSPORT, GROUP, float(image.send_code), 0.0)
        lose_home(cell, cell.enable_mask, CoordinateReason.MISSING_RECEIPT)
    elif _is_lost(cell, answered, operational):
        bus.ready = False
        trip(cell, Fault.DRIVE_READINESS, GROUP, float(bus.wkc_actual), float(bus.wkc_expected))
        lose_home(cell, cell.all_axes, CoordinateReason.MISSING_RECEIPT)
        forget_verification(cell)


@compiled
def _is_lost(cell: Cell, answered: bool, operational: bool) -> bool:
    if cell.bus.ready:
        return answered or not _ride_through(cell)
    return cell.verified_mask != 0 and not operational  # It went while nothing could be sent.


@compiled
def _ride_through(cell: Cell) -> bool:
    """Count a lost frame, and say whether the budget still covers it."""
    bus = cell.bus
    bus.lost_cycles[bus.lost_frames % (MAX_LOST_FRAMES + 1)] = cell.cycle
    one_too_many = bus.lost_frames - bus.max_lost_per_1000
    bus.lost_frames += 1
    bus.lost_in_a_row += 1
    too_often = (
        one_too_many >= 0
        and cell.cycle - bus.lost_cycles[one_too_many % (MAX_LOST_FRAMES + 1)] < 1000
    )
    return bus.lost_in_a_row <= bus.max_lost_in_a_row and not too_often


@compiled
def forget_verification(cell: Cell) -> None:
    cell.verified_mask = 0
    cell.configuration_epoch += 1
    for axis in cell.axes[: cell.axis_count]:
        if axis.pdo.mode_disp == UNMAPPED:
            axis.feedback.mode = 0


@compiled
def _decode(cell: Cell, axis: Axis, image: Image) -> None:
    feedback, pdo, inputs = axis.feedback, axis.pdo, image.inputs
    position = read_signed(inputs, pdo.pos, 4)
    sampled_ns = cell.now_ns - cell.elapsed_ns
    if feedback.time_ns:
        feedback.step, feedback.span_ns = (
            position - feedback.position,
            sampled_ns - feedback.time_ns,
        )
    else:
        axis.sent_target = position  # A drive may still be on, from a core that was killed.
    feedback.time_ns = sampled_ns
    feedback.position = position
    feedback.statusword = read(inputs, pdo.sw, 2)
    feedback.state = state_of(feedback.statusword)
    if pdo.mode_disp != UNMAPPED:
        feedback.mode = read_signed(inputs, pdo.mode_disp, 1)
    if pdo.err != UNMAPPED:
        feedback.error_code = read(inputs, pdo.err, 2)
    if pdo.torque != UNMAPPED:
        feedback.torque = read_signed(inputs, pdo.torque, 2)
    if pdo.velocity_actual != UNMAPPED:
        feedback.velocity = read_signed(inputs, pdo.velocity_actual, 4)
    if pdo.following_error != UNMAPPED:
        feedback.following_error = read_signed(inputs, pdo.following_error, 4)
    if pdo.di != UNMAPPED:
        feedback.inputs = read(inputs, pdo.di, 4)
    if pdo.manufacturer_err != UNMAPPED:
        feedback.manufacturer_error = read(inputs, pdo.manufacturer_err, 4)
