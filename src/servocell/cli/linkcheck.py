"""Measuring the link to a cell."""

from servocell.cli.options import DEFAULT_CALL, Call, Seconds
from servocell.cli.output import say, say_json
from servocell.cli.remote import jog_flags
from servocell.client.link import measure


def linkcheck(*, duration: Seconds = 10, link: Call = DEFAULT_CALL) -> None:
    """Time round trips to the cell, and propose rt-control's three --remote-jog values.

    It needs no control and moves nothing. Run it from where you will jog, on a busy network.

    Parameters
    ----------
    duration
        Seconds to measure for.
    """
    with link.cell() as cell:
        described = cell.describe()
        found = measure(cell.api, duration)
    problems = []
    if found.lease_ms * 1e6 > described.max_grant_lease_ns:
        problems.append(
            f"The cell's longest lease, {_ms(described.max_grant_lease_ns)}, is too short for "
            "the worst round trip. Improve the link, or raise control.max_grant_lease_ns."
        )
    if found.jog_lifetime_ns > described.max_jog_input_age_ns:
        problems.append(
            f"The cell's longest jog input, {_ms(described.max_jog_input_age_ns)}, is too short "
            "for the worst round trip. Improve the link, or raise control.max_jog_input_age_ns."
        )
    flags = jog_flags(found.max_uncertainty_ns, found.drift_ppb, found.calibration_max_age_ns)
    if link.json:
        say_json({**found._asdict(), "flags": flags, "problems": problems})
        return
    say(
        f"Round trip    best {_ms(found.round_trip_min_ns)}, median "
        f"{_ms(found.round_trip_median_ns)}, worst {_ms(found.round_trip_max_ns)}, "
        f"of {found.samples}"
    )
    drift = f"at least {found.proven_drift_ppb / 1e3:g} ppm" if found.proven_drift_ppb else ""
    say(f"Clock drift   {drift or 'too small to show in this time'}")
    say(f"Lease         at least {found.lease_ms} ms")
    say(f"Jog lifetime  at least {_ms(found.jog_lifetime_ns)}, with an input every 20 ms")
    say("For rt-control or 'rtctl up':")
    say(f"  {' '.join(flags)}")
    for problem in problems:
        say(problem)


def _ms(nanoseconds: int) -> str:
    return f"{round(nanoseconds / 1e6, 2):g} ms"
