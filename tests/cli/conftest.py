import json
from typing import NamedTuple

import pytest

import servocell
from servocell.cli.main import run
from tests.cli.bench import LEASE_MS, MACHINE
from tests.daemons import running_cell, short_folder


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """Also holds the default socket, so that no test can reach its user's own cell."""
    with short_folder() as folder:
        (folder / "servocell").mkdir(mode=0o700)
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
        monkeypatch.setattr("servocell.client.address.INSTALLED_SOCKET", folder / "installed.sock")
        for name in "RTCTL_SESSION", "RTCTL_GENERATION", "FORCE_COLOR", "TTY_COMPATIBLE":
            monkeypatch.delenv(name, raising=False)
        yield folder


@pytest.fixture(scope="session")
def machine_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("machine") / "machine.toml"
    path.write_text(MACHINE)
    return path


@pytest.fixture(scope="package")
def daemons(machine_file):
    with running_cell(machine_file) as daemons:
        yield daemons


@pytest.fixture
def cell(daemons):
    """The shared cell: homed, without power, and wherever the last test left it."""
    with servocell.connect(daemons.socket, timeout=60) as cell:
        with cell.control("set-up", lease_ms=LEASE_MS) as robot:
            robot.home()
        yield cell


@pytest.fixture
def offline(capsys):
    """rtctl within this process."""

    def call(*arguments):
        capsys.readouterr()
        return Result(run(list(map(str, arguments))), *capsys.readouterr())

    return call


@pytest.fixture
def rtctl(offline, daemons, cell):
    def call(*arguments):
        holding = arguments[0] in ("move", "move-through", "jog", "play", "acquire", "recover")
        lease = ["--lease-ms", LEASE_MS] if holding else []
        return offline(*arguments, "--socket", daemons.socket, "--timeout", 60, *lease)

    return call
