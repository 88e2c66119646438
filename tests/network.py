"""A private network with one cable in it, and emulated slaves at its far end."""

import ctypes
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.daemons import PATIENCE_S, clean_environment, eventually, short_folder

_CLONE_NEWNET = 0x40000000


class Network(NamedTuple):
    namespace: Path
    master: str = "ecat-master"
    slaves: str = "ecat-slaves"

    @property
    def prefix(self):
        """Put before a command line, it runs the command inside, as the same process."""
        return ["nsenter", f"--net={self.namespace}", "--"]

    def run(self, *command):
        subprocess.run([*self.prefix, *command], check=True)

    @contextmanager
    def entered(self):
        """Move this thread inside. Sockets, threads and processes that it makes stay there."""
        with Path("/proc/thread-self/ns/net").open("rb") as outside:
            with self.namespace.open("rb") as inside:
                _join(inside)
            try:
                yield self
            finally:
                _join(outside)


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")


def lacking(reason):
    """Skip the test, except in CI, where it must run."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@contextmanager
def veth_namespace():
    """The namespace has no name, and goes when the block or this process ends."""
    for tool in "unshare", "nsenter", "ip":
        if not shutil.which(tool):
            lacking(f"the wire tests need the program '{tool}'")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read _"], **pipes) as keeper:
        if not keeper.stdout.readline():
            lacking(f"the wire tests need a network namespace: {keeper.stderr.read().decode()}")
        net = Network(Path(f"/proc/{keeper.pid}/ns/net"))
        script = [
            f"link add {net.master} type veth peer name {net.slaves}",
            # With no address, the kernel sends nothing of its own down the cable.
            *(f"link set {end} addrgenmode none" for end in (net.master, net.slaves)),
            *(f"link set {end} up" for end in ("lo", net.master, net.slaves)),
        ]
        made = subprocess.run(
            [*net.prefix, "ip", "-batch", "-"],
            input="\n".join(script),
            capture_output=True,
            text=True,
            check=False,
        )
        if made.returncode:
            lacking(f"the wire tests need a veth pair: {made.stderr}")
        yield net


@contextmanager
def emulated(net, machine_file, *, extra=(), quirks=None, env=None):
    """Run `rtctl emulate`, and give its `servocell.bus.emulator.remote.Remote`, with a `.pid`.

    `extra` lists undeclared slaves as (position, vendor, product). `quirks` are set on every slave.
    """
    from servocell.bus.emulator.remote import Remote

    with short_folder() as folder:
        socket = folder / "emulator.sock"
        command = [sys.executable, "-m", "servocell.cli.main", "emulate"]
        command += ["--interface", net.slaves, "--config", str(machine_file), "--socket", socket]
        for slave in extra:
            command += ["--extra", ":".join(map(str, slave))]
        environment = clean_environment() | (env or {})
        with subprocess.Popen(
            [*net.prefix, *command], env=environment, stdout=subprocess.DEVNULL
        ) as process:
            try:
                eventually(lambda: socket.exists() or process.poll() is not None)
                assert process.poll() is None, "the emulator did not start"
                emulator = Remote(socket)
                emulator.pid = process.pid
                emulator.set(**(quirks or {}))
                yield emulator
            finally:
                process.terminate()
                process.wait(PATIENCE_S)
