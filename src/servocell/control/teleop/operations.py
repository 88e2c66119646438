"""Teleoperation's share of the HTTP API."""

from servocell.contract.reasons import Refusal
from servocell.contract.wire import ExtRequest
from servocell.contract.wire.teleop import UNAVAILABLE, TeleopStatus
from servocell.control.adapter import Adapter
from servocell.control.replies import Outcome
from servocell.control.teleop.service import Teleop


async def open_link(adapter: Adapter, request: ExtRequest) -> Outcome:
    adapter.authority.check(request)
    return Outcome(await _service(adapter).open(request))


async def close_link(adapter: Adapter, request: ExtRequest) -> Outcome:
    adapter.authority.check(request)
    _service(adapter).close(request.link)
    return Outcome()


async def status(adapter: Adapter) -> TeleopStatus:
    return _service(adapter).status()


def _service(adapter: Adapter) -> Teleop:
    if not adapter.teleop:
        why = "this cell has no teleoperation; start it with --teleop-listen once for each path"
        raise Refusal(UNAVAILABLE, why)
    return adapter.teleop
