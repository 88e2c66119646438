"""Fetching the robot's files from the cell, and having them made into a scene."""

import asyncio
import sys

import msgspec

from servocell import aio
from servocell.client.errors import Error

_PATIENCE_S = 120


class Sources(msgspec.Struct):
    urdf: bytes
    axes: list[str | None]  # the URDF joint of each
    meshes: dict[str, bytes]  # by their filenames in the URDF


class Models:
    """Parsing a mesh can hold the GIL for longer than a lease, so another process does that."""

    def __init__(self, cell: aio.Cell) -> None:
        self._cell = cell
        self._lock = asyncio.Lock()
        self._kept: tuple[object, bytes] = None, b""

    async def encoded(self) -> bytes:
        """The JSON of a `scene.Scene`."""
        async with self._lock:
            robot, more = (await self._cell.describe()).robot, await self._cell.api.describe_ext()
            key = robot, (joints := [axis.urdf_joint for axis in more.axes])
            if key != self._kept[0]:
                urdf = await self._cell.resource("robot.urdf")
                meshes = {name: await self._cell.resource(at) for name, at in more.meshes.items()}
                self._kept = key, await _built(Sources(urdf, joints, meshes))
            return self._kept[1]


async def _built(sources: Sources) -> bytes:
    pipe = asyncio.subprocess.PIPE
    builder = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "servocell.console.scene", stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        async with asyncio.timeout(_PATIENCE_S):
            scene, complaint = await builder.communicate(msgspec.msgpack.encode(sources))
    except TimeoutError:
        raise Error("model", f"The robot's meshes did not load in {_PATIENCE_S} s.") from None
    finally:
        if builder.returncode is None:
            builder.kill()
            await builder.wait()
    if builder.returncode:
        why = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error("model", f"The URDF cannot be drawn. {why}")
    return scene
