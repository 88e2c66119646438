"""The browser console's command."""

import os
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from typing import Annotated

from cyclopts import Parameter, validators

from servocell.cli.failure import Failure
from servocell.cli.options import DEFAULT_HOLDING, Holding, Seconds
from servocell.cli.output import say, say_json
from servocell.console.browser import has_browser, opened
from servocell.console.server import serve
from servocell.console.settings import IDLE_S, JOG_LIFETIME_S, Settings

Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))]
Lifetime = Annotated[float, Parameter(validator=validators.Number(gte=0.1, lte=2))]


def console(
    *,
    port: Port = 0,
    no_browser: bool = False,
    jog_lifetime: Lifetime = JOG_LIFETIME_S,
    idle_timeout: Seconds = IDLE_S,
    link: Holding = DEFAULT_HOLDING,
) -> None:
    """Watch and drive a cell from a browser on this computer, until interrupted.

    Parameters
    ----------
    port
        The port on 127.0.0.1. With 0, any free one.
    no_browser
        Only print the address.
    jog_lifetime
        Seconds that a jog can outlast a frozen page. A slow link needs more.
    idle_timeout
        Seconds until a page that nobody uses gives control back.
    """
    settings = Settings(jog_lifetime, idle_timeout, link.lease_ms)
    with link.cell() as cell, ExitStack() as stack:
        cell.describe()  # A wrong address is better told here than on a page.
        try:
            url, ended = stack.enter_context(serve(cell, settings, port))
        except OSError as error:
            raise Failure(f"--port {port}: {os.strerror(error.errno or 0)}") from None
        if link.json:
            say_json({"url": url})
        else:
            say(f"The console is at {url}")
            say("Whoever has that address can move the robot. Press Ctrl-C to end it.")
        if not no_browser and has_browser():
            stack.enter_context(opened(url))
        with suppress(KeyboardInterrupt):
            while not wait([ended], timeout=1).done:  # Windows delivers no Ctrl-C to a long wait.
                pass
