"""Velocity jog."""

from servocell.client.axes import PerAxis, Vector
from servocell.client.jog_run import Input
from servocell.client.steering import Steering
from servocell.contract.wire import JogKind

DEFAULT_LIFETIME_S = 0.1


class Jog(Steering):
    """Use it in a `with` block, from one thread. Nothing is reserved until the first `set`."""

    _kind, _noun, _default_lifetime_s = JogKind.VELOCITY, "jog", DEFAULT_LIFETIME_S

    @property
    def scale(self) -> float:
        """The share of the velocity that the limits allowed, when the cell was last asked."""
        return self._run.scale if self._run else 1.0

    def set(
        self, velocity: PerAxis, lifetime: float | None = None, *, captured: float | None = None
    ) -> bool:
        """Move at `velocity` (rad/s or m/s; zero for axes left out) for `lifetime` seconds.

        While the jog runs, this sends the input and returns at once. False means that it had grown
        stale and was dropped, as it can while the jog begins, or while the robot is still stopping
        because the previous input expired. If the cell refuses an input the robot slows to a stop,
        and a later call raises that instead of sending. The lifetime counts from now, or from
        `captured`, a reading of `time.perf_counter`.
        """
        wanted = Input(self._vector(velocity))
        return self._send(lambda _: wanted, lifetime, captured)

    def _vector(self, velocity: PerAxis) -> Vector:
        vector, _ = self._session.axes.spread(velocity, "velocity")
        for index in self._others:
            if vector[index]:
                name = self._session.axes.names[index]
                raise ValueError(f"{name} is not one of this jog's axes, or has no power.")
        return vector
