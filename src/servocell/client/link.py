"""What a network link allows: how long a lease must be, and the settings for remote jog."""

import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from servocell.client.api import Api
from servocell.client.cancellation import pause
from servocell.client.errors import Refused

RENEWALS_PER_LEASE = 5
TOO_SLOW = "link_too_slow"

# Above what two crystals differ by, even with NTP slewing each clock the other way at 500 ppm.
_DRIFT_PPB = 2_000_000
_CALIBRATION_AGE_NS = 10_000_000_000
_PROBE_PAUSE_S = 0.01
_JOG_CADENCE_S = 0.02

now_ns = time.perf_counter_ns
"""This machine's clock. Before Python 3.13, Windows's `monotonic` moves in steps of 16 ms."""


class Probe(NamedTuple):
    """One reading of the cell's clock, between two of ours."""

    sent_ns: int
    host_ns: int
    received_ns: int

    @property
    def round_trip_ns(self) -> int:
        return self.received_ns - self.sent_ns


class LinkReport(NamedTuple):
    """What was measured, and then what would suit it."""

    samples: int
    round_trip_min_ns: int
    round_trip_median_ns: int
    round_trip_max_ns: int
    proven_drift_ppb: int
    max_uncertainty_ns: int
    drift_ppb: int
    calibration_max_age_ns: int
    lease_ms: int
    jog_lifetime_ns: int


def probe(api: Api) -> Probe:
    return Probe(now_ns(), api.jog_clock().now_host_ns, now_ns())


def round_trip_s(api: Api) -> float:
    """The best of three, as the first may also make the connection."""
    return 0.0 if api.endpoint.local else min(probe(api).round_trip_ns for _ in range(3)) / 1e9


def shortest_lease_s(round_trip: float) -> float:
    """Three round trips, and the pause between renewals."""
    return 3 * round_trip / (1 - 1 / RENEWALS_PER_LEASE)


def require_renewable(what: str, lasts_s: float, round_trip: float, remedy: str) -> None:
    if lasts_s < (needed_s := shortest_lease_s(round_trip)):
        raise Refused(
            TOO_SLOW,
            f"A round trip to the cell takes {round_trip * 1e3:.1f} ms, so {what} must last at "
            f"least {math.ceil(needed_s * 1e3)} ms to be renewed in time, not {lasts_s * 1e3:g} "
            f"ms. {remedy}",
        )


def measure(api: Api, duration_s: float) -> LinkReport:
    probe(api)
    end_s = time.monotonic() + duration_s
    probes = [probe(api)]
    while time.monotonic() < end_s or len(probes) < 3:
        pause(_PROBE_PAUSE_S)
        probes.append(probe(api))
    return report(probes)


def report(probes: Sequence[Probe]) -> LinkReport:
    trips = [one.round_trip_ns for one in probes]
    proven_ppb = _proven_drift_ppb(probes)
    drift_ppb = min(max(_DRIFT_PPB, 2 * proven_ppb), 10**9 - 1)
    # A calibration is one round trip wide, and each of its ends drifts until the next.
    width_ns = 2 * max(trips) + 2 * drift_ppb * _CALIBRATION_AGE_NS / 1e9
    return LinkReport(
        samples=len(trips),
        round_trip_min_ns=min(trips),
        round_trip_median_ns=round(statistics.median(trips)),
        round_trip_max_ns=max(trips),
        proven_drift_ppb=proven_ppb,
        max_uncertainty_ns=_whole_ms(width_ns),
        drift_ppb=drift_ppb,
        calibration_max_age_ns=_CALIBRATION_AGE_NS,
        lease_ms=math.ceil(shortest_lease_s(max(trips) / 1e9) * 1e3),
        jog_lifetime_ns=_whole_ms(2 * max(trips) + _JOG_CADENCE_S * 1e9),
    )


def _proven_drift_ppb(probes: Sequence[Probe]) -> int:
    """The least drift that explains the best early and late probes, however unequal the delays."""
    third = max(1, len(probes) // 3)
    early, late = (
        min(part, key=lambda one: one.round_trip_ns) for part in (probes[:third], probes[-third:])
    )
    host_ns = late.host_ns - early.host_ns
    shortest_ns, longest_ns = late.sent_ns - early.received_ns, late.received_ns - early.sent_ns
    return math.ceil(max(0, host_ns - longest_ns, shortest_ns - host_ns) * 1e9 / longest_ns)


def _whole_ms(nanoseconds: float) -> int:
    return math.ceil(nanoseconds / 1e6) * 1_000_000
