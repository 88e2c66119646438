"""Faults that a client can inject into a simulated cell. `axis` is an index in Describe order."""

from typing import Annotated

import msgspec

Index = Annotated[int, msgspec.Meta(ge=0, le=15)]


class _Injection(msgspec.Struct, tag_field="kind", forbid_unknown_fields=True):
    pass


class DriveAlarm(_Injection, tag="drive_alarm"):
    """Trip a drive. While `active`, the cause remains and a reset does not clear it."""

    axis: Index
    error_code: Annotated[int, msgspec.Meta(ge=1, le=0xFFFF)] = 0x2310
    aux_code: Annotated[int, msgspec.Meta(ge=0, le=0xFFFFFFFF)] = 0
    active: bool = True


class Collision(_Injection, tag="collision"):
    """Block an axis where it stands, or free it."""

    axis: Index
    active: bool = True


class PowerLoss(_Injection, tag="power_loss"):
    """Cut motor power as an E-stop would, to one axis or all, or restore it."""

    axis: Index | None = None
    active: bool = True


class LostFrames(_Injection, tag="lost_frames"):
    """Drop the next frames. A new count replaces what is left of the last."""

    count: Annotated[int, msgspec.Meta(ge=0, le=2**31)]


class Push(_Injection, tag="push"):
    """Move an axis by force, by a distance in rad or m."""

    axis: Index
    distance: Annotated[float, msgspec.Meta(ge=-1000, le=1000)]


class SetInput(_Injection, tag="input"):
    """Force a cell input, or the readback of an output, by name. None ends the forcing."""

    name: str
    value: bool | None


Injection = DriveAlarm | Collision | PowerLoss | LostFrames | Push | SetInput
