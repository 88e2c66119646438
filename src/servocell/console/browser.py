"""Opening the console without showing its token to other users."""

import html
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_KEPT_S = 60.0


def has_browser() -> bool:
    """With no screen, Python would start a text browser in our terminal."""
    return sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )


@contextmanager
def opened(url: str) -> Iterator[None]:
    """Anyone can read a command line, so the browser is given a private file that redirects.

    That lies in the home folder, since a browser from a snap or Flatpak has a /tmp of its own.
    """
    folder = Path.home() if os.access(Path.home(), os.W_OK) else None
    descriptor, name = tempfile.mkstemp(".html", "servocell-console-", folder)
    file = Path(name)
    removal = threading.Timer(_KEPT_S, file.unlink, [True])
    try:
        with os.fdopen(descriptor, "w") as page:
            page.write(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        removal.start()
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()
        yield
    finally:
        removal.cancel()
        file.unlink(missing_ok=True)
