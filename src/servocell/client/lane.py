"""How jog input reaches a cell, and the local way: datagrams, timed by the cell's own clock."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from servocell.client.api import Api
from servocell.client.errors import Refused, TransportError
from servocell.client.link import now_ns, probe
from servocell.client.session import Session
from servocell.client.transport import UnixEndpoint, connect_unix
from servocell.contract.jog import JOG_SOCKET_NAME, JogFrame
from servocell.contract.wire import Fence, JogKind
from servocell.contract.wire.remote import COMMISSIONING_JOG_PATH, JOG_PATH, STREAM_PATH

_PATHS = {
    JogKind.VELOCITY: JOG_PATH,
    JogKind.COMMISSIONING: COMMISSIONING_JOG_PATH,
    JogKind.STREAM: STREAM_PATH,
}


class Lane(Protocol):
    """One jog generation, begun. Times are those of `link.now_ns`."""

    generation: int
    began_ns: int
    incarnation: bytes
    ended: bool  # It carries no more input.
    lost: bool  # It ended with no word from the cell.
    rejection: tuple[int, Refused] | None  # the latest that the cell sent, with its sequence

    def send(self, frame: JogFrame, origin_ns: int, deadline_ns: int) -> None:
        """It waits for no answer."""

    def close(self) -> None: ...


class FrameSender(Protocol):
    """For frames that the caller has filled in, with the cell's times."""

    def send(self, frame: JogFrame) -> None: ...

    def close(self) -> None: ...


def lane_opener(session: Session, kind: JogKind) -> Callable[[Fence, int], Lane]:
    """Does all that can be done before the first input. The result takes an axis mask."""
    if session.api.endpoint.local:
        clock = HostClock(session.api)
        return lambda fence, mask: LocalLane(session, clock, fence, mask, kind)
    from servocell.client.remote_lane import begin

    return lambda fence, mask: begin(session.api, fence, mask, _PATHS[kind])


def frame_sender(api: Api) -> FrameSender:
    if isinstance(api.endpoint, UnixEndpoint):
        return Datagrams(api.endpoint.path.with_name(JOG_SOCKET_NAME), api.timeout)
    from servocell.client.remote_lane import Attachment

    return Attachment(api)


class HostClock:
    """How far the cell's clock is ahead of ours, never overstated."""

    def __init__(self, api: Api) -> None:
        self.incarnation = api.jog_clock().incarnation
        sent_ns, host_ns, received_ns = probe(api)
        shared = sent_ns <= host_ns <= received_ns  # not so in another time namespace
        self.offset_ns = 0 if shared else host_ns - received_ns


class LocalLane:
    ended = lost = False
    rejection: tuple[int, Refused] | None = None

    def __init__(
        self, session: Session, clock: HostClock, fence: Fence, mask: int, kind: JogKind
    ) -> None:
        self._session = session
        self._offset_ns = clock.offset_ns
        self.incarnation = bytes.fromhex(clock.incarnation)
        self.began_ns = now_ns()
        latest_ns = self.began_ns + session.description.max_jog_input_age_ns
        times = self._host_times(self.began_ns, latest_ns)
        self.generation = session.api.begin_jog(
            fence, mask, *times, clock.incarnation, kind=kind
        ).handle

    def send(self, frame: JogFrame, origin_ns: int, deadline_ns: int) -> None:
        frame.origin_host_ns, frame.deadline_host_ns = self._host_times(origin_ns, deadline_ns)
        self._session.api.update_jog(frame)

    def close(self) -> None:
        pass

    def _host_times(self, origin_ns: int, deadline_ns: int) -> tuple[int, int]:
        lease_end_ns = self._session.lease.grant.deadline_host_ns
        return origin_ns + self._offset_ns, min(deadline_ns + self._offset_ns, lease_end_ns)


class Datagrams:
    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._link: socket.socket | None = None

    def send(self, frame: JogFrame) -> None:
        # A link that fails was made to an rt-control that has since been replaced.
        for fresh in self._link is None, True:
            self._link = self._link or connect_unix(self._path, socket.SOCK_DGRAM, self._timeout)
            try:
                self._link.send(frame)
                return
            except OSError as error:
                self.close()
                if fresh or isinstance(error, TimeoutError):
                    raise TransportError(f"Lost the jog lane at {self._path}: {error}.") from None

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()
