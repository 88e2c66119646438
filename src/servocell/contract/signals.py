"""Telemetry in logical units, and a way to thin it that keeps its peaks."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

_PER_MILLE = 1000


@dataclass(frozen=True, eq=False)
class Signals:
    """A row for each cycle, and from `position` on a column for each axis.

    Units are rad or m, and s. NaN stands where a drive does not report a signal, or its frame
    was lost.
    """

    time_ns: NDArray[np.int64]  # on the host's monotonic clock, as in Status and events
    sequence: NDArray[np.int64]  # rises by one, unless cycles were dropped
    work_ns: NDArray[np.int64]
    lateness_ns: NDArray[np.int64]
    armed: NDArray[np.bool_]
    mode: NDArray[np.uint8]  # codes.MotionMode
    fault_bits: NDArray[np.uint32]  # by codes.Fault
    inputs: NDArray[np.uint32]  # the terminal's, by wire bit and before polarity
    outputs: NDArray[np.uint32]
    position: Vector
    target: Vector
    following_error: Vector  # target − position
    velocity: Vector  # as the drive measures it
    torque: Vector  # 1 is the motor's rated torque, in the axis's positive direction
    enabled: NDArray[np.bool_]
    drive_state: NDArray[np.uint8]  # codes.DriveState
    error_code: NDArray[np.uint16]

    @classmethod
    def of(cls, records: NDArray[np.void], scale: Vector) -> Self:
        """A copy of a batch's `records`. `scale` is counts per unit, as in `Axes.scale`."""
        ax = records["ax"][:, : len(scale)]
        offset = ax["native_home_position_offset"].astype(np.float64)
        position = np.where(ax["pdo_fresh"], (ax["position"] + offset) / scale, np.nan)
        target = (ax["target"] + offset) / scale
        velocity = ax["velocity_actual_counts_per_s"] / scale
        torque = ax["torque_raw"] * np.sign(scale) / _PER_MILLE
        return cls(
            time_ns=records["t_ns"].astype(np.int64),
            sequence=records["seq"].astype(np.int64),
            work_ns=records["work_ns"].astype(np.int64),
            lateness_ns=records["cycle_jitter_ns"].copy(),
            armed=records["armed"] != 0,
            mode=records["active_mode"].astype(np.uint8),
            fault_bits=records["execution_fault_reasons"].copy(),
            inputs=records["io_input_word"].copy(),
            outputs=records["io_output_word"].copy(),
            position=position,
            target=target,
            following_error=target - position,
            velocity=np.where(ax["velocity_actual_valid"], velocity, np.nan),
            torque=np.where(ax["torque_valid"], torque, np.nan),
            enabled=records["axis_enable_mask"][:, np.newaxis] >> np.arange(len(scale)) & 1 != 0,
            drive_state=ax["ds402_state"].copy(),
            error_code=ax["error_code"].copy(),
        )

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """One or more stretches, end to end."""
        columns = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.time_ns)

    def __getitem__(self, cycles: slice | NDArray[Any]) -> Self:
        return type(self)(*(array[cycles] for array in self._arrays()))

    def __repr__(self) -> str:
        return f"<Signals of {len(self)} cycles and {self.position.shape[1]} axes>"

    @property
    def time_s(self) -> Vector:
        """Seconds since the first cycle here."""
        return (self.time_ns - self.time_ns[:1]) / 1e9

    def _arrays(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)]


def thin(
    times: NDArray[Any], values: NDArray[Any], points: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """At most `points` of the samples, among them the lowest and highest of each even stretch.

    Each column of `values` peaks at its own times, so both results have the columns of `values`.
    A stretch gives NaN only if it holds nothing else.
    """
    if points < 2:
        raise ValueError(f"points must be at least 2, for a lowest and a highest, not {points}.")
    if len(times) != len(values):
        raise ValueError(f"There are {len(times)} times for {len(values)} rows of values.")
    count, columns = len(values), values.shape[1:]
    if count <= points:
        rows = np.broadcast_to(np.arange(count).reshape(-1, *[1] * len(columns)), values.shape)
        return times[rows], values
    width = -(-count // (points // 2))
    starts = np.arange(0, count, width).reshape(-1, *[1] * len(columns))
    padding = [(0, -count % width), *[(0, 0)] * len(columns)]
    stretches = np.pad(values, padding, "edge").reshape(-1, width, *columns)
    missing = np.isnan(stretches)
    lowest = starts + np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = starts + np.where(missing, -np.inf, stretches).argmax(axis=1)
    pairs = np.stack([np.minimum(lowest, highest), np.maximum(lowest, highest)], axis=1)
    rows = pairs.reshape(-1, *columns)
    return times[rows], np.take_along_axis(values, rows, axis=0)
