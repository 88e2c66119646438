"""A teleoperation link, run by a thread of its own. While it is open, it carries the lease too."""

import math
import selectors
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from ipaddress import ip_address

import numpy as np

from servocell.client.cancellation import checkpoint
from servocell.client.errors import Refused, TimedOut, TransportError
from servocell.client.link import RENEWALS_PER_LEASE, TOO_SLOW, now_ns
from servocell.client.replies import data_of
from servocell.client.session import Session
from servocell.client.standstill import Standstill
from servocell.contract.address import LOOPBACK, join_address, split_address
from servocell.contract.reasons import Reason
from servocell.contract.wire.teleop import UNAUTHORISED, TeleopLink
from servocell.teleop.paths import DDS_SCHEME, MEMORY_SCHEME, Path
from servocell.teleop.paths.opening import dial
from servocell.teleop.samples import Ending, Kind, Observation, State
from servocell.teleop.sender import Sender

_ANSWER_S = 3.0  # DDS needs a moment to find its peer.
_TRIPS_TO_JUDGE = 20
_LOSSES = {
    Ending.RELEASED: ("released", "a release, a fault reset or rt-control's exit has ended it"),
    Ending.LEASE_EXPIRED: (Reason.EXPIRED.value, "no renewal reached the cell in time"),
    Ending.CORE_LOST: (Reason.DAEMON_RESTARTED.value, "rt-control lost touch with the core"),
    Ending.UNAUTHORISED: (UNAUTHORISED, "the cell no longer accepts this client's certificate"),
    Ending.CLOCK_UNTRUSTED: ("clock_untrusted", "the cell was suspended, or its clock has jumped"),
    Ending.PROCESSING_FAULT: ("teleop_fault", "teleoperation has failed; see rt-control's log"),
}


