"""Anchors: Home's relation between a drive's position and its absolute encoder, kept on disk."""

import os
import tempfile
import time
import zlib
from pathlib import Path

import msgspec

from servocell.config.compiled import Machine
from servocell.ipc.state import Cell

ANCHOR_VARIABLE = "ROSIE_RT_ANCHOR_DIR"
MAX_BYTES = 16384
_WITHOUT_WAITING = os.O_RDONLY | os.O_NONBLOCK  # in case it is a pipe
_LIVE_MARKER = "live"
_HEADER = b"servocell anchor 1\n"


class Anchor(msgspec.Struct, forbid_unknown_fields=True):
    pair_id: str
    pair_revision: int
    coordinate_identity: str
    drive_revision: int | None
    drive_serial: int | None
    tolerance_counts: int
    command_counts: int
    encoder_counts: int
    home_offset: int
    home_epoch: int
    core_incarnation: str
    captured_unix_ns: int
    live: bool = False


class AnchorRefused(Exception):
    def __init__(self, reason: str, explanation: str, axis: int, changed_field: str = "") -> None:
        super().__init__(explanation)
        self.reason = reason
        self.explanation = explanation
        self.axis = axis
        self.changed_field = changed_field


def anchor_folder(backend: str) -> Path | None:
    """A live cell always keeps anchors, as losing Home there means moving its zero.

    Where it has used a folder, other backends keep to a subfolder.
    """
    if named := os.environ.get(ANCHOR_VARIABLE):
        taken = backend != "live" and os.access(Path(named, _LIVE_MARKER), os.F_OK)
        return Path(named, "simulation") if taken else Path(named)
    if backend != "live":
        return None
    return state_folder() / "anchors"


def state_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.path.expanduser(state), "servocell")  # noqa: PTH111 (a user may have no home)


def mark_live(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / _LIVE_MARKER).exists():
        (folder / _LIVE_MARKER).touch()


def anchor_path(folder: Path, index: int) -> Path:
    return folder / f"axis-{index}.anchor"


def capture(
    machine: Machine, cell: Cell, index: int, pair_id: str, pair_revision: int, incarnation: str
) -> Anchor:
    axis, state, facts = machine.axes[index], cell.axes[index], cell.facts[index]
    if not (axis.encoder and state.encoder.trusted and state.encoder.source_valid):
        problem = f"{axis.name}: its absolute encoder gives no trusted reading"
        raise AnchorRefused("anchor_source_invalid", problem, index)
    return Anchor(
        pair_id=pair_id,
        pair_revision=pair_revision,
        coordinate_identity=axis.coordinate_identity,
        drive_revision=facts.revision if facts.revision_valid else None,
        drive_serial=facts.serial if facts.serial_valid else None,
        tolerance_counts=axis.encoder.maximum_anchor_error_counts,
        command_counts=state.encoder.paired_position,
        encoder_counts=state.encoder.counts,
        home_offset=state.home_offset,
        home_epoch=cell.home_epoch,
        core_incarnation=incarnation,
        captured_unix_ns=time.time_ns(),
        live=cell.live,
    )


def save(folder: Path, index: int, anchor: Anchor) -> None:
    """After a crash at any moment, the file is the old one or the new one."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if anchor.live:
        mark_live(folder)
    text = _HEADER + msgspec.json.format(msgspec.json.encode(anchor)) + b"\n"
    fd, temporary = tempfile.mkstemp(dir=folder, prefix=".anchor-")
    try:
        with os.fdopen(fd, "wb") as file:
            file.write(text + _checksum(text))
            file.flush()
            os.fsync(fd)
        Path(temporary).replace(anchor_path(folder, index))
    finally:
        Path(temporary).unlink(missing_ok=True)
    _sync(folder)


def remove(folder: Path, index: int) -> None:
    if anchor_path(folder, index).exists():
        anchor_path(folder, index).unlink()
        _sync(folder)


def load(
    folder: Path | None, machine: Machine, cell: Cell, index: int, pair_id: str, pair_revision: int
) -> Anchor:
    """The axis's anchor, if it is whole and was saved for this pair, gearing and drive."""
    axis, facts = machine.axes[index], cell.facts[index]
    anchor = _read(folder, index, axis.name)
    if not cell.verified_mask >> index & 1:
        problem = f"{axis.name}: its drive has not been identified yet"
        raise AnchorRefused("anchor_source_invalid", problem, index)
    saved = _fields(anchor.coordinate_identity) | {
        "backend": "live" if anchor.live else "simulation",
        "pair_id": anchor.pair_id,
        "pair_revision": anchor.pair_revision,
        "drive_revision": anchor.drive_revision,
        "drive_serial": anchor.drive_serial,
        "tolerance_counts": anchor.tolerance_counts,
    }
    present = _fields(axis.coordinate_identity) | {
        "backend": "live" if cell.live else "simulation",
        "pair_id": pair_id,
        "pair_revision": pair_revision,
        "drive_revision": facts.revision if facts.revision_valid else None,
        "drive_serial": facts.serial if facts.serial_valid else None,
        "tolerance_counts": axis.encoder and axis.encoder.maximum_anchor_error_counts,
    }
    for field in saved | present:
        if saved.get(field) != present.get(field):
            change = f"{field} was {saved.get(field)} and is now {present.get(field)}"
            problem = f"{axis.name}: its anchor no longer applies, as {change}; run Home"
            raise AnchorRefused("anchor_identity_mismatch", problem, index, field)
    return anchor


def _read(folder: Path | None, index: int, name: str) -> Anchor:
    if folder is None:
        problem = "this cell keeps no anchors; set ROSIE_RT_ANCHOR_DIR for both daemons"
        raise AnchorRefused("anchor_missing", problem, index)
    try:
        with os.fdopen(os.open(anchor_path(folder, index), _WITHOUT_WAITING), "rb") as file:
            data = file.read(MAX_BYTES + 1) or b""
    except FileNotFoundError:
        raise AnchorRefused("anchor_missing", f"{name} has no anchor; run Home", index) from None
    except OSError as error:
        problem = f"{name}: its anchor cannot be read: {error.strerror}"
        raise AnchorRefused("anchor_store_io", problem, index) from None
    text = data[: -len(_checksum(b""))]
    damaged = f"{name}: its anchor is damaged or from a later release; run Home"
    if not (text.startswith(_HEADER) and data == text + _checksum(text)):
        raise AnchorRefused("anchor_source_invalid", damaged, index)
    try:
        return msgspec.json.decode(text.removeprefix(_HEADER), type=Anchor)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise AnchorRefused("anchor_source_invalid", damaged, index) from None


def _fields(identity: str) -> dict[str, object]:
    return dict(line.partition("=")[::2] for line in identity.splitlines())


def _checksum(text: bytes) -> bytes:
    return b"crc32 %08x\n" % zlib.crc32(text)


def _sync(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
