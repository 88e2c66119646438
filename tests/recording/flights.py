"""Cells with a flight recorder, in virtual time."""

import asyncio
from pathlib import Path

from servocell import Recording
from tests.control import served
from tests.rig import machine


def cell(folder, *axes, telemetry=(), **fields):
    runtime = {"telemetry": {"directory": str(folder), **dict(telemetry)}}
    return machine(*axes, runtime=runtime, **fields)


def powered(*arguments, **fields):
    return served.powered(cell(*arguments, **fields), recording=True)


async def saved(api):
    """The recordings, once none is under way."""
    while (kept := await api.get("/v1/ext/recordings"))["under_way"]:
        await asyncio.sleep(0.2)
    return [Recording(Path(kept["folder"], one["name"])) for one in kept["recordings"]]
