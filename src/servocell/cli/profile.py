"""Making drive profiles."""

import json
from pathlib import Path

from cyclopts import App

from servocell.cli.files import check_target, write_new
from servocell.cli.options import Uint32
from servocell.cli.output import say, warn
from servocell.config.draft import Draft
from servocell.config.esi.catalogue import profile_from_esi
from servocell.config.live_starter import can_name_a_profile
from servocell.config.writing import comment, toml

app = App(name="profile", help="Make a drive profile.")


@app.command
def from_esi(
    file: Path,
    /,
    *,
    out: Path,
    device: str | None = None,
    revision: Uint32 | None = None,
    force: bool = False,
) -> None:
    """Turn a maker's ESI file into a drive profile.

    Args:
        file: The ESI, an XML file.
        out: The profile to write, TOML or JSON by its ending, such as drives/servo.toml.
        device: The type, name or product code of the drive, if the file has several.
        revision: The drive's revision, as 'rtctl scan' shows it. By default, the newest.
        force: Replace the profile if it exists.
    """
    check_target(out, (".toml", ".json"), force)
    draft = profile_from_esi(file, device, revision)
    write_profile(draft, f"From {file.name}.", out, force)
    ethercat = draft.document["ethercat"]
    codes = f"vendor 0x{ethercat['vendor_id']:X}, product 0x{ethercat['product_code']:X}"
    say(f"Wrote {out} for {draft.document['label']} ({codes}).")
    if can_name_a_profile(out.stem):
        say(f'In drives/ beside a machine file, it serves an axis with profile = "{out.stem}".')
    else:
        warn("warning: a machine file can name it only with letters, digits and underscores")


def write_profile(draft: Draft, origin: str, out: Path, force: bool = False) -> None:
    heading = f"{origin} Give each axis a homing_method, as this profile has no Home of its own."
    notes = [heading, *draft.notes]
    if out.suffix.lower() == ".json":
        text = json.dumps({"note": " ".join(notes), **draft.document}, indent=2)
    else:
        lines = [line for note in notes for line in comment(note)]
        text = "\n".join(lines + toml(draft.document, draft.comments))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_new(out, text + "\n", force)
    for note in draft.notes:
        warn(f"{out}: note: {note}")
