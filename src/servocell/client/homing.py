"""Getting a valid Home by the gentlest means: keep it, restore it, and only then make it."""

import logging
from contextlib import suppress
from enum import StrEnum, auto

from servocell.client.errors import Error, Refused
from servocell.client.glance import Glance
from servocell.client.session import Session
from servocell.contract import explain
from servocell.contract.codes import Gate
from servocell.contract.reasons import Reason
from servocell.contract.wire import Fence

log = logging.getLogger("servocell")

_NO_USABLE_ANCHOR = {
    Reason.ANCHOR_MISSING,
    Reason.ANCHOR_IDENTITY_MISMATCH,
    Reason.ANCHOR_SOURCE_INVALID,
    Reason.ANCHOR_DISAGREES,
}
_VERIFICATION_S = 3.0
_VERIFICATION_PER_AXIS_S = 2.0  # some thirty SDOs, of up to 50 ms each on real drives


class HomeOutcome(StrEnum):
    KEPT = auto()
    RESTORED = auto()
    REZEROED = auto()


def home(session: Session, mask: int, rezero: bool) -> dict[str, HomeOutcome]:
    axes, halts = session.axes, session.halts
    outcomes = dict.fromkeys(axes.named(mask), HomeOutcome.KEPT)
    with session.lease.fenced() as fence:
        if not (lacking := mask & ~session.glance().core.home_valid_mask):
            return outcomes
        _wait_until_homeable(session, lacking)
        unrestored: dict[str, Refused] = {}
        for name in axes.named(lacking):
            outcomes[name] = HomeOutcome.RESTORED
            if refusal := _restore(session, fence, axes.mask(name)):
                outcomes[name], unrestored[name] = HomeOutcome.REZEROED, refusal
        if not unrestored:
            return outcomes
        if not rezero and not session.simulated:
            raise _rezero_required(unrestored)
        for name, refusal in unrestored.items():
            if refusal.reason != Reason.ANCHOR_MISSING:
                log.warning("%s gets a new zero, as its anchor was refused: %s", name, refusal)
        session.check_not_halted(halts)
        native_home(session, axes.mask(unrestored))
    return outcomes


def native_home(session: Session, mask: int) -> None:
    with session.lease.fenced() as fence, session.halting_on_interrupt():
        _wait_until_homeable(session, mask)
        try:
            session.api.home(fence, mask)
        except Refused:
            session.lease.renew()  # A Home that fails brings a Stop, and so a new fence.
            raise
        except KeyboardInterrupt:
            with suppress(Error):  # Only Stop also cancels a Home that is still on its way.
                session.lease.stop()
            raise


def wait_until_verified(session: Session, mask: int) -> Glance:
    """Drives are checked again after a start and a reset. If that fails, the core says so."""
    for status in session.watch(_VERIFICATION_S + _VERIFICATION_PER_AXIS_S * len(session.axes)):
        if status.core.safety_fault_mask or not mask & ~status.core.config_verified_mask:
            break
    return status


def _wait_until_homeable(session: Session, mask: int) -> None:
    """A Home that fails brings a Stop, which must not hit a robot that is holding a load."""
    core = wait_until_verified(session, mask).core
    if core.armed or core.axis_enable_mask:
        explanation = "Home needs a cell without power. Call power_off() first."
        raise Refused(Reason.MODE_CONFLICT.value, explanation)
    if core.safety_fault_mask:
        names = session.axes.named(core.safety_fault_mask)
        explanation = explain.gate(Gate.FAULT_LATCHED, ", ".join(names))
        raise Refused(Reason.NOT_READY.value, explanation, names)


def _restore(session: Session, fence: Fence, mask: int) -> Refused | None:
    try:
        session.api.restore_anchor(fence, mask)
    except Refused as refusal:
        if refusal.reason not in _NO_USABLE_ANCHOR:
            raise
        return refusal
    return None


def _rezero_required(unrestored: dict[str, Refused]) -> Refused:
    findings = ", ".join(f"{name} ({refusal.reason})" for name, refusal in unrestored.items())
    return Refused(
        "rezero_required",
        f"No Home can be restored for {findings}. Native Home may take the present pose for the "
        "home position, which would shift every limit. Bring these axes to their home position, "
        "then home with rezero.",
        unrestored,
    )
