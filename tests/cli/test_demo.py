import re

from tests.cli.bench import finished, started


def test_the_demo_takes_every_step_and_ends_with_figures(folder, machine_file):
    env = {"TMPDIR": str(folder), "ROSIE_RT_ANCHOR_DIR": str(folder / "anchors")}
    with started("demo", "--config", machine_file, env=env) as demo:
        status, out, err = finished(demo)
    assert status == 0, err
    steps = re.findall(r"^  (\w[\w ]*?) +[\d.]+ s ", out, re.MULTILINE)
    assert steps == ["Start", "Home", "Power on", "Trajectory", "Jog", "Halt", "Release"]
    for name in "Tracking error", "Cycle work", "Lateness":
        median, p99, worst = re.search(rf"{name} +(\S+) +(\S+) +(\S+)", out).groups()
        assert float(median.replace(",", "")) <= float(p99.replace(",", "")) and worst != "0.00"
    assert "\x1b" not in out
    assert [path.name for path in folder.rglob("*")] == ["servocell"]
