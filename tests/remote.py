"""A simulated cell made of real processes, with a remote listener on loopback."""

import socket
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from servocell import pki
from servocell.cli.remote import Listener
from tests.daemons import running_cell, short_folder


class RemoteCell(NamedTuple):
    socket: Path
    port: int
    pki: pki.Folder

    def access(self, principal="pendant", port=None):
        """The arguments for `connect`."""
        return {
            "address": f"https://127.0.0.1:{port or self.port}",
            "ca": self.pki.ca,
            "cert": self.pki.client(principal),
            "key": self.pki.client_key(principal),
        }

    def flags(self, **options):
        """The same for rtctl."""
        names = "--remote", "--ca", "--cert", "--key"
        values = self.access(**options).values()
        return [f"{name}={value}" for name, value in zip(names, values, strict=True)]


@contextmanager
def remote_cell(config=None, control_flags=(), **jog_budget):
    """By default a calibration may be wide enough for any stall of a loaded host."""
    budget = {"remote_jog_max_uncertainty_ns": 2_000_000_000} | jog_budget
    with short_folder() as folder:
        authority = pki.init(folder / "pki", "cell-a", "DNS:localhost,IP:127.0.0.1")
        pki.issue_client(authority.path, "pendant")
        port = free_port()
        listener = Listener(remote_listen=f"127.0.0.1:{port}", remote_pki=authority.path, **budget)
        with running_cell(config, control_flags=[*listener.flags(), *control_flags]) as daemons:
            yield RemoteCell(daemons.socket, port, authority)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
