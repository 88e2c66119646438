"""The collision watchdog: torque or following error beyond its bound for a run of cycles."""

from servocell.contract.codes import Fault, TripQuantity
from servocell.cycle.faults import trip
from servocell.cycle.jit import compiled
from servocell.cycle.scaling import one_count
from servocell.ipc.state import UNMAPPED, Axis, Cell, Watchdog


@compiled
def watch_for_collision(cell: Cell, axis: Axis) -> None:
    dog, feedback = axis.watchdog, axis.feedback
    if not axis.fresh:
        dog.torque_cycles = dog.error_cycles = 0
        return
    torque, error = abs(feedback.torque), _error_counts(axis)
    if cell.armed:
        dog.samples += 1
        dog.peak_drive_velocity = max(dog.peak_drive_velocity, abs(feedback.velocity))
        dog.peak_drive_error_counts = max(
            dog.peak_drive_error_counts, abs(feedback.following_error)
        )
    dog.peak_torque = max(dog.peak_torque, torque)
    dog.peak_error_counts = max(dog.peak_error_counts, error)
    if not dog.sustained_cycles:
        return

    bound = dog.max_error_counts + abs(axis.velocity * axis.limits.scale) * dog.lag_allowance_s
    dog.torque_cycles = dog.torque_cycles + 1 if torque > dog.max_torque else 0
    dog.error_cycles = dog.error_cycles + 1 if error > bound else 0
    by_torque = dog.torque_cycles >= dog.sustained_cycles
    by_error = dog.error_cycles >= dog.sustained_cycles
    if not (by_torque or by_error):
        dog.armed = cell.armed
        return
    dog.trips += 1
    dog.trip_cycles = dog.sustained_cycles
    dog.trip_peak_torque, dog.trip_peak_error_counts = dog.peak_torque, dog.peak_error_counts
    if by_torque:
        both = TripQuantity.TORQUE_AND_FOLLOWING_ERROR
        dog.trip_quantity = both if by_error else TripQuantity.TORQUE
        trip(cell, Fault.COLLISION_WATCHDOG, axis.index, float(torque), float(dog.max_torque))
    else:
        dog.trip_quantity = TripQuantity.FOLLOWING_ERROR
        unit = one_count(axis)
        trip(cell, Fault.COLLISION_WATCHDOG, axis.index, error * unit, bound * unit)


@compiled
def is_clear(axis: Axis) -> bool:
    dog = axis.watchdog
    return (
        abs(axis.feedback.torque) <= dog.max_torque and _error_counts(axis) <= dog.max_error_counts
    )


@compiled
def forget_peaks(dog: Watchdog) -> None:
    dog.samples = dog.peak_torque = dog.peak_error_counts = 0
    dog.peak_drive_velocity = dog.peak_drive_error_counts = 0


@compiled
def _error_counts(axis: Axis) -> int:
    if axis.pdo.following_error != UNMAPPED:
        return abs(axis.feedback.following_error)
    return abs(axis.sent_target - axis.feedback.position)
