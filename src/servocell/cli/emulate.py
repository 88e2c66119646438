"""Running the wire-level emulator."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from servocell.cli.failure import Failure
from servocell.cli.output import say, warn
from servocell.cli.serve import load_machine
from servocell.config.compiled import UnusedSlave

Repeated = Annotated[tuple[str, ...], Parameter(consume_multiple=False)]


def emulate(
    *,
    interface: str,
    config: Path | None = None,
    profiles: Path | None = None,
    socket: Path | None = None,
    extra: Repeated = (),
    quirk: Repeated = (),
    real_interface: bool = False,
) -> None:
    """Answer EtherCAT frames as a machine's drives and terminal, until interrupted.

    Parameters
    ----------
    interface
        One end of a veth pair. The master takes the other.
    config
        A machine file. Without one, the slaves are those of the built-in nine-axis cell.
    profiles
        A folder of drive profiles.
    socket
        Where to take faults from 'rtctl inject --emulator'.
    extra
        POSITION:VENDOR:PRODUCT of a slave that the file does not declare. May be repeated.
    quirk
        NAME=VALUE for every slave, or POSITION:NAME=VALUE for one. May be repeated.
    real_interface
        Allow an interface that is not a veth. No real slave may be on it.
    """
    from servocell.bus.emulator import orders
    from servocell.bus.emulator.emulator import Emulator
    from servocell.bus.emulator.server import serve
    from servocell.bus.ethercat.interface import is_veth, require_up

    require_up(interface)
    if not (real_interface or is_veth(interface)):
        raise Failure(
            f"{interface} is not a veth, and a master on it could take emulated drives for real "
            "ones. If that is what you want, add --real-interface"
        )
    emulator = Emulator(load_machine(config, profiles).machine, [_slave(text) for text in extra])
    for text in quirk:
        position, name, value = parse_quirk(text)
        if isinstance(reply := emulator.obey(orders.Set(position, {name: value})), orders.Refused):
            raise Failure(f"--quirk {text}: {reply.explanation}")

    def on_ready(realtime: bool) -> None:
        if not realtime:
            warn("rtctl: warning: without real-time priority, a busy host will delay replies")
        with suppress(BrokenPipeError):
            say(f"The emulated slaves are ready on {interface}")
            for device in emulator.devices:
                identity = f"{device.ethercat.vendor_id:#010x}:{device.ethercat.product_code:#010x}"
                axis = f"  {device.axis.name}" if device.axis else ""
                say(f"  {device.position:3}  {identity}  {device.name}{axis}")
            say("Press Ctrl-C to stop them.")

    say("Starting. The first start compiles the frame path, which takes a while.")
    try:
        with suppress(KeyboardInterrupt):
            serve(emulator, interface, socket, on_ready)
    except PermissionError as error:
        if error.filename:
            raise
        raise Failure(f"{error.strerror}: the emulator needs root, or CAP_NET_RAW") from None


def parse_quirk(text: str) -> tuple[int | None, str, float]:
    target, _, value = text.partition("=")
    position, _, name = target.rpartition(":")
    try:
        number = msgspec.json.decode(value.lower(), type=bool | int | float)
        return int(position) if position else None, name, number
    except ValueError:
        raise Failure(
            f"{text!r} is not a quirk such as clock_error_ppm=100 or 2:never_syncs=true"
        ) from None


def _slave(text: str) -> UnusedSlave:
    try:
        numbers = [int(part, 10 if part.isdigit() else 0) for part in text.split(":")]
        fields = dict(zip(("slave_position", "vendor_id", "product_code"), numbers, strict=True))
        return msgspec.convert(fields, UnusedSlave)
    except ValueError:
        raise Failure(
            f"--extra {text}: give POSITION:VENDOR:PRODUCT, as in 0:0x2:0x044c2c52"
        ) from None
