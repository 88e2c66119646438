"""What the commands that move a cell by themselves share: control, Home, power, and the end."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cyclopts import Parameter

from servocell.cli.failure import Exit, Failure
from servocell.cli.options import Holding
from servocell.cli.output import printable, say_json, warn
from servocell.cli.progress import step
from servocell.client.cell import Cell
from servocell.client.errors import Error, Interrupted, Refused
from servocell.client.homing import HomeOutcome
from servocell.client.robot import Robot
from servocell.contract.codes import RECOVERY, Fault, Gate, Recovery
from servocell.contract.wire import ProcessStatus

_HOME_OUTCOMES = {
    HomeOutcome.KEPT: "kept",
    HomeOutcome.RESTORED: "restored from the anchor",
    HomeOutcome.REZEROED: "set by the drives' own Home",
}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Driving(Holding):
    rezero: bool = False
    """On a live cell, allow native Home where there is no Home or anchor. It can move the zero."""

    @contextmanager
    def homed(self, cell: Cell, name: str) -> Iterator[Robot]:
        with controlled(self, cell, name) as robot:
            self._home(robot)
            yield robot

    def _home(self, robot: Robot) -> None:
        try:
            home(robot, self.rezero, self.json)
        except Refused as refusal:
            if refusal.reason != "rezero_required":
                raise
            if not _confirmed(refusal):
                refusal.add_note("Nothing was homed. To allow it, add --rezero")
                raise
            home(robot, True, self.json)


DEFAULT_DRIVING = Driving()


@contextmanager
def controlled(link: Holding, cell: Cell, name: str) -> Iterator[Robot]:
    """However the block ends, the robot is halted, and released only at standstill."""
    try:
        with cell.control(f"rtctl {name}", lease_ms=link.lease_ms) as robot:
            yield robot
    except KeyboardInterrupt as interrupt:
        twice = isinstance(interrupt.__context__, KeyboardInterrupt)
        ending = f"Interrupted: {'power removed' if twice else 'halted'}, and control released"
        notes = getattr(interrupt, "__notes__", [ending])  # The SDK notes a failed clean-up.
        raise Failure("\n".join(notes), Exit.INTERRUPTED) from None
    except (Refused, Interrupted) as error:
        with suppress(Error):
            if _needs_a_reset(cell.status()):
                error.add_note("Once its cause is gone, 'rtctl recover' resets a fault")
        raise
    if link.json:
        say_json({"position": dict(zip(robot.axes.names, cell.position.tolist(), strict=True))})


def home(robot: Robot, rezero: bool = False, quiet: bool = False) -> None:
    with step("Home", quiet) as homing:
        outcomes = robot.home(rezero=rezero)
        homing.outcome = _home_summary(outcomes)


def power_on(robot: Robot, quiet: bool = False) -> None:
    with step("Power on", quiet) as powering:
        robot.power_on()
        powering.outcome = "enabled, armed and ready"


def pose(robot: Robot, names: Iterable[str]) -> str:
    position = robot.position
    return "  ".join(f"{name} {position[robot.axes.index(name)]:z.4f}" for name in names)


def _needs_a_reset(status: ProcessStatus) -> bool:
    classes = {RECOVERY[Fault(fault.bit)] for fault in status.core.recovery.faults}
    faulted = any(Gate[axis.readiness.upper()] == Gate.FAULTED for axis in status.axes)
    return faulted and Recovery.RESTART_REQUIRED not in classes


def _home_summary(outcomes: Mapping[str, HomeOutcome]) -> str:
    parts = []
    for outcome, words in _HOME_OUTCOMES.items():
        if names := [name for name in outcomes if outcomes[name] == outcome]:
            parts.append(words if len(names) == len(outcomes) else f"{', '.join(names)} {words}")
    return "; ".join(parts) or "not needed"


def _confirmed(refusal: Refused) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    warn(refusal.explanation)
    warn(f"Run native Home on {printable(', '.join(refusal.axes))} now? Type 'yes' to do so.")
    return sys.stdin.readline().strip().casefold() == "yes"
