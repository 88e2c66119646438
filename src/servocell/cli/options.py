"""The options that commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, Token, validators

from servocell.cli.failure import Failure
from servocell.cli.output import plain, say_fields, say_json
from servocell.client.api import DEFAULT_TIMEOUT_S
from servocell.client.cell import Cell, connect
from servocell.client.errors import Error, Refused
from servocell.contract.wire import DEFAULT_LEASE_MS, Fence, Response

_CONNECTION = Group("Connection and output", sort_key=1)


def _whole(kind: Any, tokens: list[Token]) -> int:
    """cyclopts would round 1.5, and a rounded mask names other axes."""
    text = tokens[0].value
    try:
        return int(text, 10 if text.isdigit() else 0)
    except ValueError:
        raise ValueError("It must be a whole number, such as 63, 0x3f or 0b111111.") from None


Uint32 = Annotated[int, Parameter(converter=_whole, validator=validators.Number(gte=0, lt=2**32))]
Uint64 = Annotated[int, Parameter(converter=_whole, validator=validators.Number(gte=0, lt=2**64))]
Fraction = Annotated[float, Parameter(validator=validators.Number(gte=1e-4, lte=1))]
Seconds = Annotated[float, Parameter(validator=validators.Number(gt=0, lte=3600))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Link:
    socket: Annotated[Path | None, Parameter(group=_CONNECTION)] = None
    """The cell's control socket. A live cell moves only if it is named here."""

    remote: Annotated[str | None, Parameter(group=_CONNECTION)] = None
    """A cell on another machine, as https://HOST:PORT. It needs --ca, --cert and --key."""

    ca: Annotated[Path | None, Parameter(group=_CONNECTION)] = None
    """The remote cell's CA certificate."""

    cert: Annotated[Path | None, Parameter(group=_CONNECTION)] = None
    """This client's certificate."""

    key: Annotated[Path | None, Parameter(group=_CONNECTION)] = None
    """This client's key."""

    json: Annotated[bool, Parameter(group=_CONNECTION)] = False
    """Print one line of JSON for each result."""

    timeout: Annotated[Seconds, Parameter(group=_CONNECTION)] = DEFAULT_TIMEOUT_S
    """Seconds to wait for an answer."""

    @contextmanager
    def cell(self) -> Iterator[Cell]:
        try:
            with self._connect() as cell:
                yield cell
        except Error as error:
            if self.json:
                reply = plain(error.response) if isinstance(error, Refused) else None
                cause = {"reason": error.reason, "explanation": error.explanation}
                say_json({"error": error.reason, **(reply or {}), **cause})
            raise

    def _connect(self) -> Cell:
        given = [option is not None for option in (self.remote, self.ca, self.cert, self.key)]
        if not any(given):
            return connect(self.socket, timeout=self.timeout)
        if self.socket or not all(given):
            raise Failure("Give either --socket, or all of --remote, --ca, --cert and --key")
        address = self.remote if "://" in f"{self.remote}" else f"https://{self.remote}"
        return connect(address, ca=self.ca, cert=self.cert, key=self.key, timeout=self.timeout)

    def report(self, result: object) -> None:
        """A reply's `data`, or for want of any, its receipt."""
        if isinstance(result, Response):
            receipt = {name: value for name, value in plain(result).items() if name != "schema"}
            result = result.data or receipt
        (say_json if self.json else say_fields)(result)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Holding(Link):
    lease_ms: Annotated[Uint32, Parameter(group=_CONNECTION)] = DEFAULT_LEASE_MS
    """How long control outlasts a frozen or killed rtctl. The cell may grant less."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Call(Link):
    request_id: Annotated[str | None, Parameter(group=_CONNECTION)] = None
    """Makes a command safe to repeat: the same id gets the first answer. Reads ignore it."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Fenced(Call):
    session: Annotated[str, Parameter(env_var="RTCTL_SESSION")]
    """The session that 'rtctl acquire' printed."""

    generation: Annotated[Uint64, Parameter(env_var="RTCTL_GENERATION")]
    """The grant's generation, which each Stop raises."""

    @property
    def fence(self) -> Fence:
        return Fence(self.session, self.generation)


DEFAULT_HOLDING = Holding()
DEFAULT_CALL = Call()
