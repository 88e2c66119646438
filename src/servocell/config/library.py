"""Finding a profile by name, and laying one profile over another."""

from pathlib import Path
from typing import NamedTuple

from servocell.config.documents import SUFFIXES, Document, read_document
from servocell.config.errors import Place, suggestion

BUILT_IN = Path(__file__).parent / "drives"
_BESIDE_THE_MACHINE = ("drives", "../drives", "config/drives", "../../drives")
_MAX_EXTENSIONS = 8


class Found(NamedTuple):
    name: str
    document: Document
    at: Place


class Library:
    def __init__(self, machine_folder: Path, profiles: Path | None) -> None:
        if profiles and not profiles.is_dir():
            raise Place(str(profiles)).error("not a folder of profiles")
        beside = [machine_folder / folder for folder in _BESIDE_THE_MACHINE]
        self._folders = [*([profiles] if profiles else []), *beside, BUILT_IN]

    def find(self, profile: str | Document, at: Place, depth: int = 0) -> Found:
        """The profile that is named or written out at `at`, with all that it extends."""
        name, document = "inline", profile
        if isinstance(document, str):
            path = self._path(document, at)
            name, document, at = document, read_document(path), Place(str(path))
        own = dict(document)
        parent = own.pop("extends", None)
        if parent is None:
            return Found(name, own, at)
        if not isinstance(parent, str):
            raise (at / "extends").refuse(parent, "must be the name of a profile")
        if depth == _MAX_EXTENSIONS:
            raise (at / "extends").refuse(parent, "profiles extend each other in a circle")
        base = self.find(parent, at / "extends", depth + 1)
        return Found(name if isinstance(profile, str) else parent, _over(base.document, own), at)

    def names(self) -> list[str]:
        """In the order of the search."""
        return list(dict.fromkeys(path.stem for one in self._folders for path in _files(one)))

    def _path(self, name: str, at: Place) -> Path:
        for folder in self._folders:
            match [path for path in _files(folder) if path.stem == name]:
                case [path]:
                    return path
                case [one, other, *_]:
                    raise at.refuse(name, f"both {one} and {other.name} exist; remove one")
        folders = ", ".join(map(str, self._folders[:-1]))
        raise at.refuse(
            name, f"no such profile in {folders} or built in; {suggestion(name, self.names())}"
        )


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix.lower() in SUFFIXES)


def _over(base: Document, changes: Document) -> Document:
    """Tables merge and anything else replaces. TOML has no null, so `false` removes a key."""
    merged = dict(base)
    for key, value in changes.items():
        inherited = merged.get(key)
        if isinstance(inherited, dict) and isinstance(value, dict):
            merged[key] = _over(inherited, value)
        elif value is False and key in merged and not isinstance(inherited, bool):
            del merged[key]
        else:
            merged[key] = value
    return merged
