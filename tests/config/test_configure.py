import pytest

from servocell.cli.configure import compile_, init, validate
from servocell.config.compiler import BUILT_IN_CELL, builtin_cell, compile_file
from tests.config.machines import joint, refusal, urdf


@pytest.fixture
def start(tmp_path):
    def start_(*joints, **options):
        (tmp_path / "a bot.urdf").write_text(urdf(*joints), encoding="utf-8")
        init(urdf=tmp_path / "a bot.urdf", out=tmp_path / "machine.toml", **options)
        return compile_file(tmp_path / "machine.toml").machine.axes

    return start_


def test_init_supplies_what_the_urdf_lacks(start):
    axes = start(
        joint("spin", "continuous", '<limit velocity="0.6"/>'),
        joint("bent", inside='<limit lower="-2.7" upper="-0.4" velocity="1"/>'),
        joint("finger", "prismatic", '<limit lower="0" upper="0.004" velocity="1"/>'),
    )
    assert [axis.max_velocity for axis in axes] == [0.6, 1, 1]
    for axis in axes:
        assert axis.min_position < axis.home_position < axis.max_position
        assert axis.max_jerk > axis.max_acceleration > 0


def test_a_zero_velocity_is_refused_with_a_remedy_that_works(start, tmp_path):
    joints = joint("a"), joint("YAW", inside='<limit lower="-1" upper="1" velocity="0"/>')
    message = refusal(start, *joints)
    assert 'for "YAW".' in message and "--velocity" in message
    assert not (tmp_path / "machine.toml").exists()
    assert [axis.max_velocity for axis in start(*joints, velocity=1.5)] == [2, 1.5]


def test_odd_names_stay_text(start):
    axes = start(joint("a&quot;&#10;[[axes]]\\&#127;"), joint("épaule #1 🤖"))
    assert [axis.urdf_joint for axis in axes] == ['a"\n[[axes]]\\\x7f', "épaule #1 🤖"]
    assert [axis.name for axis in axes] == ["axis_1", "épaule #1 🤖"]


def test_joints_can_be_chosen_from_a_robot_that_does_not_fit(start):
    joints = [joint(f"j{n}") for n in range(17)]
    assert "at most 16" in refusal(start, *joints)
    joints.append(joint("world", "floating", ""))
    assert 'floating joint "world"' in refusal(start, *joints)
    assert [axis.name for axis in start(*joints, joints=("j3", "j1"))] == ["j3", "j1"]


def test_init_replaces_a_file_only_when_told_to(start, tmp_path):
    (tmp_path / "machine.toml").write_text("mine")
    assert "--force" in refusal(start, joint("a"))
    assert (tmp_path / "machine.toml").read_text() == "mine"
    assert len(start(joint("a"), force=True)) == 1


def test_compile_prints_the_folder_and_validate_the_digests(tmp_path, capsys):
    digest = builtin_cell().machine.configuration_sha256
    compile_(config=BUILT_IN_CELL, out=tmp_path)
    assert capsys.readouterr().out == f"{tmp_path / digest}\n"
    validate(config=BUILT_IN_CELL)
    assert digest in capsys.readouterr().out
    assert "real drives" in refusal(validate, config=BUILT_IN_CELL, backend="live")
