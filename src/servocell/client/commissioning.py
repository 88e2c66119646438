"""The commissioning jog: bringing an axis to its mark, and checking its direction, before Home."""

import numpy as np

from servocell.client import homing
from servocell.client.axes import Axis, PerAxis
from servocell.client.errors import Interrupted
from servocell.client.jog import Jog
from servocell.client.jog_run import JogRun
from servocell.client.session import Session
from servocell.contract.codes import JogReason
from servocell.contract.wire import Fence, JogKind

_LAPSED = (
    "No input came in time, so the commissioning jog has ended and the axis is off. Call set() "
    "more often, with 0 to stand still, or on a slow link give the jog a longer lifetime."
)


class CommissioningJog(Jog):
    """The first `set` powers the axis, and it stays on only while input keeps coming.

    `scale` is 0 until the drive is on and its brake is open, and again at the end of the distance.
    """

    _kind = JogKind.COMMISSIONING
    # A lapse is final, and with no first input the cell waits as long as it ever does.
    _first_input_needs = 0.9

    def __init__(self, session: Session, axis: Axis, lifetime: float | None) -> None:
        self._index = session.axes.index(axis)
        super().__init__(session, self._index, lifetime)
        homing.wait_until_verified(session, self._mask)
        bounds = session.api.describe_ext().axes[self._index]
        self.max_velocity = bounds.commissioning_velocity
        """Faster input is slowed to this."""
        self.distance = bounds.commissioning_distance
        """How far the axis may go either way from where the jog began."""
        self._start = self._position()

    @property
    def moved(self) -> float:
        """How far the drive says that it has moved, in rad or m."""
        return self._position() - self._start

    def set(
        self, velocity: PerAxis, lifetime: float | None = None, *, captured: float | None = None
    ) -> bool:
        """As `Jog.set`, with one number. Once an input has run out, this raises Interrupted."""
        if np.isscalar(velocity):
            velocity = {self._index: velocity}
        return super().set(velocity, lifetime, captured=captured)

    def _position(self) -> float:
        return self._session.api.glance().axes[self._index].logical_position

    def _reopened(self, fence: Fence, deadline_ns: int) -> JogRun | None:
        """It never begins again by itself, as that would renew the distance unasked."""
        if not (run := self._run):
            return super()._reopened(fence, deadline_ns)
        if self._session.glance().jog.open and not run.lane.ended:
            return run
        self.close()
        self._session.check_not_halted(self._halts)
        if self._session.glance().jog.state_reason == JogReason.EXPIRED:
            raise Interrupted("expired", _LAPSED, [self._session.axes.names[self._index]])
        raise self._interruption(run)

    def _wait_for_end(self) -> None:
        """Power always goes, so it is the jog's last state that tells whether it went early."""
        ending = self._session.wait_for_standstill().jog.state_reason
        if ending not in (JogReason.CLOSED, JogReason.EXPIRED):
            raise self._session.interruption(self._since_ns)
