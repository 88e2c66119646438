"""The real sender and the real cell in virtual time, with an impairing proxy on each path."""

import asyncio
from contextlib import ExitStack, asynccontextmanager

import msgspec

from servocell.contract.wire.teleop import TeleopLink
from servocell.control.teleop.settings import TeleopSettings
from servocell.teleop.clock import Clocks
from servocell.teleop.paths.opening import dial
from servocell.teleop.samples import Kind
from servocell.teleop.sender import Sender
from tests.control.served import powered
from tests.datagram_proxy import DatagramProxy
from tests.rig import MS
from tests.virtual import clock

LIFETIME_NS = 150 * MS
DATE_NS = 1_800_000_000 * 10**9


def wall():
    return clock() + DATE_NS


def listening(**changes):
    usual = {"listen": ["0", "0"], "clocks": Clocks(clock, clock, clock, wall)}
    return TeleopSettings(**usual | changes)


class Operator:
    def __init__(self, api, sender, proxies):
        self.api, self.sender, self.proxies = api, sender, proxies
        self.cell = api.core.cell
        self.renewing = True

    async def keep_ticking(self):
        while True:
            if self.renewing and self.sender.observation:
                self.sender.order(Kind.RENEW)
            for _ in range(10):
                self.sender.tick()
                await asyncio.sleep(0.01)

    async def stream(self, count, values=(0.1, 0), kind=Kind.VELOCITY):
        for _ in range(count):
            self.sender.send(kind, values)
            await asyncio.sleep(0.01)

    def impair(self, **settings):
        for proxy in self.proxies:
            vars(proxy).update(settings)

    async def status(self):
        return await self.api.get("/v1/ext/teleop")

    async def events(self):
        return [(one["kind"], one["detail"]) for one in (await self.status())["safety_events"]]


@asynccontextmanager
async def operating(api, *, memory=False, wall=wall, **request):
    reply = (await api.send_ext("open_teleop", **{"axis_mask": 3} | request)).accepted()
    link, loop = msgspec.convert(reply["data"], TeleopLink), asyncio.get_running_loop()
    with ExitStack() as undo:
        proxies = [DatagramProxy(link.paths[seed].address, loop, seed) for seed in (0, 1)]
        addresses = [one.address for one in proxies + link.paths[2:] * memory]
        paths = dict(enumerate(map(dial, addresses)))
        sender = Sender(link, paths, clock, wall)

        def hear(path):
            sender.worker.turn()
            if path.hung_up:
                loop.remove_reader(path.fileno())

        for closing in *proxies, *paths.values():
            undo.callback(closing.close)
        for path in paths.values():
            loop.add_reader(path.fileno(), hear, path)
            undo.callback(loop.remove_reader, path.fileno())
        operator = Operator(api, sender, proxies)
        undo.callback(asyncio.create_task(operator.keep_ticking()).cancel)
        await asyncio.sleep(0.03)
        yield operator
        assert not sender.fault


@asynccontextmanager
async def operated(settings=None, **options):
    async with powered(teleop=settings or listening()) as api, operating(api, **options) as one:
        yield one
