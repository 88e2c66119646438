"""rt-control's flags for teleoperation."""

from dataclasses import asdict, dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from servocell.cli.failure import Failure
from servocell.cli.options import Uint32
from servocell.control.teleop.settings import TeleopError, TeleopSettings

_TELEOP = Parameter(group=Group("Teleoperation", sort_key=2))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Teleoperation:
    teleop_listen: Annotated[tuple[str, ...], _TELEOP, Parameter(consume_multiple=False)] = ()
    """A path to listen on: HOST:PORT for UDP, or dds:DOMAIN/TOPIC. Give two to eight."""

    teleop_lifetime_ms: Annotated[Uint32 | None, _TELEOP] = None
    """How long a permit lasts: 150, or the cell's max_jog_input_age_ns if that is less."""

    teleop_refresh_ms: Annotated[Uint32 | None, _TELEOP] = None
    """The time between observations, each with a new permit: 10."""

    teleop_observation_age_ms: Annotated[Uint32 | None, _TELEOP] = None
    """No permit outlasts its observation by more: a lifetime and a refresh."""

    teleop_clock_error_ms: Annotated[Uint32 | None, _TELEOP] = None
    """Also let senders use timestamps, if their clocks are known to be this close to the cell's."""

    def flags(self, ceiling_ns: int) -> list[str]:
        """`ceiling_ns` is the cell's max_jog_input_age_ns."""
        given = {name.removeprefix("teleop_"): value for name, value in asdict(self).items()}
        paths = given.pop("listen")
        times = {name: value for name, value in given.items() if value is not None}
        if paths or times:
            try:
                TeleopSettings(paths, **times).profile(ceiling_ns)
            except TeleopError as error:
                raise Failure(str(error)) from None
        flags = [f"--teleop-{name.replace('_', '-')}={value}" for name, value in times.items()]
        return [*(f"--teleop-listen={path}" for path in paths), *flags]


NO_TELEOPERATION = Teleoperation()
