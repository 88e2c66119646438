"""Streamed position: the core follows the newest target, within every axis's limits."""

import numpy as np

from servocell.client.axes import PerAxis, Vector
from servocell.client.errors import Refused
from servocell.client.jog_run import Input, JogRun
from servocell.client.steering import Steering
from servocell.client.trajectory import check_travel
from servocell.contract.codes import Fault
from servocell.contract.wire import JogKind


class Stream(Steering):
    """Use it in a `with` block, from one thread. Nothing is reserved until the first `set`."""

    _kind, _noun, _default_lifetime_s = JogKind.STREAM, "stream", 0.25
    _target: Vector  # the last one sent that was inside the travel

    def set(
        self,
        position: PerAxis,
        velocity: PerAxis | None = None,
        *,
        lifetime: float | None = None,
        captured: float | None = None,
    ) -> bool:
        """Head for `position` (rad or m) for `lifetime` seconds. Axes left out keep their target.

        With `velocity`, the target moves on at that rate, which removes nearly all lag. Both that
        and the lifetime count from now, or from `captured`, a reading of `time.perf_counter`.

        While the stream runs, this sends the target and returns at once. False means that it had
        grown stale and was dropped. A target outside the travel is refused as `outside_limits`.
        The first, and the first after a lapse, is refused as `start_discontinuity` unless it is
        near the held pose. The stream can go on after either.
        """
        axes = self._session.axes
        target, given, rates = self._parsed(position, velocity)

        def completed(run: JogRun) -> Input:
            if given != self._mask:
                kept = self._target if run.taken else self._inside(self._session.glance().target)
                target[:] = axes.holding(target, given, kept)
            if self._others:
                target[self._others] = 0
            return Input(rates, target)

        sent = self._send(completed, lifetime, captured)  # even a bad one, for the cell to count
        inside = self._inside(target)
        if (inside != target).any() and (bad := axes.holding(target, given, inside) - inside).any():
            self._sequence = 0
            check_travel(axes, np.stack([inside, np.where(bad, target, inside)]))
        if not sent:
            return False
        self._target = target
        if (self._run and self._run.taken) or self.confirm():
            return True
        self._check_near(target, given)
        return False

    def _parsed(self, position: PerAxis, velocity: PerAxis | None) -> tuple[Vector, int, Vector]:
        """An axis that is not the stream's may be named only to stay where it is."""
        axes = self._session.axes
        target, given = axes.spread(position, "position")
        rates = np.zeros(len(axes))
        if velocity is not None:
            rates, moving = axes.spread(velocity, "velocity")
            for index in axes.indices(moving & ~given):
                if rates[index]:
                    raise ValueError(f"{axes.names[index]} has a velocity, but no position.")
        for index in self._others:
            away = abs(target[index] - self._held[index]) > axes.stream_tolerance[index]
            if given >> index & 1 and (away or rates[index]):
                name = axes.names[index]
                raise ValueError(f"{name} is not one of this stream's axes, or has no power.")
        return target, given & self._mask, rates

    def _inside(self, position: Vector) -> Vector:
        axes = self._session.axes
        return np.minimum(np.maximum(position, axes.min_position), axes.max_position)

    def _check_near(self, target: Vector, given: int) -> None:
        axes, held = self._session.axes, self._session.glance().target
        gaps = np.abs(axes.holding(target, given, held) - held)
        if far := np.flatnonzero(gaps > axes.stream_tolerance).tolist():
            axis, unit = far[0], axes.units[far[0]]
            raise Refused(
                Fault.START_DISCONTINUITY.name.lower(),
                f"{axes.names[axis]}: the target is at {target[axis]:.6g} {unit}, but the axis is "
                f"held at {held[axis]:.6g}. A stream must begin, and after a lapse begin again, "
                f"within {axes.stream_tolerance[axis]:g} {unit} of there. Move to it first.",
                [axes.names[index] for index in far],
            )
