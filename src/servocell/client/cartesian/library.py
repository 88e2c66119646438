"""Pinocchio, which is an extra and is loaded only when it is needed."""

from typing import Any

from servocell.client.errors import Refused

NO_KINEMATICS = "no_kinematics"


def pinocchio() -> Any:
    try:
        import pinocchio
    except ModuleNotFoundError:
        why = "Poses need the kinematics extra: pip install pin."
        raise Refused(NO_KINEMATICS, why) from None
    return pinocchio
