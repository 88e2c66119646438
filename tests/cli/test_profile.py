import tomllib

import pytest

from servocell.config.compiler import compile_document
from tests.config.esi.files import CW, INPUTS, MODE, TARGET, device, esi, init_command, pdo
from tests.config.machines import live_axis

ODD_NAME = 'a"b\\ # [x] &#x9b;31m &#x202e; 伺服&#10;vendor_id = 9'


@pytest.fixture
def source(tmp_path):
    outputs = pdo(0x1600, CW, TARGET, MODE, (0x2000, 8, ODD_NAME), (0x2001, 8, "0x10"))
    path = tmp_path / "maker's\nfile.xml"
    path.write_text(
        esi(device(outputs, INPUTS, name=ODD_NAME, commands=init_command(0x2100, "01")))
    )
    return path


def test_toml_and_json_profiles_compile_alike_and_names_stay_text(offline, source, tmp_path):
    digests = set()
    for name in "first.toml", "second.JSON":
        out = tmp_path / "drives" / name
        result = offline("profile", "from-esi", source, "--out", out)
        assert result.status == 0 and "vendor 0x1A5, product 0x7" in result.out
        for text in result.out, result.err, out.read_text():
            assert text.replace("\n", "").isprintable()
        axis = live_axis(profile=out.stem, homing_method=35)
        digests.add(compile_document({"axes": [axis]}, tmp_path).machine.machine_sha256)
    assert len(digests) == 1
    label = tomllib.loads((tmp_path / "drives" / "first.toml").read_text())["label"]
    assert label == 'a"b\\ # [x] \x9b31m \u202e 伺服 vendor_id = 9'


def test_a_profile_is_replaced_only_on_request(offline, source, tmp_path):
    out = tmp_path / "servo.toml"
    out.write_text("mine")
    assert "--force" in offline("profile", "from-esi", source, "--out", out).err
    assert out.read_text() == "mine"
    assert offline("profile", "from-esi", source, "--out", out, "--force").status == 0


def test_a_refusal_writes_nothing(offline, source, tmp_path):
    assert (
        ".toml or .json" in offline("profile", "from-esi", source, "--out", tmp_path / "a.yml").err
    )
    result = offline("profile", "from-esi", source, "--device", "X", "--out", tmp_path / "a.toml")
    assert (result.status, list(tmp_path.iterdir())) == (1, [source])
    assert '"S1": product 0x00000007' in result.err
