"""rtctl's entry point. It imports little until Ctrl-C can be handled."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from servocell.cli import interrupts
from servocell.cli.failure import Exit, Failure


def main() -> None:
    # Nothing here multiplies matrices, and a pool of BLAS threads slows every start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    interrupts.install()
    status = run(sys.argv[1:])
    interrupts.ignore()
    with suppress(OSError):
        print(end="", flush=True)
    # What could not be written must not be tried again as Python exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # Collecting everything on the way out takes a tenth of a short command's time.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Carry out one command line, and return its exit status."""
    try:
        from servocell.cli.commands import build_app

        return int(build_app(*arguments[:1])(arguments) or 0)
    except BrokenPipeError:
        return Exit.CLOSED_PIPE
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except Exception as error:
        from servocell.cli.output import warn

        message, status = _verdict(error)
        with suppress(OSError):
            for line in message, *getattr(error, "__notes__", ()):
                warn(f"rtctl: {line}")
        return status


def _verdict(error: Exception) -> tuple[str, Exit]:
    from cyclopts import CycloptsError

    from servocell.client.errors import Error, TransportError
    from servocell.config.errors import ConfigError

    match error:
        case Failure():
            return str(error), error.status
        case CycloptsError():
            error.verbose = False
            return f"{error} See --help.", Exit.REFUSED
        case ImportError() if sys.platform != "linux":
            return f"This command needs Linux ({error.__cause__ or error}).", Exit.REFUSED
        case ConfigError():
            return str(error), Exit.INVALID
        case TransportError(uncertain=True):
            return (
                f"{error} The command may have been carried out; see 'rtctl status'.",
                Exit.TRANSPORT,
            )
        case TransportError():
            return str(error), Exit.TRANSPORT
        case OSError(filename=str(path)):
            return f"{path}: {error.strerror}", Exit.REFUSED
        case Error() | ValueError() | OSError():  # The SDK's word for a bad argument is ValueError.
            return str(error), Exit.REFUSED
    raise error


if __name__ == "__main__":
    main()
