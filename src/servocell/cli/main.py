"""rtctl's entry point. A command's module is imported only when that command runs."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Group, Parameter

from servocell.cli import interrupts
from servocell.cli.failure import Exit, Failure
from servocell.cli.output import warn

# Group: (name, module:function, summary)
_COMMANDS = {
    "Run a cell": (
        ("demo", "demo:demo", "See a simulated cell home, move, jog and halt."),
        ("up", "serve:up", "Run a simulated cell until interrupted."),
        ("run", "serve:run", "Compile a machine file and become rt-core."),
    ),
    "Files": (
        ("init", "configure:init", "Write a machine file for a URDF."),
        ("compile", "configure:compile_", "Compile a machine file for the daemons."),
        ("validate", "configure:validate", "Compile a machine file and have the core check it."),
        ("check", "check:check", "Check a .rdt program without a cell."),
    ),
    "Move (these take and give up control themselves)": (
        ("move", "motion:move", "Move to a position."),
        ("jog", "motion:jog", "Move at a velocity, for a time or while a key is held."),
        ("play", "play:play", "Play a .rdt program, or a CSV of times and positions."),
        ("recover", "motion:recover", "Reset the latched faults."),
    ),
    "Observe": (
        ("status", "status:status", "Show what the cell and each axis are doing."),
        ("describe", "observe:describe", "Show the machine: axes, limits and digests."),
        ("events", "observe:events", "List or follow the event log."),
        ("telemetry", "telemetry:app", "Save, sum up or convert the record of every cycle."),
        ("resources", "observe:resources", "List or download the robot description's files."),
        ("jog-status", "observe:jog_status", "Show the state of the jog lane."),
        ("jog-ingress", "observe:jog_ingress", "Count the jog inputs that were refused."),
        ("jog-clock", "observe:jog_clock", "Read the clock that jog inputs are timed by."),
    ),
    "Test": (("inject", "inject:app", "Cause a fault in a simulated cell."),),
    "Single API calls": (
        ("acquire", "calls:acquire", "Take control, and print the session and generation."),
        ("renew", "calls:renew", "Extend the lease."),
        ("release", "calls:release", "Stop, and give up control."),
        ("stop", "calls:stop", "Remove power at once. This is not an emergency stop."),
        ("halt", "calls:halt", "Slow to a stop, and hold with power."),
        ("enable", "calls:enable", "Power the drives."),
        ("arm", "calls:arm", "Permit motion."),
        ("home", "calls:home", "Run the drives' native Home, which can move the zero."),
        ("restore-anchor", "calls:restore_anchor", "Get Home back from the saved anchors."),
        ("recovery-status", "calls:recovery_status", "List the latched faults."),
        ("reset-fault", "calls:reset_fault", "Clear the latched faults, and end the session."),
        ("prepare", "calls:prepare", "Upload a list of points."),
        ("start", "calls:start", "Start a prepared list of points."),
        ("discard", "calls:discard", "Drop a prepared list of points."),
        ("program-prepare", "calls:program_prepare", "Upload a .rdt program."),
        ("program-start", "calls:program_start", "Start the prepared program."),
        ("io-arm", "calls:io_arm", "Permit the cell's outputs."),
        ("io-disarm", "calls:io_disarm", "Switch every output off, and withdraw the permit."),
        ("set-output", "calls:set_output", "Switch an output until it expires."),
        ("mark", "calls:mark", "Put a label in the event log."),
        ("begin-jog", "calls:begin_jog", "Open a jog."),
        ("update-jog", "calls:update_jog", "Send one velocity to an open jog."),
        ("end-jog", "calls:end_jog", "End a jog, which slows to a hold."),
        ("legacy-jog", "calls:legacy_jog", "Send the JSON jog that is meant for test fixtures."),
    ),
}


def main() -> None:
    # Nothing here multiplies matrices, and a pool of BLAS threads slows every start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    interrupts.install()
    status = run(sys.argv[1:])
    interrupts.ignore()
    if status:  # What could not be written must not be tried again as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Carry out one command line, and return its exit status."""
    try:
        return int(build_app()(arguments) or 0)
    except BrokenPipeError:
        return Exit.CLOSED_PIPE
    except (Exception, KeyboardInterrupt) as error:
        message, status = _verdict(error)
        with suppress(OSError):
            for line in filter(None, [message, *getattr(error, "__notes__", ())]):
                warn(f"rtctl: {line}")
        return status


def build_app() -> App:
    app = App(
        name="rtctl",
        help="Run, move and watch a servocell. New here? Try 'rtctl demo'.",
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=()),
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for place, (name, target, summary) in enumerate(commands):
            app.command(f"servocell.cli.{target}", name, help=summary, group=group, sort_key=place)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("servocell")


def _verdict(error: BaseException) -> tuple[str, Exit]:
    from servocell.client.errors import Error, TransportError
    from servocell.config.errors import ConfigError

    match error:
        case KeyboardInterrupt():
            return "", Exit.INTERRUPTED
        case Failure():
            return str(error), error.status
        case CycloptsError():
            error.verbose = False
            return f"{error} See --help.", Exit.REFUSED
        case ConfigError():
            return str(error), Exit.INVALID
        case TransportError(uncertain=True):
            return (
                f"{error} The command may have been carried out; see 'rtctl status'.",
                Exit.TRANSPORT,
            )
        case TransportError():
            return str(error), Exit.TRANSPORT
        case OSError(filename=str(path)):
            return f"{path}: {error.strerror}", Exit.REFUSED
        case Error() | ValueError() | OSError():  # The SDK's word for a bad argument is ValueError.
            return str(error), Exit.REFUSED
    raise error


if __name__ == "__main__":
    main()
