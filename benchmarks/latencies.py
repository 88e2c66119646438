"""From just before an SDK call, at a random phase, to the end of the first cycle that shows it."""

import random
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

import servocell

_SPEED = 0.2  # rad/s


def latency_ms(records: np.ndarray, sent_ns: int | list[int]) -> np.ndarray:
    return ((records["t_ns"] + records["work_ns"]).astype(np.int64) - sent_ns) / 1e6


def jog_to_motion_ms(cell: servocell.Cell, robot: servocell.Robot, trials: int) -> np.ndarray:
    """The first input of a new jog, until the target changes."""
    latencies = []
    for trial in range(trials):
        with robot.jog() as jog:
            velocity = [_SPEED * (-1) ** trial]
            records, sent_ns = _around(cell, lambda: jog.set(velocity))  # noqa: B023
        target = records["ax"]["target"][:, 0]
        latencies.append(latency_ms(records[target != target[0]][0], sent_ns))
    return np.array(latencies)


def stop_to_inhibit_ms(cell: servocell.Cell, robot: servocell.Robot, trials: int) -> np.ndarray:
    latencies = []
    for trial in range(trials):
        with suppress(servocell.Interrupted), robot.jog(lifetime=0.25) as jog:
            jog.set([_SPEED * (-1) ** trial])
            records, sent_ns = _around(cell, robot.stop)
        latencies.append(latency_ms(records[records["armed"] == 0][0], sent_ns))
        robot.power_on()
    return np.array(latencies)


def halt_to_deceleration_ms(
    cell: servocell.Cell, robot: servocell.Robot, trials: int
) -> np.ndarray:
    """During a trajectory at a steady speed."""
    latencies = []
    for trial in range(trials):
        start = robot.target[0]
        robot.follow([0, 10], {0: [start, start + 0.2 * (-1) ** trial]}, wait=False)
        records, sent_ns = _around(cell, lambda: robot.halt(wait=False))
        speed = abs(records["ax"]["target_velocity_counts_per_s"][:, 0])
        slower = (speed < speed.max() - 1) & (records["t_ns"] >= sent_ns - 10**6)
        latencies.append(latency_ms(records[slower][0], sent_ns))
        robot.halt()
    return np.array(latencies)


def call_ms(call: Callable[[], object], trials: int) -> np.ndarray:
    """Until the call returns. The pause before each lets the caches go cold, as in real use."""
    durations = []
    for _ in range(trials):
        _pause()
        began_ns = time.monotonic_ns()
        call()
        durations.append(time.monotonic_ns() - began_ns)
    return np.array(durations) / 1e6


def position_age_ms(cell: servocell.Cell, trials: int) -> np.ndarray:
    """When a position is in hand, the time since the cycle that produced it."""
    ages = []
    for _ in range(trials):
        _pause()
        produced_ns = cell.api.glance().time_ns
        ages.append(time.monotonic_ns() - produced_ns)
    return np.array(ages) / 1e6


def _around(cell: servocell.Cell, call: Callable[[], object]) -> tuple[np.ndarray, int]:
    """The cycles from before the call until well after it, and when it was made."""
    after = cell.telemetry_cursor()
    time.sleep(0.01)
    _pause()
    sent_ns = time.monotonic_ns()
    call()
    time.sleep(0.02)
    return cell.telemetry(after).records, sent_ns


def _pause() -> None:
    time.sleep(random.uniform(0.002, 0.004))
