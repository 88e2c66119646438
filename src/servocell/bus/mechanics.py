"""A simulated drive's servo loop, brake and load. Torque is in ‰ of rated.

Every filter is an implicit Euler step, so a step of any length is stable.
"""

from servocell.bus.drive import Drive, PowerState
from servocell.cycle.jit import compiled

SERVO_LAG_S = 0.001  # on top of the cycle for which a target is held
SMOOTHING_S = 0.01  # keeps the steps of whole counts out of the torque
FALL_S = 0.05  # shorted windings bring a fall to a steady speed about this soon
NEGLIGIBLE = 1e-3  # ends each decay before it reaches the slow, subnormal floats

INERTIA_TORQUE = 300.0  # at the axis's full acceleration
MAX_INERTIA_TORQUE = 450.0
DRY_FRICTION_TORQUE = 30.0
VISCOUS_TORQUE = 70.0  # at the axis's full speed
GRAVITY_TORQUE = 200.0
PEAK_TORQUE = 3000.0
# Against an obstacle the servo gives rated torque at this much travel at full speed.
STIFFNESS_S = 0.00025
MIN_STIFFNESS_COUNTS = 20.0

_POWERED = 0x04  # the bit that the three states with torque share


@compiled
def clamp(value: float, bound: float) -> float:
    return -bound if value < -bound else bound if value > bound else value


@compiled
def move(drive: Drive, elapsed_ns: int) -> None:
    """Advance the shaft, and sample its velocity and torque."""
    elapsed_s = elapsed_ns * 1e-9
    powered = drive.state & _POWERED != 0
    _work_brake(drive, powered, elapsed_ns)
    holding = powered or drive.brake_open  # The drive keeps its torque until the brake has closed.
    braked = drive.has_brake and not drive.brake_open and not drive.brake_failed
    serving = drive.state == PowerState.OPERATION_ENABLED
    push = drive.push_total - drive.pushed
    overpowered = braked or drive.blocked or abs(push) > NEGLIGIBLE

    if overpowered:
        speed = clamp(push / elapsed_s, drive.unpowered_speed)
        drive.pushed += speed * elapsed_s
    elif serving:
        speed = (drive.setpoint - drive.shaft) / (SERVO_LAG_S + elapsed_s)
    elif holding or drive.down == 0:
        speed = drive.momentum * SERVO_LAG_S / (SERVO_LAG_S + elapsed_s)
    else:
        fall = drive.down * drive.momentum * FALL_S + drive.unpowered_speed * elapsed_s
        room = max(0.0, drive.down * (drive.end_stop - drive.shaft))
        speed = drive.down * clamp(fall / (FALL_S + elapsed_s), room / elapsed_s)
    if abs(speed) < NEGLIGIBLE:
        speed = 0.0
    drive.shaft += speed * elapsed_s
    drive.momentum = 0.0 if overpowered else speed
    drive.velocity = int(speed)
    if not serving:
        drive.setpoint = drive.shaft

    acceleration = (speed - drive.smoothed_speed) / (SMOOTHING_S + elapsed_s)
    if abs(acceleration) > NEGLIGIBLE:
        drive.smoothed_speed += acceleration * elapsed_s
    torque = 0.0
    if holding:
        pace = speed / drive.rated_speed
        torque = (
            clamp(INERTIA_TORQUE * acceleration / drive.rated_acceleration, MAX_INERTIA_TORQUE)
            + DRY_FRICTION_TORQUE * clamp(100 * pace, 1.0)
            + VISCOUS_TORQUE * clamp(pace, 1.0)
            - (0.0 if braked else GRAVITY_TORQUE * drive.down)
        )
        if overpowered:
            rated_error = max(MIN_STIFFNESS_COUNTS, drive.rated_speed * STIFFNESS_S)
            torque += 1000 * (drive.setpoint - drive.shaft) / rated_error
    drive.torque = int(clamp(torque, PEAK_TORQUE))


@compiled
def _work_brake(drive: Drive, powered: bool, elapsed_ns: int) -> None:
    if drive.brake_open == (powered and drive.has_brake):
        drive.brake_moving_ns = 0
        return
    drive.brake_moving_ns += elapsed_ns
    needed_ns = drive.brake_closing_ns if drive.brake_open else drive.brake_opening_ns
    if drive.brake_moving_ns >= needed_ns or drive.power_off:
        if drive.brake_open and not drive.blocked:
            drive.shaft += drive.down * drive.brake_sag
        drive.brake_open = not drive.brake_open
        drive.brake_moving_ns = 0
