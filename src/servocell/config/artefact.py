"""The compiled configuration on disk: what both daemons start from."""

import os
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from servocell.config.compiled import Machine, Resource, Value
from servocell.config.digests import identities, sha256
from servocell.config.documents import read_bytes
from servocell.config.errors import ConfigError, Place
from servocell.config.resources import MAX_RESOURCE_BYTES, MAX_RESOURCES, MAX_TOTAL_BYTES

if TYPE_CHECKING:
    from servocell.config.compiler import Compilation

FORMAT_VERSION = 1
_MACHINE = "machine.json"
_INDEX = "resources.json"
_MAX_JSON_BYTES = 32 << 20
_AGAIN = "run 'rtctl compile' again"


class _Versioned(msgspec.Struct):
    format_version: int


class _StoredMachine(Value):
    format_version: int
    machine: Machine


class _StoredIndex(Value):
    format_version: int
    resources: tuple[Resource, ...]


def write_artefact(compilation: "Compilation", out: Path) -> Path:
    """Write `<out>/<configuration_sha256>/`. A reader finds it whole or not at all."""
    machine = compilation.machine
    files = {
        _MACHINE: _json(_StoredMachine(FORMAT_VERSION, machine)),
        _INDEX: _json(_StoredIndex(FORMAT_VERSION, _listed(machine))),
        **{f"resources/{digest}": data for digest, data in compilation.resources.items()},
    }
    for name, text in identities(machine).items():
        files[f"{name.removesuffix('_sha256')}.identity"] = text.encode()
    folder = out / machine.configuration_sha256
    try:
        if not _holds(folder, files):
            _replace(folder, files)
    except OSError as error:
        raise Place(str(folder)).error(f"cannot be written: {error.strerror}") from None
    return folder


def read_machine(folder: Path) -> Machine:
    at = Place(str(folder / _MACHINE))
    data = read_bytes(folder / _MACHINE, _MAX_JSON_BYTES)
    try:
        version = msgspec.json.decode(data, type=_Versioned).format_version
        if version != FORMAT_VERSION:
            problem = f"this release reads version {FORMAT_VERSION}; {_AGAIN}"
            raise (at / "format_version").refuse(version, problem)
        machine = msgspec.json.decode(data, type=_StoredMachine).machine
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise at.error(f"damaged ({error}); {_AGAIN}") from None
    texts = identities(machine)
    if changed := [name for name, text in texts.items() if sha256(text) != getattr(machine, name)]:
        raise at.error(f"its content no longer gives its {' and '.join(changed)}; {_AGAIN}")
    return machine


def read_resources(folder: Path, machine: Machine) -> dict[str, bytes]:
    """Each resource's bytes, by SHA-256."""
    try:
        return _read_resources(folder, _listed(machine))
    except ConfigError as error:
        raise ConfigError(f"resource_artifact_invalid: {error}; {_AGAIN}") from None


def _read_resources(folder: Path, listed: tuple[Resource, ...]) -> dict[str, bytes]:
    at = Place(str(folder / _INDEX))
    if read_bytes(folder / _INDEX, _MAX_JSON_BYTES) != _json(_StoredIndex(FORMAT_VERSION, listed)):
        raise at.error(f"does not list the resources of {_MACHINE}")
    sizes = {resource.sha256: resource.bytes for resource in listed}
    if len(listed) > MAX_RESOURCES or sum(sizes.values()) > MAX_TOTAL_BYTES:
        raise at.error("lists more than a cell may serve")
    content = {}
    for digest, size in sizes.items():
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise at.refuse(digest, "not a digest")
        path = folder / "resources" / digest
        content[digest] = data = read_bytes(path, MAX_RESOURCE_BYTES)
        if len(data) != size or sha256(data) != digest:
            raise Place(str(path)).error("its content does not match its digest")
    return content


def _listed(machine: Machine) -> tuple[Resource, ...]:
    return machine.robot.resources if machine.robot else ()


def _json(stored: Value) -> bytes:
    return msgspec.json.format(msgspec.json.encode(stored)) + b"\n"


def _holds(folder: Path, files: dict[str, bytes]) -> bool:
    return all(
        (folder / name).is_file() and (folder / name).read_bytes() == data
        for name, data in files.items()
    )


def _replace(folder: Path, files: dict[str, bytes]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".compiling-", dir=folder.parent) as scratch:
        # One level down, so that it has the usual permissions and not the scratch folder's.
        fresh = Path(scratch, "fresh")
        (fresh / "resources").mkdir(parents=True)
        for name, data in files.items():
            (fresh / name).write_bytes(data)
        for path in *fresh.rglob("*"), fresh:
            _sync(path)
        try:
            fresh.rename(folder)
        except OSError:
            # Either another compiler was first, or what lies there is damaged.
            if not _holds(folder, files):
                folder.rename(Path(scratch, "damaged"))
                fresh.rename(folder)
    _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
