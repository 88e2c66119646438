"""How long the console trusts a page."""

from dataclasses import dataclass

JOG_LIFETIME_S = 0.2
IDLE_S = 120.0


@dataclass
class Settings:
    jog_lifetime_s: float = JOG_LIFETIME_S  # The cell's ceiling shortens it.
    idle_s: float = IDLE_S  # until control that nobody uses is given back
    lease_ms: int = 0
    command_age_s: float = 2.0  # An older command may no longer be wanted.
    silence_s: float = 5.0  # until a hidden, frozen or cut-off page is dropped
