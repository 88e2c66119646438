"""The list of commands. A command's module is imported only when that command runs."""

from cyclopts import App, Group, Parameter

from servocell.cli.failure import Failure

# Group: (name, module:function, summary)
_COMMANDS = {
    "Run a cell": (
        ("demo", "demo:demo", "See a simulated cell home, move, jog and halt."),
        ("up", "serve:up", "Run a simulated cell until interrupted."),
        ("run", "serve:run", "Compile a machine file and become rt-core."),
    ),
    "The host": (
        ("hostcheck", "host.hostcheck:hostcheck", "Check that this computer can run a live cell."),
        ("install", "host.install:install", "Write the systemd units of a live cell."),
        ("control-env", "host.install:control_env", "Print the control.env of a live cell."),
    ),
    "Files": (
        ("init", "configure:init", "Write a machine file for a URDF or a bus."),
        ("compile", "configure:compile_", "Compile a machine file for the daemons."),
        ("validate", "configure:validate", "Compile a machine file and have the core check it."),
        ("check", "check:check", "Check a .rdt program without a cell."),
    ),
    "Bring up a bus (with the core stopped)": (
        ("scan", "scan:scan", "List the slaves on a bus."),
        ("profile", "profile:app", "Make a drive profile from a maker's ESI file."),
        ("inventory", "scan:inventory", "Compare a bus with a machine file."),
        ("sdo", "sdo:app", "Read or write an object of a slave."),
        ("recover-encoder", "encoder:recover_encoder", "Clear an encoder's battery alarm."),
    ),
    "Move (these take and give up control themselves)": (
        ("move", "motion:move", "Move to a position."),
        ("move-through", "waypoints:move_through", "Move smoothly through waypoints."),
        ("move-linear", "tool:move_linear", "Move the tool in a straight line."),
        ("jog", "motion:jog", "Move at a velocity, for a time or while a key is held."),
        ("jog-tool", "tool:jog", "The same for the tool, in the base's frame or its own."),
        ("teleop", "teleop:teleop", "Move by gamepad, over redundant network paths."),
        ("commissioning-jog", "commissioning:jog", "Move one axis a little, slowly, before Home."),
        ("play", "play:play", "Play a .rdt program, or a CSV of times and positions."),
        ("recover", "motion:recover", "Reset the latched faults."),
    ),
    "Observe": (
        ("console", "console:console", "Watch and drive the cell from a browser."),
        ("status", "status:status", "Show what the cell and each axis are doing."),
        ("pose", "tool:pose", "Show where the tool is."),
        ("describe", "observe:describe", "Show the machine: axes, limits and digests."),
        ("events", "observe:events", "List or follow the event log."),
        ("telemetry", "telemetry:app", "Save, sum up or convert the record of every cycle."),
        ("resources", "observe:resources", "List or download the robot description's files."),
        ("jog-status", "observe:jog_status", "Show the state of the jog lane."),
        ("jog-ingress", "observe:jog_ingress", "Count the jog inputs that were refused."),
        ("teleop-status", "teleop:status", "Show teleoperation's paths and safety events."),
        ("jog-clock", "observe:jog_clock", "Read the clock that jog inputs are timed by."),
    ),
    "Record and look back": (
        ("record", "recording:record", "Save every cycle as MCAP, CSV or JSON Lines."),
        ("recordings", "recording:recordings", "List or fetch the flight recorder's files."),
        ("explain", "recording:explain", "Say what tripped first in a recording."),
        ("plot", "recording:plot", "Make one HTML page of a recording's curves."),
        ("export", "recording:export", "Convert a recording to CSV or JSON Lines, or cut it."),
    ),
    "Remote control": (
        ("pki", "pki:app", "Make and revoke certificates."),
        ("linkcheck", "linkcheck:linkcheck", "Measure the link, and propose jog settings."),
    ),
    "Test": (
        ("inject", "inject:app", "Cause a fault in a simulated or emulated cell."),
        ("emulate", "emulate:emulate", "Answer EtherCAT frames as a machine's drives."),
    ),
    "Single API calls": (
        ("acquire", "calls:acquire", "Take control, and print the session and generation."),
        ("renew", "calls:renew", "Extend the lease."),
        ("release", "calls:release", "Stop, and give up control."),
        ("stop", "calls:stop", "Remove power at once. This is not an emergency stop."),
        ("halt", "calls:halt", "Slow to a stop, and hold with power."),
        ("set-speed", "calls:set_speed", "Play plans at a fraction of their pace."),
        ("pause", "calls:pause", "Bring the running plan to rest on its path."),
        ("resume", "calls:resume", "End a pause."),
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
        ("mark", "calls:mark", "Log a label, and record the seconds around it."),
        ("begin-jog", "calls:begin_jog", "Open a jog."),
        ("update-jog", "calls:update_jog", "Send one velocity to an open jog."),
        ("end-jog", "calls:end_jog", "End a jog, which slows to a hold."),
        ("legacy-jog", "calls:legacy_jog", "Send the JSON jog that is meant for test fixtures."),
    ),
}


def build_app(invoked: str = "") -> App:
    _require_known(invoked)
    app = App(
        name="rtctl",
        help="Run, move and watch a servocell. New here? Try `rtctl demo`.",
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
            text = None if name == invoked else summary  # Its own page has its docstring.
            app.command(f"servocell.cli.{target}", name, help=text, group=group, sort_key=place)
    return app


def _require_known(invoked: str) -> None:
    """To list them in its own error, cyclopts would import every command, and some need Linux."""
    names = [name for commands in _COMMANDS.values() for name, _, _ in commands]
    if invoked in ("", "-h", "--help", "--version", *names):
        return
    from difflib import get_close_matches

    hint = "".join(f" Did you mean {name}?" for name in get_close_matches(invoked, names, 1))
    if invoked.startswith("-"):
        hint = " Options go after the command."
    raise Failure(f"There is no command {invoked!r}.{hint} See --help.")


def _version() -> str:
    from importlib.metadata import version

    return version("servocell")
