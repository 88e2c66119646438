"""A grant, kept alive by a thread of its own on a connection of its own."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec

from servocell.client import link
from servocell.client.api import Api
from servocell.client.errors import ControlLost, Error, Interrupted, Refused, TransportError
from servocell.client.link import RENEWALS_PER_LEASE
from servocell.client.replies import data_of
from servocell.client.transport import MAX_IDLE_S
from servocell.contract import explain
from servocell.contract.codes import Cause
from servocell.contract.reasons import Reason
from servocell.contract.wire import Binding, Fence, Grant
from servocell.teleop.samples import Kind

if TYPE_CHECKING:
    from servocell.client.sealed_link import SealedLink

_AUTHORITY_REASONS = {
    Reason.CONTROL_SESSION_STALE,
    Reason.DAEMON_RESTARTED,
    Reason.EXPIRED,
    Reason.FENCE,
    Reason.JOG_SESSION_STALE,
    Reason.NO_GRANT,
    Reason.WRONG_GENERATION,
}


class Lease:
    def __init__(self, api: Api, controller: str, binding: Binding, lease_ms: int) -> None:
        self._api = api
        self._renewer = api.apart(api.timeout)
        try:
            self.round_trip_s = link.round_trip_s(self._renewer)
            if not api.endpoint.local:
                api.stand_by()
            self.grant = data_of(api.acquire(controller, binding, lease_ms))
            self._require_renewable()
        except BaseException:
            self._renewer.close()
            raise
        self.loss_reported = False
        self.bypass: SealedLink | None = None  # a second way to the cell
        self._renewed_s = time.monotonic()
        self._duration_s = self._renewer.timeout = self.grant.lease_ms / 1e3
        self._loss: tuple[str, str] | None = None
        self._lock = threading.RLock()  # a signal handler may call `stop`
        self._ended = threading.Event()
        threading.Thread(target=self._keep_alive, name="servocell-lease", daemon=True).start()
        if not api.endpoint.local:
            threading.Thread(target=self._stand_by, name="servocell-stand-by", daemon=True).start()

    @property
    def held(self) -> bool:
        return self._loss is None

    @property
    def fence(self) -> Fence:
        """The newest known, whether or not it is still good."""
        grant = self.grant
        return Fence(grant.session, grant.generation)

    def check(self) -> None:
        if self._loss:
            self.loss_reported = True
            raise ControlLost(*self._loss) from None

    @contextmanager
    def fenced(self) -> Iterator[Fence]:
        """One fence for all steps of a task, so that a Stop between them cancels the rest."""
        self.check()
        fence = self.fence
        try:
            yield fence
        except Refused as refusal:
            if refusal.response and refusal.reason in _AUTHORITY_REASONS:
                self.renew()
                self.check()
                if self.grant.stopping or self.grant.generation != fence.generation:
                    raise Interrupted("stop", explain.cause(Cause.STOP)) from None
            raise

    def renew(self, api: Api | None = None) -> None:
        """A refusal ends the lease, which `check` then reports."""
        try:
            self._adopt(data_of((api or self._api).renew(self.fence)))
        except Refused as refusal:
            if self.bypass:
                self.bypass.wait_for_end()  # It may know the cause better.
            self.end(refusal.reason, f"Control was lost. {refusal.explanation}")

    def extend(self, generation: int, deadline_ns: int) -> None:
        """Take the bypass's word for the grant."""
        news = {"generation": generation, "deadline_host_ns": deadline_ns, "stopping": False}
        self._adopt(msgspec.structs.replace(self.grant, **news))

    def deliver(self, order: Kind, request: Callable[[], object]) -> None:
        """By the HTTP `request`, and by the bypass too if there is one."""
        if self.bypass:
            self.bypass.deliver(order, request)
        else:
            request()

    def stop(self) -> None:
        self.deliver(Kind.STOP, lambda: self._adopt(data_of(self._api.stop(self.fence))))

    def release(self) -> None:
        """A lease that was lost is left alone: by now another client may be in control."""
        if self.held:
            self.end("released", "Control has been released. Take control again to go on.")
            self.loss_reported = True
            self.deliver(Kind.RELEASE, lambda: self._api.release(self.fence))

    def end(self, reason: str, explanation: str) -> None:
        with self._lock:
            self._loss = self._loss or (reason, explanation)
        self._ended.set()

    def _adopt(self, grant: Grant) -> None:
        """Replies to different threads come in any order; the newest grant counts."""
        with self._lock:
            if grant.session == self.grant.session:
                if grant.deadline_host_ns > self.grant.deadline_host_ns:
                    self._renewed_s = time.monotonic()
                self.grant = max(
                    self.grant, grant, key=lambda one: (one.generation, one.deadline_host_ns)
                )

    def _require_renewable(self) -> None:
        remedy = "Ask for a longer lease, which the cell's max_grant_lease_ns must allow."
        try:
            link.require_renewable(
                "the lease", self.grant.lease_ms / 1e3, self.round_trip_s, remedy
            )
        except Refused:
            with suppress(Error):
                self._api.release(self.fence)
            raise

    def _stand_by(self) -> None:
        """A Stop that had to connect first would take two round trips longer."""
        while not self._ended.wait(MAX_IDLE_S / 2):
            with suppress(TransportError):
                self._api.stand_by()

    def _keep_alive(self) -> None:
        api = self._renewer
        try:
            while not self._ended.wait(self._duration_s / RENEWALS_PER_LEASE):
                with suppress(TransportError):
                    self.renew(api)
                    continue
                if time.monotonic() - self._renewed_s > self._duration_s:
                    break
        finally:
            lease = f"the {self.grant.lease_ms} ms lease"
            self.end(Reason.EXPIRED.value, f"Control was lost: no renewal was answered in {lease}.")
            api.close()
