"""The master's side of the CiA402 power state machine."""

from servocell.contract.codes import DriveState
from servocell.cycle.jit import compiled

DISABLE_VOLTAGE = 0x00
SHUTDOWN = 0x06
SWITCH_ON = 0x07
ENABLE_OPERATION = 0x0F
START_HOMING = 0x10
FAULT_RESET = 0x80

# State, statusword mask, value, and the controlword that leads on to Operation enabled.
_STATES = (
    (DriveState.OPERATION_ENABLED, 0x6F, 0x27, ENABLE_OPERATION),
    (DriveState.SWITCH_ON_DISABLED, 0x4F, 0x40, SHUTDOWN),
    (DriveState.READY_TO_SWITCH_ON, 0x6F, 0x21, SWITCH_ON),
    (DriveState.SWITCHED_ON, 0x6F, 0x23, ENABLE_OPERATION),
    (DriveState.QUICK_STOP_ACTIVE, 0x6F, 0x07, SHUTDOWN),
    (DriveState.NOT_READY_TO_SWITCH_ON, 0x4F, 0x00, DISABLE_VOLTAGE),
    (DriveState.FAULT_REACTION_ACTIVE, 0x4F, 0x0F, DISABLE_VOLTAGE),
    (DriveState.FAULT, 0x4F, 0x08, DISABLE_VOLTAGE),
)


@compiled
def state_of(statusword: int) -> DriveState:
    for state, mask, value, _ in _STATES:
        if statusword & mask == value:
            return state
    return DriveState.UNKNOWN


@compiled
def enabling_word(seen: DriveState) -> int:
    for state, _, _, controlword in _STATES:
        if seen == state:
            return controlword
    return DISABLE_VOLTAGE


@compiled
def is_faulted(state: DriveState) -> bool:
    return state >= DriveState.FAULT_REACTION_ACTIVE


@compiled
def is_off(state: DriveState) -> bool:
    """No torque and no fault: the shaft is wherever it has been pushed."""
    return DriveState.SWITCH_ON_DISABLED <= state <= DriveState.SWITCHED_ON
