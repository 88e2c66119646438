"""What teleoperation may use. It is checked here, once, and trusted everywhere else."""

from dataclasses import dataclass, fields

MIN_PATHS = 2
MAX_PATHS = 8
MAX_TIME_NS = 2**63 - 1


@dataclass(frozen=True)
class Timing:
    """A permit lasts until min(issued + `lifetime_ns`, observed + `observation_age_ns`)."""

    lifetime_ns: int
    observation_age_ns: int
    refresh_ns: int
    permit_slots: int

    def __post_init__(self) -> None:
        _require_positive(self)
        if self.permit_slots < (needed := slots_for(self.lifetime_ns, self.refresh_ns)):
            raise ValueError(
                f"permit_slots is {self.permit_slots}, and {needed} permits can be live at once"
            )


def slots_for(lifetime_ns: int, refresh_ns: int) -> int:
    return -(-lifetime_ns // refresh_ns)


@dataclass(frozen=True)
class Profile:
    """`paths` counts the network paths; shared memory comes on top."""

    timing: Timing
    paths: int
    serializing: int = 2
    receiving: int = 16
    history: int = 64
    duplicates: int = 256
    safety_events: int = 128
    max_sample_bytes: int = 768

    def __post_init__(self) -> None:
        _require_positive(self)
        if not MIN_PATHS <= self.paths <= MAX_PATHS:
            raise ValueError(
                f"teleoperation takes {MIN_PATHS} to {MAX_PATHS} network paths, not {self.paths}"
            )


def _require_positive(record: Timing | Profile) -> None:
    for field in fields(record):
        value = getattr(record, field.name)
        if type(value) is not field.type:
            raise ValueError(f"{field.name} cannot be {value!r}")
        if field.type is int and not 0 < value <= MAX_TIME_NS:
            raise ValueError(f"{field.name} must be positive and fit 63 bits, not {value}")
