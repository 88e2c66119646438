"""Reading the files that a command is given."""

from pathlib import Path

from servocell.cli.failure import Exit, Failure


def read_file(path: Path, max_bytes: int, too_large: Exit = Exit.REFUSED) -> bytes:
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise Failure(f"{path}: the file is larger than {max_bytes:,} bytes; split it", too_large)
    return data
