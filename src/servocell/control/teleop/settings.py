"""The `--teleop-*` flags."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from servocell.teleop.clock import Clocks, host_clocks
from servocell.teleop.profile import Profile, Timing, slots_for

DEFAULT_LIFETIME_MS = 150
DEFAULT_REFRESH_MS = 10

_MS = 1_000_000


class TeleopError(Exception):
    """Why teleoperation cannot start."""


@dataclass(frozen=True)
class TeleopSettings:
    """A time that is None has its default. Without a clock error, timestamps are refused."""

    listen: Sequence[str]
    lifetime_ms: int | None = None
    observation_age_ms: int | None = None
    refresh_ms: int | None = None
    clock_error_ms: int | None = None
    clocks: Clocks = field(default_factory=host_clocks)

    @property
    def clock_error_ns(self) -> int:
        return (self.clock_error_ms or 0) * _MS

    def profile(self, ceiling_ns: int) -> Profile:
        """`ceiling_ns` is the longest that the core lets an input last."""
        for name in "lifetime_ms", "observation_age_ms", "refresh_ms", "clock_error_ms":
            if (value := getattr(self, name)) is not None and value <= 0:
                raise TeleopError(f"--teleop-{name.replace('_', '-')} must be above 0")
        lifetime_ns = (self.lifetime_ms or 0) * _MS or min(DEFAULT_LIFETIME_MS * _MS, ceiling_ns)
        refresh_ns = (self.refresh_ms or DEFAULT_REFRESH_MS) * _MS
        age_ns = (self.observation_age_ms or 0) * _MS or lifetime_ns + refresh_ns
        if lifetime_ns > ceiling_ns:
            raise TeleopError(
                f"--teleop-lifetime-ms may be at most {ceiling_ns / _MS:g}, this cell's "
                "max_jog_input_age_ns"
            )
        if min(lifetime_ns, age_ns) <= 2 * refresh_ns or lifetime_ns <= 2 * self.clock_error_ns:
            raise TeleopError(
                f"a permit lasts {min(lifetime_ns, age_ns) / _MS:g} ms, which must be more than "
                "twice --teleop-refresh-ms and twice --teleop-clock-error-ms"
            )
        try:
            timing = Timing(lifetime_ns, age_ns, refresh_ns, slots_for(lifetime_ns, refresh_ns))
            return Profile(timing, len(self.listen))
        except ValueError as error:
            raise TeleopError(f"{error}; give --teleop-listen once for each path") from None
