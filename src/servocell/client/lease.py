"""A grant, kept alive by a thread of its own on a connection of its own."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from servocell.client.api import Api
from servocell.client.errors import ControlLost, Interrupted, Refused, TransportError
from servocell.client.replies import data_of
from servocell.contract import explain
from servocell.contract.codes import Cause
from servocell.contract.reasons import Reason
from servocell.contract.wire import Binding, Fence, Grant

RENEWALS_PER_LEASE = 5
_AUTHORITY_REASONS = {
    Reason.CONTROL_SESSION_STALE,
    Reason.DAEMON_RESTARTED,
    Reason.EXPIRED,
    Reason.FENCE,
    Reason.NO_GRANT,
    Reason.WRONG_GENERATION,
}


class Lease:
    def __init__(self, api: Api, controller: str, binding: Binding, lease_ms: int) -> None:
        self._api = api
        self.grant = data_of(api.acquire(controller, binding, lease_ms))
        self.loss_reported = False
        self._duration_s = self.grant.lease_ms / 1e3
        self._loss: tuple[str, str] | None = None
        self._lock = threading.RLock()  # a signal handler may call `stop`
        self._ended = threading.Event()
        threading.Thread(target=self._keep_alive, name="servocell-lease", daemon=True).start()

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
            self.end(refusal.reason, f"Control was lost. {refusal.explanation}")

    def stop(self) -> None:
        self._adopt(data_of(self._api.stop(self.fence)))

    def release(self) -> None:
        """A lease that was lost is left alone: by now another client may be in control."""
        if self.held:
            self.end("released", "Control has been released. Take control again to go on.")
            self.loss_reported = True
            self._api.release(self.fence)

    def end(self, reason: str, explanation: str) -> None:
        with self._lock:
            self._loss = self._loss or (reason, explanation)
        self._ended.set()

    def _adopt(self, grant: Grant) -> None:
        """Replies to different threads come in any order; the newest grant counts."""
        with self._lock:
            if grant.session == self.grant.session:
                self.grant = max(
                    self.grant, grant, key=lambda one: (one.generation, one.deadline_host_ns)
                )

    def _keep_alive(self) -> None:
        api = self._api.apart(timeout=self._duration_s)
        renewed = time.monotonic()
        try:
            while not self._ended.wait(self._duration_s / RENEWALS_PER_LEASE):
                with suppress(TransportError):
                    self.renew(api)
                    renewed = time.monotonic()
                    continue
                if time.monotonic() - renewed > self._duration_s:
                    break
        finally:
            lease = f"the {self.grant.lease_ms} ms lease"
            self.end(Reason.EXPIRED.value, f"Control was lost: no renewal was answered in {lease}.")
            api.close()
