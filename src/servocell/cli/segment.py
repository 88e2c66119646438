"""Taking the EtherCAT segment for one command, which is refused while rt-core has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from servocell.bus.ethercat.segment import Segment
from servocell.bus.mailbox import SdoAbort
from servocell.cli.failure import Failure
from servocell.config.artefact import read_machine
from servocell.config.compiled import Machine
from servocell.config.compiler import compile_file


@contextmanager
def opened(interface: str | None, machine: Machine | None = None) -> Iterator[Segment]:
    interface = interface or (machine.interface if machine else None)
    if not interface:
        raise Failure("name the drives' network interface: --interface, or interface in the file")
    try:
        with Segment(interface) as segment:
            yield segment
    except SdoAbort as abort:
        failure = Failure(str(abort))
        for note in getattr(abort, "__notes__", ()):
            failure.add_note(note)
        raise failure from None


def load_machine(config: Path, profiles: Path | None) -> Machine:
    return read_machine(config) if config.is_dir() else compile_file(config, profiles).machine
