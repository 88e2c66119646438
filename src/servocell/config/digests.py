"""The three digests. Each is taken from the compiled machine, so no spelling can change it."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from servocell.config.compiled import Machine

_DIGESTS = ("configuration_sha256", "machine_sha256", "deployment_sha256")
_DEPLOYMENT = (
    "backend",
    "interface",
    "cpu",
    "priority",
    "telemetry_retention_ms",
    "dumps",
    "deployment",
)


def sha256(data: bytes | str) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def canonical(value: object) -> str:
    """Sorted key=value lines, one for each single value inside."""
    return "".join(sorted(_lines(msgspec.to_builtins(value), "")))


def identities(machine: Machine) -> dict[str, str]:
    """The text behind each digest. Configuration covers the other two, and all that is left."""
    whole = msgspec.to_builtins(machine)
    for name in _DIGESTS:
        del whole[name]
    for axis in whole["axes"]:
        # By key, since the order of the writes is that of a file's keys.
        axis["startup"] = {write.pop("key"): write for write in axis["startup"]}
    configuration = canonical(whole)

    deployment = {key: whole.pop(key) for key in _DEPLOYMENT if key in whole}
    # What remains is motion, once the descriptions and names that move nothing are gone.
    del whole["robot"]
    for axis in whole["axes"]:
        del axis["brake_override_reason"], axis["coordinate_identity"]
        del axis["profile"]["name"], axis["profile"]["sha256"]
        axis.pop("urdf_joint", None)
        for alarm in axis["profile"]["alarms"]:
            del alarm["code"]
            alarm.pop("text", None)
    if whole["io"]:
        del whole["io"]["profile"]
    texts = configuration, canonical(whole), canonical(deployment)
    return dict(zip(_DIGESTS, texts, strict=True))


def digested(machine: Machine) -> Machine:
    return replace(machine, **{name: sha256(text) for name, text in identities(machine).items()})


def _lines(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            step = key if key.isidentifier() else json.dumps(key)
            yield from _lines(item, f"{path}.{step}" if path else step)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _lines(item, f"{path}.{index}")
    elif type(value) is int:
        yield f"{path}={value}\n"
    elif value is not None:
        yield f"{path}={json.dumps(value)}\n"
