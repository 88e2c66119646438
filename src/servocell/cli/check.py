"""Checking a program as a cell would, with no cell running."""

import io
from pathlib import Path

from servocell.cli.failure import Exit, Failure
from servocell.cli.files import read_file
from servocell.cli.output import say, say_json
from servocell.cli.serve import load_machine
from servocell.config.compiled import Machine
from servocell.contract.rdt import MAX_FILE_BYTES, RdtError, place_markers, read_program
from servocell.contract.reasons import Refusal
from servocell.control.uploads import open_program
from servocell.control.uploads.verdict import Verdict


def check(
    file: Path,
    /,
    *,
    config: Path | None = None,
    profiles: Path | None = None,
    pair_revision: int | None = None,
    json: bool = False,
) -> None:
    """Check a .rdt program. The exit status is 1 if a cell would refuse it.

    Parameters
    ----------
    file
        The program.
    config
        Also check it against this machine's axes, limits and outputs.
    profiles
        A folder of drive profiles.
    pair_revision
        Also check that it was made for this pair revision.
    json
        Print the result as one line of JSON.
    """
    machine = load_machine(config, profiles).machine if config else None
    data = read_file(file, MAX_FILE_BYTES, Exit.INVALID)
    try:
        if machine:
            _check_against(machine, data, pair_revision)
        program = read_program(data)
        place_markers(program, pair_revision)
    except (RdtError, Refusal) as error:
        refusal = Verdict.of(error).refusal()
        reason = refusal.reason or refusal.error
        if json:
            say_json({"error": refusal.error, "reason": reason, "explanation": refusal.explanation})
        raise Failure(f"{file}: {refusal.explanation} [{reason}]", Exit.INVALID) from None
    header, duration_s = program.header, int(program.time_ns[-1]) / 1e9
    facts = {
        "program_id": header.program_id,
        "segments": len(header.segments),
        "samples": header.sampling.total_sample_count,
        "duration_s": duration_s,
        "markers": len(header.process_markers),
        "trajectory_digest": header.trajectory_digest,
        "machine_checked": machine is not None,
    }
    if json:
        say_json(facts)
        return
    say(f"{file}: sound, {facts['samples']:,} samples over {duration_s:g} s.")
    say(f"It is within the limits of {config}." if config else "Add --config to check the limits.")


def _check_against(machine: Machine, data: bytes, pair_revision: int | None) -> None:
    with open_program(io.BytesIO(data), machine, pair_revision) as upload:
        from servocell.core.plans import check_plan  # Only now, since Numba is slow to load.

        if violation := check_plan(machine, upload.fd, upload.points, upload.velocity_limits):
            raise upload.limit_refusal(violation)
        if refusal := upload.late_refusal:
            raise refusal
