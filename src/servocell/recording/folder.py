"""The flight recorder's folder. Files with other names are never counted, served or removed."""

import errno
import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from servocell.contract.wire import SavedRecording

MARK = "mark"

_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z-([a-z_]+)\.mcap")
_PARTIAL = ".partial"


def name_for(unix_ns: int, reason: str) -> str:
    moment = datetime.fromtimestamp(unix_ns // 10**9, UTC)
    return f"{moment:%Y-%m-%dT%H%M%S}.{unix_ns // 10**6 % 1000:03}Z-{reason}.mcap"


def is_ours(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


@dataclass(frozen=True)
class Folder:
    path: Path
    max_count: int
    max_bytes: int

    def listing(self) -> list[SavedRecording]:
        """Oldest first."""
        found = []
        for path in sorted(self.path.glob("*.mcap")):
            with suppress(FileNotFoundError):
                if is_ours(path.name):
                    found.append(SavedRecording(path.name, path.stat().st_size))
        return found

    def open(self, name: str) -> tuple[BinaryIO, int]:
        """A recording, and its size."""
        if not is_ours(name):
            raise FileNotFoundError(errno.ENOENT, "no recording has such a name")
        fd = os.open(self.path / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        return os.fdopen(fd, "rb"), os.fstat(fd).st_size

    @contextmanager
    def draft(self, name: str) -> Iterator[BinaryIO]:
        """A hidden file for `publish`. If this process is killed, `rescue` publishes it."""
        self.path.mkdir(mode=0o750, parents=True, exist_ok=True)
        path = self.path / f".{name}{_PARTIAL}"
        with self._locked():
            self._rescue()
            file = path.open("x+b", buffering=0)
            fcntl.flock(file, fcntl.LOCK_EX)
        with file:
            try:
                os.fchmod(file.fileno(), 0o640)
                yield file
            finally:
                path.unlink(missing_ok=True)

    def publish(self, draft: BinaryIO, name: str) -> None:
        with self._locked():
            self._publish(Path(draft.name), name)

    def rescue(self) -> None:
        with suppress(FileNotFoundError), self._locked():
            self._rescue()

    def _rescue(self) -> None:
        for path in self.path.glob(f".*{_PARTIAL}"):
            if is_ours(name := path.name[1:].removesuffix(_PARTIAL)):
                with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if 0 < path.stat().st_size <= self.max_bytes:
                        self._publish(path, name)
                    path.unlink(missing_ok=True)

    def _publish(self, draft: Path, name: str) -> None:
        """Older files go only now that the new one is safely on the disk."""
        if (self.path / name).exists():
            return  # An earlier rt-control saw the same incident, and had its events too.
        kept, room = self.listing(), self.max_bytes - draft.stat().st_size
        while kept and (len(kept) >= self.max_count or sum(one.bytes for one in kept) > room):
            # Marks and incidents each keep up to half of the files against the other.
            marks = [one for one in kept if one.name.endswith(f"-{MARK}.mcap")]
            others = [one for one in kept if one not in marks]
            kept.remove(oldest := max(marks, others, key=len)[0])
            (self.path / oldest.name).unlink(missing_ok=True)
        draft.rename(self.path / name)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Several cells may share a folder."""
        fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            yield
            os.fsync(fd)
        finally:
            os.close(fd)
