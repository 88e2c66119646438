"""A drive's alarm, with what housekeeping has found out about it."""

from servocell.cycle.cia402 import is_faulted
from servocell.cycle.jit import compiled
from servocell.ipc.state import AlarmVerdict, Axis


@compiled
def track_alarm(axis: Axis) -> None:
    """A verdict holds only for the error code, in or out of Fault, that it was given for."""
    alarm, feedback = axis.alarm, axis.feedback
    faulted = is_faulted(feedback.state)
    if feedback.error_code != alarm.error_code or faulted != alarm.faulted:
        alarm.error_code, alarm.faulted = feedback.error_code, faulted
        alarm.epoch += 1
        alarm.verdict = AlarmVerdict.PENDING
    tolerated = alarm.verdict == AlarmVerdict.TOLERATED and not faulted
    alarm.active = feedback.error_code != 0 and not tolerated
    alarm.undecided = alarm.judged and alarm.active and alarm.verdict == AlarmVerdict.PENDING
