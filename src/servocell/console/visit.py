"""One open page: frames go out, and pulses and commands come back."""

import asyncio
import time
from contextlib import suppress

import msgspec
from aiohttp import WSMsgType, web

from servocell import aio
from servocell.console import messages as said
from servocell.console.pendant import Pendant
from servocell.console.settings import Settings
from servocell.console.watch import FRAME_S, Watch


class Visit:
    def __init__(
        self,
        socket: web.WebSocketResponse,
        cell: aio.Cell,
        watch: Watch,
        settings: Settings,
        pendants: set[Pendant],
    ) -> None:
        self.wants_scope = False
        self._socket = socket
        self._cell = cell
        self._watch = watch
        self._settings = settings
        self._pendants = pendants  # of all pages
        self._pendant: Pendant | None = None
        self._notices: list[str] = []
        self._shown: dict[str, object] = {}

    async def run(self) -> None:
        """Until the page closes, falls silent or says something that it should not."""
        sides = [asyncio.create_task(self._listen()), asyncio.create_task(self._speak())]
        try:
            done, _ = await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
            with suppress(TimeoutError, ConnectionError):
                done.pop().result()
        finally:
            for side in sides:
                side.cancel()
            if self._pendant:
                self._pendant.leave()

    async def _listen(self) -> None:
        async with asyncio.timeout(self._settings.silence_s) as patience:
            async for received in self._socket:
                if received.type != WSMsgType.TEXT:
                    return
                message = said.decode(received.data)
                if (age_s := time.perf_counter() - message.stamp) < 0:
                    raise msgspec.ValidationError("The stamp is none that the console has sent")
                if isinstance(message, said.Pulse):
                    now_s = asyncio.get_running_loop().time()
                    patience.reschedule(now_s - age_s + self._settings.silence_s)
                    self._pulse(message)
                else:
                    self._obey(message)

    def _pulse(self, pulse: said.Pulse) -> None:
        self.wants_scope = pulse.scope
        if self._pendant:
            self._pendant.pulse(pulse)

    def _obey(self, command: said.Command) -> None:
        watch, tell = self._watch, self._notices.append
        if self._pendant in self._pendants and self._pendant:
            self._pendant.obey(command, watch.program)
        elif isinstance(command, said.Stop | said.Halt) and self._pendants:
            for pendant in self._pendants:  # Any page of this console may stop what another does.
                pendant.obey(command, None)
        elif isinstance(command, said.Take) and watch.identity:
            self._pendant = pendant = Pendant(self._cell, watch.identity, self._settings, tell)
            self._pendants.add(pendant)
            pendant.tenure.add_done_callback(lambda _: self._pendants.discard(pendant))
        elif watch.overview and watch.overview.owner is not None:
            tell(
                f"“{watch.overview.owner}” has control, and the cell obeys nobody else. "
                "Stop that program, or use the emergency stop."
            )
        else:
            tell("This page does not have control.")

    async def _speak(self) -> None:
        watch = self._watch
        events, traces = 0, watch.traces.end
        while True:
            state = {
                "cell": watch.identity and watch.identity.card,
                "problem": watch.problem,
                "overview": watch.overview,
                "health": watch.health,
                "program": watch.program and watch.program.card,
                "pendant": self._pendant and self._pendant.view(),
            }
            frame = {k: v for k, v in state.items() if k not in self._shown or self._shown[k] != v}
            news = {
                "events": watch.events.since(events),
                "traces": watch.traces.since(traces),
                "notices": self._notices.copy(),
            }
            self._shown, events, traces = dict(state), watch.events.end, watch.traces.end
            self._notices.clear()
            whole = {"stamp": time.perf_counter(), "changes": frame, **news}
            await self._socket.send_frame(msgspec.json.encode(whole), WSMsgType.TEXT)
            await asyncio.sleep(FRAME_S)
