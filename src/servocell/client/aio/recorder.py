"""A running recording, for asyncio."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from servocell.client.aio.calls import AsyncClosing, Twin, abandon, finish

if TYPE_CHECKING:
    from servocell.client import recorder  # noqa: F401


class Recorder(Twin["recorder.Recorder"], AsyncClosing):
    """As `servocell.Recorder`."""

    @property
    def paths(self) -> list[Path]:
        return self.blocking.paths

    @property
    def cycles(self) -> int:
        return self.blocking.cycles

    @property
    def dropped(self) -> int:
        return self.blocking.dropped

    async def wait(self, seconds: float) -> None:
        await abandon(lambda: self.blocking.wait(seconds))

    async def close(self) -> None:
        await finish(self.blocking.close)
