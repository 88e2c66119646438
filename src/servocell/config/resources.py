"""The files of a robot that a cell serves by digest, and finding a URDF's meshes."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from servocell.config.compiled import Resource
from servocell.config.digests import sha256
from servocell.config.documents import read_bytes
from servocell.config.errors import ConfigError, Place, shown

MAX_RESOURCES = 1024
MAX_RESOURCE_BYTES = 32 << 20
MAX_TOTAL_BYTES = 128 << 20

_MEDIA_TYPES = {
    ".json": "application/json",
    ".urdf": "application/xml",
    ".xml": "application/xml",
    ".dae": "model/vnd.collada+xml",
    ".stl": "model/stl",
}
_MESH_SUFFIXES = (".stl", ".dae", ".obj", ".ply", ".glb", ".gltf")
_KEPT_FREE = 2, 8 << 20  # files and bytes that meshes leave for the manifest and the calibration
_PACKAGE = "package://"
_NEAR_LEVELS = 4  # how far above the URDF's folder a mesh may lie


class Resources:
    def __init__(self) -> None:
        self.by_path: dict[str, Resource] = {}
        self.content: dict[str, bytes] = {}
        self._total_bytes = 0

    def add(self, path: str, data: bytes, at: Place, optional: bool = False) -> None:
        digest = sha256(data)
        total_bytes = self._total_bytes + (0 if digest in self.content else len(data))
        spare_files, spare_bytes = _KEPT_FREE if optional else (0, 0)
        files = len(self.by_path) + 1
        if files + spare_files > MAX_RESOURCES or total_bytes + spare_bytes > MAX_TOTAL_BYTES:
            limit = f"{MAX_RESOURCES} files and {MAX_TOTAL_BYTES >> 20} MiB"
            raise at.refuse(path, f"a cell serves at most {limit}")
        kind = _MEDIA_TYPES.get(PurePosixPath(path).suffix.lower(), "application/octet-stream")
        self.by_path[path] = Resource(path, digest, len(data), kind)
        self.content[digest] = data
        self._total_bytes = total_bytes

    def listed(self) -> tuple[Resource, ...]:
        return tuple(resource for _, resource in sorted(self.by_path.items()))

    def add_meshes(self, filenames: list[str], urdf: Path, warnings: list[str]) -> dict[str, str]:
        """Add those that can be had, and return each one's path. No mesh can stop a cell."""
        folder = urdf.resolve().parent
        paths: dict[str, str] = {}
        left_out = []
        for filename in filenames:
            try:
                paths[filename] = self._add_mesh(filename, folder)
            except ConfigError as error:
                left_out.append(error)
        if left_out:
            warnings.append(
                f"{urdf.name}: {len(left_out)} of {len(filenames)} meshes are not served, "
                f"which only affects viewers; the first is {left_out[0]}"
            )
        return paths

    def _add_mesh(self, filename: str, folder: Path) -> str:
        at = Place(shown(filename.rpartition("/")[2]))
        relative = PurePosixPath(filename.removeprefix(_PACKAGE).replace("\\", "/"))
        places = _places(relative, filename.startswith(_PACKAGE), folder)
        file = next(filter(_is_mesh, places), None)
        if file is None:
            raise at.error("no mesh file of that name near the URDF")
        data = read_bytes(file, MAX_RESOURCE_BYTES)
        path = "/".join(part for part in relative.parts if part != "..")
        if path in self.by_path and self.by_path[path].sha256 != sha256(data):
            path = f"{sha256(data)}/{path}"
        self.add(path, data, at, optional=True)
        return path


def _places(relative: PurePosixPath, packaged: bool, folder: Path) -> Iterator[Path]:
    near = [folder, *folder.parents][: _NEAR_LEVELS + 1]
    if relative.is_absolute() or relative.parts.count("..") > (0 if packaged else _NEAR_LEVELS):
        return
    if not packaged:
        yield folder / relative
        return
    yield from (above / relative for above in near)
    # A package is often unpacked under another name, with the URDF in it or in its urdf/.
    yield from (above.joinpath(*relative.parts[1:]) for above in near[:2])


def _is_mesh(path: Path) -> bool:
    """By the name that links lead to as well, so that none can pass off another kind of file."""
    return os.path.isfile(path) and all(  # noqa: PTH113 (Path.is_file raises on a long name)
        name.suffix.lower() in _MESH_SUFFIXES for name in (path, path.resolve())
    )
