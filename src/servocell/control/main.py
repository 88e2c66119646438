"""The `rt-control` command."""

import argparse
import asyncio
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from enum import IntEnum
from pathlib import Path
from typing import NoReturn

import uvloop

from servocell.control.core import BACKEND_NAMES
from servocell.control.daemon import CORE_WAIT_S, CannotServe, Settings, serve
from servocell.control.remote.settings import RemoteError, RemoteSettings
from servocell.ipc.ownership import SocketTaken

_RUN = Path("/run/rosie-rt-core")
_log = logging.getLogger(__name__)


class Exit(IntEnum):
    STOPPED = 0
    FAILED = 1
    REMOTE_FAILED = 2
    SOCKET_TAKEN = 3


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse's own status, 2, is reserved for a remote listener that cannot start."""
        status = Exit.REMOTE_FAILED if "--remote-" in message else Exit.FAILED
        self.exit(status, f"{self.format_usage()}{self.prog}: {message}\n")


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(_parser().parse_args(arguments))
    remote = RemoteSettings(
        **{f.name: flags.pop(f"remote_{f.name}") for f in fields(RemoteSettings)}
    )
    settings = Settings(**flags, remote=remote if remote.listen else None)
    # Both listeners' connections together can pass the usual soft limit of 1024 files.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    logging.basicConfig(format="rt-control: %(message)s")
    try:
        uvloop.run(_run(settings))
    except RemoteError as error:
        _log.error("%s", error)
        return Exit.REMOTE_FAILED
    except (CannotServe, OSError) as error:
        _log.error("%s", error)
        return Exit.SOCKET_TAKEN if isinstance(error, SocketTaken) else Exit.FAILED
    return Exit.STOPPED


async def _run(settings: Settings) -> None:
    task = asyncio.current_task()
    assert task
    for number in signal.SIGINT, signal.SIGTERM:
        # A second signal must not cut the tidying up short.
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: task.cancelling() or task.cancel()
        )
    with suppress(asyncio.CancelledError):
        async with serve(settings, time.monotonic_ns) as daemon:
            gc.freeze()  # A full collection of everything imported would hold up the loop.
            await daemon.following


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rt-control",
        description="Serve a cell's HTTP API and jog socket in front of a running rt-core.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--core-socket", type=Path, default=_RUN / "ipc.sock", help="rt-core's socket")
    add("--core-wait-s", type=float, default=CORE_WAIT_S, help="how long it may take to appear")
    add("--socket", type=Path, default=_RUN / "control.sock", help="jog.sock goes beside it")
    add("--backend", choices=list(BACKEND_NAMES.values()), default="ethercat", help="the core's")
    add("--configuration-sha256", default="", help="the digest of the core's configuration")
    add("--pair-id", default="", help="the cell's name, which clients must give to acquire it")
    add("--pair-revision", type=int, default=0, help="from 1; clients must give it too")
    add(
        "--compiled-config",
        type=Path,
        default=os.environ.get("ROSIE_RT_COMPILED_CONFIG") or None,
        help="the folder from `rtctl compile`, whose robot description is served",
    )
    add = parser.add_argument_group("remote control, over mutual TLS").add_argument
    add("--remote-listen", default="", metavar="HOST:PORT", help="loopback without a HOST")
    for name, what in (
        ("ca", "the cell's CA certificate"),
        ("cert", "the server's certificate"),
        ("key", "the server's key"),
        ("crl", "the CA's revocation list"),
    ):
        add(f"--remote-{name}", default="", metavar="PEM", help=what)
    for name, what in (
        ("max-uncertainty-ns", "how loosely a sender's clock may be known"),
        ("drift-ppb", "how far its rate may differ from the host's"),
        ("calibration-max-age-ns", "how long a calibration lasts"),
    ):
        add(f"--remote-jog-{name}", type=int, default=0, metavar="N", help=f"{what}; 0 is no jog")
    return parser


if __name__ == "__main__":
    sys.exit(main())
