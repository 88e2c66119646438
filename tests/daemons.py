"""A simulated cell made of real processes."""

import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from servocell.cli.supervisor import launch
from servocell.config.compiler import builtin_cell, compile_file

PATIENCE_S = 120  # enough for a cold compile on a busy machine


class RunningCell(NamedTuple):
    socket: Path
    core_pid: int
    control_pid: int
    folder: Path  # holds the sockets, and whatever a test puts there


@contextmanager
def running_cell(config=None, env=None, control_flags=()):
    """`config` is a machine file, or None for the built-in cell. `env` adds to the environment.

    A test may kill either daemon: the other one runs on until the block ends.
    """
    compilation = compile_file(Path(config)) if config else builtin_cell()
    added = {name: str(value) for name, value in (env or {}).items()}
    environment = clean_environment() | added
    with launch(compilation, control_flags=control_flags, env=environment) as daemons:
        eventually(daemons.serving)
        yield RunningCell(daemons.socket, daemons.core.pid, daemons.control.pid, daemons.folder)


def clean_environment():
    """Without the variables that would point a test at its user's own cell."""
    ours = ("ROSIE_RT_", "RTCTL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


@contextmanager
def short_folder():
    """A socket's path must fit 107 bytes, which pytest's tmp_path may not leave room for."""
    with tempfile.TemporaryDirectory(prefix="sc-") as name:
        yield Path(name)


def eventually(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {PATIENCE_S} s: {condition}"
        time.sleep(0.01)
    return value
