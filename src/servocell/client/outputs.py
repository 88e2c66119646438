"""Cell outputs that stay on for as long as their controller lives and holds control."""

import threading
from contextlib import suppress

from servocell.client.errors import Error, Refused
from servocell.client.link import RENEWALS_PER_LEASE, require_renewable
from servocell.client.session import Session
from servocell.contract.reasons import Reason


class Outputs:
    def __init__(self, session: Session) -> None:
        self._session = session
        io = session.description.io
        self._expiry_s = {one.name: one.expiry_ns / 1e9 for one in (io.outputs if io else [])}
        self._may_arm = True  # once only: after a disarm, the caller must decide
        self._held: set[str] = set()
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._refresher: threading.Thread | None = None

    def index(self, name: str) -> int:
        if not self._expiry_s:
            raise Refused(Reason.IO_NOT_CONFIGURED.value, "This cell has no outputs.")
        if name not in self._expiry_s:
            known = ", ".join(self._expiry_s)
            raise ValueError(f"This cell has no output {name!r}. Its outputs are {known}.")
        return list(self._expiry_s).index(name)

    def arm(self) -> None:
        with self._session.lease.fenced() as fence:
            self._session.api.io_arm(fence)
        self._may_arm = False

    def arm_first_time(self) -> None:
        if self._may_arm:
            self.arm()

    def disarm(self) -> None:
        self._may_arm = False
        with self._session.lease.fenced() as fence:
            self._session.api.io_disarm(fence)

    def set(self, name: str, value: bool) -> None:
        self.index(name)
        if value:
            round_trip_s, remedy = self._session.lease.round_trip_s, "Raise its expiry_ns."
            require_renewable(f"the output {name}", self._expiry_s[name], round_trip_s, remedy)
        with self._lock, self._session.lease.fenced() as fence:
            was_held = name in self._held
            self._held.discard(name)  # should an OFF fail to arrive, the output expires
            if value:
                self.arm_first_time()
            self._session.api.set_outputs(fence, {name: value})
            if value:
                self._held.add(name)
            if value and not was_held:
                self._changed.notify()
            if self._held and not self._refresher:
                self._refresher = threading.Thread(
                    target=self._keep_on, name="servocell-outputs", daemon=True
                )
                self._refresher.start()

    def _keep_on(self) -> None:
        with self._lock:
            while self._held and self._session.lease.held:
                with suppress(Error):  # the next round finds out what is still on
                    self._refresh()
                expiry_s = min(map(self._expiry_s.__getitem__, self._held), default=0)
                self._changed.wait(expiry_s / RENEWALS_PER_LEASE)
            self._held.clear()
            self._refresher = None

    def _refresh(self) -> None:
        """An output that a marker, a Stop or its expiry has switched off is let go."""
        api = self._session.api
        self._held &= {output.name for output in api.glance().core.io.outputs if output.intent}
        if self._held:
            api.set_outputs(self._session.lease.fence, {}, keep=self._held)
