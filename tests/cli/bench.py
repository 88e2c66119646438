"""A small machine, and ways to run rtctl against it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from tests.daemons import PATIENCE_S, clean_environment

# The leases and input ages are the longest allowed, so that a busy host does not end a test.
LEASE_MS = 10_000
MACHINE = """
schema_version = 1
backend = "simulation"
control = { max_grant_lease_ns = 10_000_000_000, max_jog_input_age_ns = 2_000_000_000 }
runtime = { telemetry = { retention_ms = 30_000 } }

[[axes]]
name = "J1"
limits = { min = -2.0, max = 2.0, max_velocity = 2.0 }
max_acceleration = 10.0

[[axes]]
name = "J2"
limits = { min = -1.0, max = 1.0, max_velocity = 2.0 }
max_acceleration = 10.0

[io]
inputs = [{ name = "part", bit = 0 }]
outputs = [{ name = "gripper", bit = 0, readback_bit = 4 }]
"""
RTCTL = sys.executable, "-m", "servocell.cli.main"


@contextmanager
def started(*arguments, env=None, **options):
    """rtctl as a process in a session of its own, as a shell's foreground job would be."""
    options = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        **options,
    }
    command, env = [*RTCTL, *map(str, arguments)], clean_environment() | (env or {})
    with subprocess.Popen(
        command, env=env, text=True, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process):
    out, err = process.communicate(timeout=PATIENCE_S)
    assert "Traceback" not in (err or "")
    return process.returncode, out, err


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def state_of(pid):
    """R, S, T, Z and so on, or None once it is gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return None


def records_since(cell, cursor):
    return np.concatenate([batch.records for batch in cell.telemetry_until_now(cursor)])
