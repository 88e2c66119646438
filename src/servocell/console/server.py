"""The console's web server."""

import asyncio
import secrets
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiohttp import WSCloseCode, web

from servocell import aio
from servocell.client.cell import Cell
from servocell.client.errors import Error
from servocell.console import access
from servocell.console.messages import MAX_MESSAGE_BYTES
from servocell.console.model import Models
from servocell.console.pendant import Pendant
from servocell.console.program import Program
from servocell.console.settings import Settings
from servocell.console.visit import Visit
from servocell.console.watch import Watch
from servocell.contract.rdt import MAX_FILE_BYTES, RdtError

MAX_PAGES = 16
_PAGE = Path(__file__).with_name("page")
# Python would take these from the host's tables, which on Windows can be wrong.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_MAX_NAME_LENGTH = 200


class Serving(NamedTuple):
    url: str
    ended: Future[None]  # early only if the server fails


@contextmanager
def serve(cell: Cell, settings: Settings, port: int = 0) -> Iterator[Serving]:
    """Serve from a thread. Leaving the block halts, and gives control back."""
    token, ending = secrets.token_urlsafe(32), Future[None]()
    ending.set_running_or_notify_cancel()
    console = _Console(aio.Cell(cell), settings)
    with socket.create_server(("127.0.0.1", port)) as listener, ThreadPoolExecutor(1) as thread:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/#{token}"
        ended = thread.submit(asyncio.run, console.run(listener, token, ending))
        try:
            yield Serving(url, ended)
        finally:
            ending.set_result(None)
            ended.result()


class _Console:
    def __init__(self, cell: aio.Cell, settings: Settings) -> None:
        self._cell = cell
        self._settings = settings
        self._visits: set[Visit] = set()
        self._pendants: set[Pendant] = set()
        self._watch = Watch(cell, lambda: any(visit.wants_scope for visit in self._visits))
        self._models = Models(cell)
        self._files = {file.name: file for file in _PAGE.iterdir() if file.suffix in _TYPES}

    async def run(self, listener: socket.socket, token: str, ending: Future[None]) -> None:
        app = web.Application(middlewares=[access.guard(token)], client_max_size=MAX_FILE_BYTES + 1)
        app.on_response_prepare.append(access.add_headers)
        app.router.add_get(f"{access.API}check", self._check)
        app.router.add_get(f"{access.API}link", self._link)
        app.router.add_get(f"{access.API}model", self._model)
        app.router.add_post(f"{access.API}program", self._load)
        app.router.add_get("/{name:[^/]*}", self._file)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        async with asyncio.TaskGroup() as group:
            watching = group.create_task(self._watch.run())
            try:
                await asyncio.wrap_future(ending)
            finally:
                watching.cancel()
                for pendant in self._pendants:
                    pendant.leave()
                await runner.cleanup()
                await asyncio.gather(*(pendant.tenure for pendant in self._pendants))

    async def _file(self, request: web.Request) -> web.Response:
        if not (file := self._files.get(request.match_info["name"] or "index.html")):
            raise web.HTTPNotFound
        kind = _TYPES[file.suffix]
        return web.Response(body=file.read_bytes(), content_type=kind, charset="utf-8")

    async def _check(self, request: web.Request) -> web.Response:
        """A browser does not tell a page why its WebSocket was refused."""
        if len(self._visits) >= MAX_PAGES:
            raise web.HTTPTooManyRequests(text=f"The console has {MAX_PAGES} pages open already.")
        return web.Response(text="ok")

    async def _link(self, request: web.Request) -> web.WebSocketResponse:
        await self._check(request)
        link = web.WebSocketResponse(compress=False, max_msg_size=MAX_MESSAGE_BYTES, timeout=1)
        await link.prepare(request)
        visit = Visit(link, self._cell, self._watch, self._settings, self._pendants)
        self._visits.add(visit)
        self._watch.wanted.set()
        code, why = WSCloseCode.OK, ""
        try:
            await visit.run()
        except msgspec.DecodeError as error:
            code, why = WSCloseCode.POLICY_VIOLATION, str(error)
        finally:
            self._visits.remove(visit)
            if not self._visits:
                self._watch.wanted.clear()
        await link.close(code=code, message=why.encode("ascii", "replace")[:120], drain=False)
        return link

    async def _model(self, request: web.Request) -> web.Response:
        try:
            return web.Response(body=await self._models.encoded(), content_type="application/json")
        except Error as error:
            raise web.HTTPServiceUnavailable(text=error.explanation) from None

    async def _load(self, request: web.Request) -> web.Response:
        name = request.query.get("name", "")[:_MAX_NAME_LENGTH]
        if (request.content_length or 0) > MAX_FILE_BYTES:
            raise web.HTTPBadRequest(text=f"A program has at most {MAX_FILE_BYTES:,} bytes.")
        try:
            program = await asyncio.to_thread(Program.read, name, await request.read())
        except RdtError as error:
            raise web.HTTPBadRequest(text=f"{name} is not a sound .rdt program: {error}") from None
        if any((view := one.view()) and view.activity for one in self._pendants):
            raise web.HTTPConflict(text="The robot is busy. Load the program when it has finished.")
        self._watch.program = program
        return web.Response(text="ok")
