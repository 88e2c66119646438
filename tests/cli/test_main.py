import pytest

from servocell.cli.commands import build_app

COMMANDS = [name for name in build_app() if not name.startswith("-")]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_loads_and_has_help(offline, command):
    result = offline(command, "--help")
    assert (result.status, f"rtctl {command}" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stauts"], "mean status"),
        (["--remote", "https://localhost:8443", "status"], "go after the command"),
        (["status", "--wach"], "--wach"),
        (["status", "--timeout", "0"], "--timeout"),
        (["status", "--\x1b[2J"], r"\x1b"),
        (["arm"], "--session"),
        (["enable", "--session", "s", "--generation", "1", "--axis-mask", "1.5"], "whole number"),
        (["enable", "--session", "s", "--generation", "-1", "--axis-mask", "1"], "--generation"),
    ],
)
def test_bad_usage_exits_with_2(offline, arguments, message):
    result = offline(*arguments)
    assert (result.status, message in result.err) == (2, True), result.err


def test_no_cell_exits_with_3_and_says_how_to_start_one(offline):
    result = offline("status", "--json")
    assert (result.status, result.json["reason"]) == (3, "transport")
    assert "rtctl up" in result.err
