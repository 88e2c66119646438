"""Running a profile's recipe for an absolute encoder that has lost its turn count."""

import time

from servocell.bus.bringup.inventory import alarm
from servocell.bus.bringup.objects import STATUSWORD, Objects
from servocell.bus.ethercat.slave import BusError
from servocell.bus.mailbox import SdoAbort
from servocell.config.compiled import DriveObject, DriveProfile, RecoveryStep
from servocell.config.device import spelt

_POLL_S = 0.1
_POWERED = 0x0004  # the statusword's "operation enabled", also set during a quick stop


def require_disabled(objects: Objects) -> None:
    word = objects.read(DriveObject(STATUSWORD, 0, "u16"))
    if word & _POWERED:
        raise BusError(
            f"{objects.label} is powering its motor (statusword 0x{word:04X}); disable it first"
        )


def recover_encoder(objects: Objects, profile: DriveProfile) -> None:
    for step in profile.encoder_recovery:
        _write(objects, step)
        time.sleep(step.wait_ms / 1000)
        if step.failure_value is not None and objects.read(step) == step.failure_value:
            raise BusError(
                f"{objects.label} reports that the encoder's reset failed "
                f"({spelt((step.index, step.subindex))} reads {step.failure_value}); "
                "check the encoder's battery and cable"
            )
        if step.clear_within_ms:
            _wait_until_clear(objects, profile, step.clear_within_ms)


def _write(objects: Objects, step: RecoveryStep) -> None:
    try:
        objects.write(step, step.value)
    except SdoAbort as abort:
        # A drive that restarts on a write may not answer it. Its alarms will tell.
        if not (abort.unanswered and step.clear_within_ms):
            raise


def _wait_until_clear(objects: Objects, profile: DriveProfile, within_ms: int) -> None:
    deadline = time.monotonic() + within_ms / 1000
    while True:
        try:
            complaint = alarm(objects, profile)
        except SdoAbort as abort:
            complaint = abort.meaning
            objects.segment.scan()  # One that has restarted needs its mailbox set up again.
        if not complaint:
            return
        if time.monotonic() > deadline:
            raise BusError(
                f"{objects.label} is not clear after {within_ms / 1000:g} s: {complaint}. "
                "Check the encoder's battery and cable, then switch the drive off and on"
            )
        time.sleep(_POLL_S)