class SealedLink:
    """`sender` is for whoever holds `changed`, which is notified at least once in a refresh."""

    def __init__(
        self,
        session: Session,
        mask: int,
        addresses: Sequence[str | None] | None,
        shared_memory: bool,
        timestamps: bool,
    ) -> None:
        self.changed = threading.Condition(threading.RLock())  # A signal handler may call `stop`.
        self.open = True
        self._session, self._lease, self._mask = session, session.lease, mask
        with self._lease.fenced() as fence:
            asked_ns = time.time_ns()
            opening = data_of(session.api.open_teleop(fence, mask, timestamps))
            answered_ns = time.time_ns()
        self.lifetime_s, self._refresh_s = opening.lifetime_ns / 1e9, opening.refresh_ns / 1e9
        self._id = opening.id
        try:
            _check_clock(opening, asked_ns, answered_ns)
            chosen = _addresses(opening, session.api.endpoint.host, addresses, shared_memory)
            with ExitStack() as undo:
                paths = {place: _dialled(address, undo) for place, address in chosen.items()}
                self.sender = Sender(opening, paths, now_ns)
                work = list(paths.values()), undo.pop_all()
            threading.Thread(None, self._run, "servocell-teleop", work, daemon=True).start()
            self._qualify()
        except BaseException:
            self.close()
            self.open = False
            raise
        if replaced := self._lease.bypass:
            replaced.open = False
        self._lease.bypass = self

    @property
    def observation(self) -> Observation:
        """The newest. There is one from the start."""
        assert self.sender.observation
        return self.sender.observation

    def close(self) -> None:
        """If HTTP is down the link stays, as the only way left to renew and release."""
        api = self._session.api.apart(1 + 10 * self._lease.round_trip_s)
        try:
            with suppress(Refused):
                if self.open:
                    api.close_teleop(self._lease.fence, self._id)
            self.open = False
        except TransportError:
            pass
        finally:
            api.close()

    def wait(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """False if the time ran out, or the link ended, first."""
        give_up = time.monotonic() + timeout_s
        with self.changed:
            while not condition():
                if not self.open or time.monotonic() >= give_up:
                    return False
                self.changed.wait(self._refresh_s)
                checkpoint()
        return True

    def wait_for_end(self) -> None:
        """For when control is known to be lost: the link is about to say why."""
        self.wait(lambda: False, self.lifetime_s)

    def catch_up(self) -> None:
        """Wait for an observation that was made after this call."""
        with self.changed:
            number = self.sender.order(Kind.RENEW) if self.open else 0
        if not self.wait(lambda: self.sender.is_done(Kind.RENEW, number), self._patience_s):
            self._lease.check()
            raise TimedOut("link_silent", "The cell does not answer on any teleoperation path.")

    def deliver(self, order: Kind, request: Callable[[], object]) -> None:
        """Send it on every path and by the HTTP `request` at once. One answer is enough.

        The other gets a lifetime to come too, so that it does not land on what follows.
        """
        with self.changed:
            number = self.sender.order(order) if self.open else 0
        if not number:
            request()
            return
        reply = self._in_background(request)

        def is_done() -> bool:
            return self.sender.is_done(order, number)

        self.wait(lambda: reply.done() and is_done(), self.lifetime_s)
        if not (self.wait(lambda: reply.done() or is_done(), math.inf) and is_done()):
            reply.result()  # If that has failed too, the sealed one is still being repeated.
            with self.changed:
                self.sender.withdraw(order, number)

    def wait_for_standstill(self, timeout_s: float) -> bool:
        """False if the observations cannot tell."""
        axes = self._session.axes
        standstill = Standstill(axes)

        def at_rest() -> bool:
            seen = self.observation
            if seen.ending or State.ARMED not in seen.state:
                return not seen.ending and State.MOVING not in seen.state
            positions = axes.holding(np.array(seen.position), self._mask, np.zeros(len(axes)))
            return standstill.reached(seen.time_ns, State.MOVING in seen.state, positions)

        def silent() -> bool:
            return now_ns() - self.sender.observed_ns > 2e9 * self.lifetime_s

        return self.wait(lambda: silent() or at_rest(), timeout_s) and self.open and not silent()

    @property
    def _patience_s(self) -> float:
        return _ANSWER_S + 2 * self.lifetime_s

    def _qualify(self) -> None:
        """A permit must come here, wait a refresh for its command, go back, and last another."""
        sender, opening = self.sender, self.sender.link
        permit_ns = min(opening.lifetime_ns, opening.observation_age_ns)
        allowed_ns = permit_ns - 2 * opening.refresh_ns

        def best_ns() -> float:
            return 1e9 * min(one.round_trip or math.inf for one in sender.reports())

        def judged() -> bool:
            enough = sender.observation and sender.observation.number >= _TRIPS_TO_JUDGE
            return best_ns() < (math.inf if enough else allowed_ns)

        self.wait(judged, self._patience_s)
        self._lease.check()
        if best_ns() == math.inf:
            tried = ", ".join(one.address for one in sender.reports())
            raise TransportError(
                f"The cell answers on no teleoperation path: {tried}. Check the firewall, or name "
                "the addresses at which it can be reached from here."
            )
        if best_ns() >= allowed_ns:
            needed_ms = math.ceil((best_ns() + 2 * opening.refresh_ns) / 1e6)
            raise Refused(
                TOO_SLOW,
                f"A round trip on the fastest path takes {best_ns() / 1e6:.1f} ms, so a permit "
                f"must last over {needed_ms} ms, not {permit_ns / 1e6:g}. Raise the cell's "
                "--teleop-lifetime-ms, which its max_jog_input_age_ns must allow.",
            )

    def _run(self, paths: list[Path], closing: ExitStack) -> None:
        try:
            with selectors.DefaultSelector() as selector:
                for path in paths:
                    selector.register(path, selectors.EVENT_READ)
                self._serve(selector, paths)
        finally:
            with self.changed, closing:
                self.open = False
                self.changed.notify_all()

    def _serve(self, selector: selectors.BaseSelector, paths: list[Path]) -> None:
        sender, lease = self.sender, self._lease
        tick_s = renew_s = held_s = time.monotonic()
        # Once the lease is over, only a Release has anything left to do here.
        while self.open and time.monotonic() < held_s + self._patience_s:
            selector.select(max(0, tick_s - time.monotonic()))
            with self.changed:
                sender.worker.turn()
                if sender.fault:
                    raise sender.fault
                if (now_s := time.monotonic()) >= tick_s:
                    tick_s = now_s + self._refresh_s
                    sender.tick()
                if lease.held:
                    held_s = now_s
                    if now_s >= renew_s and sender.observation:
                        renew_s = now_s + lease.grant.lease_ms / 1e3 / RENEWALS_PER_LEASE
                        sender.order(Kind.RENEW)
                self.changed.notify_all()
            for path in [one for one in paths if one.hung_up]:
                paths.remove(path)
                selector.unregister(path)
            if (seen := sender.observation) and State.STOPPING not in seen.state:
                self._tell_lease(seen)

    def _tell_lease(self, seen: Observation) -> None:
        if not seen.ending:
            self._lease.extend(seen.epoch, seen.lease_deadline_ns)
            return
        if seen.ending in _LOSSES:
            reason, why = _LOSSES[seen.ending]
            self._lease.end(reason, f"Control was lost: {why}.")
        self.open = False

    def _in_background(self, request: Callable[[], object]) -> Future[object]:
        reply: Future[object] = Future()

        def ask() -> None:
            try:
                reply.set_result(request())
            except Exception as error:
                reply.set_exception(error)

        try:
            threading.Thread(target=ask, name="servocell-order", daemon=True).start()
        except RuntimeError:  # Python is exiting, and starts no more threads.
            ask()
        return reply


def _check_clock(opening: TeleopLink, asked_ns: int, answered_ns: int) -> None:
    """This can prove that two clocks differ, but never that they agree."""
    gap_ns = max(asked_ns - opening.time_of_day_ns, opening.time_of_day_ns - answered_ns)
    if opening.timestamps and gap_ns > opening.max_clock_error_ns:
        raise Refused(
            "clock_untrusted",
            f"This machine's clock is at least {gap_ns / 1e6:.1f} ms from the cell's, which allows "
            f"{opening.max_clock_error_ns / 1e6:g} ms. Synchronise them, or use permits.",
        )


def _addresses(
    opening: TeleopLink, host: str, given: Sequence[str | None] | None, shared_memory: bool
) -> dict[int, str]:
    """By place among the link's paths, of which shared memory is the last."""
    offered = [one.address for one in opening.paths]
    network = [one for one in offered if not one.startswith(MEMORY_SCHEME)]
    given = [None] * len(network) if given is None else given
    if isinstance(given, str) or len(given) != len(network):
        raise ValueError(
            f"paths needs an address for each of the cell's, in order: {', '.join(network)}."
        )
    chosen = [ours or _reachable(theirs, host) for ours, theirs in zip(given, network, strict=True)]
    return dict(enumerate(chosen + offered[len(network) :] * shared_memory))


def _reachable(address: str, api_host: str) -> str:
    """A path that listens on every interface is looked for where the API is."""
    if address.startswith(DDS_SCHEME):
        return address
    host, port = split_address(address)
    if not ip_address(host).is_unspecified:
        return address
    return join_address(LOOPBACK if api_host == "localhost" else api_host.strip("[]"), port)


def _dialled(address: str, undo: ExitStack) -> Path:
    try:
        path = dial(address)
    except ValueError as error:
        raise ValueError(f"The path {address}: {error}.") from None
    except OSError as error:
        raise TransportError(f"Cannot use the path {address}: {error}.") from None
    undo.callback(path.close)
    return path
