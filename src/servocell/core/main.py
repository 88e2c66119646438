"""The rt-core command."""

import argparse
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from servocell.config.compiled import Machine
from servocell.config.errors import ConfigError
from servocell.core.realtime import live_interface

log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="rt-core", description="Run a cell's real-time cycle. 'rtctl up' starts it for you."
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--config", type=Path, help="a machine file (default: the built-in cell)")
    source.add_argument("--compiled-config", type=Path, help="a folder from 'rtctl compile'")
    parser.add_argument(
        "--backend", choices=["simulation", "ipc-only", "live"], help="default: the machine's own"
    )
    parser.add_argument(
        "--socket",
        type=Path,
        default=Path("/run/rosie-rt-core/ipc.sock"),
        help="where rt-control connects (default: %(default)s)",
    )
    parser.add_argument("--interface", help="the live bus's (default: the machine file's)")
    parser.add_argument(
        "--without-realtime",
        action="store_true",
        help="run a live cycle on an ordinary host; only for an emulator on a veth",
    )
    options = parser.parse_args(arguments)
    logging.basicConfig(format="rt-core: %(message)s")
    logging.getLogger("servocell").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until the cycle runs there is nothing to undo.
    gc.set_threshold(100_000)  # Loading Numba makes objects by the million, and frees few.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        machine = _machine(options.config, options.compiled_config)
        backend = options.backend or machine.backend
        interface = ""
        if backend == "live":
            interface = live_interface(machine, options.interface, options.without_realtime)
        elif options.interface or options.without_realtime:
            raise ConfigError(f"the backend is {backend}, which uses no network interface")
        if not options.socket.parent.is_dir():
            raise OSError(f"no folder for the socket {options.socket}; create it or use --socket")
        # Mistakes are reported before Numba loads.
        from servocell.core.daemon import Settings, run_core

        realtime = backend == "live" and not options.without_realtime
        run_core(machine, Settings(backend, options.socket, interface, realtime))
    except (ConfigError, OSError) as error:
        log.error("%s", error)
        return 1
    return 0


def _machine(config: Path | None, compiled_config: Path | None) -> Machine:
    if compiled_config:
        from servocell.config.artefact import read_machine

        return read_machine(compiled_config)
    from servocell.config.compiler import builtin_cell, compile_file

    compilation = compile_file(config) if config else builtin_cell()
    for warning in compilation.warnings:
        log.warning("warning: %s", warning)
    return compilation.machine


if __name__ == "__main__":
    sys.exit(main())
