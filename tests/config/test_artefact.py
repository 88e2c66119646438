import pytest

from servocell.config.artefact import read_machine, read_resources, write_artefact
from servocell.config.compiler import builtin_cell
from servocell.config.digests import sha256
from tests.config.machines import refusal

CELL = builtin_cell()


def test_an_artefact_reads_back_and_its_texts_give_its_digests(tmp_path):
    folder = write_artefact(CELL, tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / CELL.machine.configuration_sha256]
    assert read_machine(folder) == CELL.machine
    assert read_resources(folder, CELL.machine) == CELL.resources
    assert sha256((folder / "machine.identity").read_bytes()) == CELL.machine.machine_sha256


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"sign": 1', '"sign": -1', "machine_sha256"),
        ('"format_version": 1', '"format_version": 2', "reads version 1"),
        ("{", "", "damaged"),
    ],
)
def test_an_edited_machine_is_refused_until_compiled_again(tmp_path, old, new, expected):
    path = write_artefact(CELL, tmp_path) / "machine.json"
    path.write_text(path.read_text().replace(old, new))
    assert expected in refusal(read_machine, path.parent)
    assert read_machine(write_artefact(CELL, tmp_path)) == CELL.machine


@pytest.mark.parametrize("name", ["resources.json", f"resources/{min(CELL.resources)}"])
def test_damaged_or_missing_resources_are_refused(tmp_path, name):
    folder = write_artefact(CELL, tmp_path)
    for damage in lambda path: path.write_text("x"), lambda path: path.unlink():
        damage(folder / name)
        assert refusal(read_resources, folder, CELL.machine).startswith("resource_artifact_invalid")
