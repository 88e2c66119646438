"""Reading the files that a command is given, and writing those that it makes."""

from pathlib import Path

from servocell.cli.failure import Exit, Failure
from servocell.config.errors import Place

_EXISTS = "exists already; choose another name, or replace it with --force"


def read_file(path: Path, max_bytes: int, too_large: Exit = Exit.REFUSED) -> bytes:
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise Failure(f"{path}: the file is larger than {max_bytes:,} bytes; split it", too_large)
    return data


def check_target(path: Path, suffixes: tuple[str, ...], force: bool) -> None:
    """Before the work, so that none is wasted."""
    if path.suffix.lower() not in suffixes:
        raise Place(str(path)).error(f"the name must end in {' or '.join(suffixes)}")
    if path.exists() and not force:
        raise Place(str(path)).error(_EXISTS)


def write_new(path: Path, text: str, force: bool) -> None:
    try:
        with path.open("wb" if force else "xb") as file:
            file.write(text.encode(errors="surrogateescape"))
    except FileExistsError:
        raise Place(str(path)).error(_EXISTS) from None
