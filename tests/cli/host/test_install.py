import json
import os
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from servocell import pki
from servocell.cli.host import install as command
from servocell.config.artefact import read_machine
from servocell.control.main import _parser
from tests.network import lacking

UNITS = "etc/systemd/system"
ENVIRONMENT = "etc/rosie-rt-core/control.env"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my root %n $HOME"


@pytest.fixture
def install(offline, live_file, root):
    return lambda *options: offline("install", "--config", live_file, "--root", root, *options)


@pytest.fixture
def authority(tmp_path):
    return pki.init(tmp_path / "pki", "cell-b")


def remote_flags(root):
    """As rt-control reads them."""
    values = dict(word.split("=", 1) for word in shlex.split((root / ENVIRONMENT).read_text()))
    flags = _parser().parse_args(values["ROSIE_RT_REMOTE_ARGS"].split())
    assert flags.pair_id == values["ROSIE_RT_PAIR_ID"]
    return flags


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def settings(root, unit):
    lines = (root / UNITS / unit).read_text().replace("\\\n", "").splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def systemd(tool, *arguments):
    if not shutil.which(f"systemd-{tool}"):
        pytest.skip(f"systemd-{tool} is not installed")
    command = [f"systemd-{tool}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stderr


def test_control_env_is_what_is_installed_and_names_the_compiled_machine(
    offline, install, live_file, root
):
    pair = "--pair-id=-a:b.c", "--pair-revision", 7, "--interface", "eth1"
    assert install(*pair).status == 0
    text = offline("control-env", "--config", live_file, *pair).out
    assert text == (root / ENVIRONMENT).read_text()
    values = dict(word.removeprefix("ROSIE_RT_").split("=", 1) for word in shlex.split(text))
    compiled = values["COMPILED_CONFIG"]
    assert values == {
        "PAIR_ID": "-a:b.c",
        "PAIR_REVISION": "7",
        "CONFIGURATION_SHA256": read_machine(root / compiled[1:]).configuration_sha256,
        "CORE_ARGS": f"--backend live --interface eth1 --compiled-config {compiled}",
        "COMPILED_CONFIG": f"/etc/rosie-rt-core/compiled/{values['CONFIGURATION_SHA256']}",
        "REMOTE_ARGS": "",
    }


def test_only_the_core_has_rights(install, root):
    install()
    core, control = settings(root, "rt-core.service"), settings(root, "rt-control.service")
    rights = "CapabilityBoundingSet", "LimitRTPRIO", "LimitMEMLOCK"
    assert [core[name] for name in rights] == ["CAP_NET_RAW CAP_NET_ADMIN", "85", "infinity"]
    assert [control[name] for name in rights] == ["", "0", "0"]
    assert control["RestrictAddressFamilies"] == "AF_UNIX" and "AmbientCapabilities" not in control
    assert core["User"] == control["User"] != "root"
    assert core["ProtectSystem"] == control["ProtectSystem"] == "strict"
    assert "cache" not in control["ReadWritePaths"] and "anchors" not in core["ReadWritePaths"]
    assert "--socket /run/rosie-rt-core/control.sock " in control["ExecStart"]


def test_nothing_is_enabled_and_the_services_can_read_all_whatever_the_umask(install, root):
    before = os.umask(0o077)
    try:
        assert "Nothing was started" in install().out
    finally:
        os.umask(before)
    assert {path.name for path in (root / UNITS).iterdir()} == {
        "rt-control.service",
        "rt-core.service",
    }
    assert {stat.S_IMODE(path.stat().st_mode) for path in root.rglob("*")} == {0o644, 0o755}


def test_a_file_that_differs_stops_everything_until_replace_is_given(install, live_file, root):
    install()
    assert install().out.count("unchanged") == 5
    before = contents(root)
    live_file.write_text(live_file.read_text().replace("2_000_000", "3_000_000"))
    refused = install()
    assert refused.status == 2 and ENVIRONMENT in refused.err and "--replace" in refused.err
    assert contents(root) == before
    assert f"replaced   {root / ENVIRONMENT}" in install("--replace").out


def test_links_are_never_written_through(install, root, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (root / UNITS).mkdir(parents=True)
    (root / UNITS / "rt-core.service").symlink_to(outside / "unit")
    assert "--replace" in install().err and install("--replace").status == 0
    shutil.rmtree(root / "etc")
    (root / "etc").symlink_to(outside)
    assert "by a link" in install("--replace").err and not any(outside.iterdir())


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("--pair-id", text) for text in ("", "a b", "a\n", "a\nUser=root", "%n", "$X", "a'")],
        *[("--interface", text) for text in ("a b", "a\n", "%i", "$X", 'a"', "-a", "a" * 16)],
        *[("--python", f"/opt/a{char}b/python") for char in "\n\"'\\$"],
        ("--pair-revision", "0"),
    ],
)
def test_text_that_a_unit_would_act_on_is_refused(install, root, option, value):
    result = install(f"{option}={value}")
    assert result.status == 2 and not root.exists()
    assert {"--python": "cannot start"}.get(option, option[2:]) in result.err


@pytest.mark.parametrize(
    ("old", "status", "message"),
    [
        ("runtime = { cpu = 3, priority = 85 }", 1, "runtime.cpu"),
        ('interface = "enp2s0"', 2, "give --interface"),
    ],
)
def test_a_machine_that_could_not_start_is_refused(install, live_file, root, old, status, message):
    live_file.write_text(live_file.read_text().replace(old, ""))
    result = install()
    assert (result.status, message in result.err, root.exists()) == (status, True, False)


def test_a_simulation_is_refused(offline, machine_file):
    result = offline("control-env", "--config", machine_file)
    assert (result.status, "is a simulation" in result.err, result.out) == (1, True, "")


def test_code_that_others_could_change_or_the_services_not_see_is_unfit(tmp_path, monkeypatch):
    python = tmp_path / "python"
    assert "there is no" in command._unfit(python)
    python.touch()
    monkeypatch.setattr(command, "_HIDDEN_FROM_SERVICES", [tmp_path])
    assert "cannot see" in command._unfit(python)
    monkeypatch.setattr(command, "_HIDDEN_FROM_SERVICES", [])
    tmp_path.chmod(0o777)
    assert "other than root can change" in command._unfit(python)
    assert command._unfit(Path("/bin/sh")) == ""


@pytest.mark.parametrize("remote", [False, True])
def test_systemd_finds_the_program_and_no_fault_in_the_units(
    install, root, tmp_path, authority, remote
):
    python = tmp_path / "my 100%n env" / "python"
    python.parent.mkdir()
    python.touch(0o755)
    install("--python", python, *["--remote-pki", authority.path] * remote)
    units = shutil.copytree(root / UNITS, tmp_path / "units")
    assert systemd("analyze", "verify", *units.iterdir()) == ""
    systemd("analyze", "security", "--offline=yes", "--threshold=30", *units.glob("*.service"))


def test_systemd_makes_the_user_and_private_folders_and_adopts_anchors(install, root):
    if os.geteuid():
        lacking("giving files to another user needs root")
    install()
    anchor = root / "var/lib/rosie-rt-anchors/axis-0.anchor"
    anchor.parent.mkdir(parents=True)
    anchor.touch(0o600)
    systemd("sysusers", f"--root={root}", "servocell.conf")
    assert systemd("tmpfiles", f"--root={root}", "--create", "servocell.conf") == ""
    [uid] = [int(line.split(":")[2]) for line in (root / "etc/passwd").read_text().splitlines()]
    modes = {
        "run/rosie-rt-core": 0o750,
        "run/rosie-rt-core/native": 0o700,
        "var/cache/servocell": 0o700,
        "var/lib/servocell/recordings": 0o750,
        anchor.parent: 0o700,
        anchor: 0o600,
    }
    for path, mode in modes.items():
        found = (root / path).stat()
        assert (found.st_uid, stat.S_IMODE(found.st_mode)) == (uid, mode)


def test_the_listener_is_on_loopback_unless_an_address_is_named(
    install, root, authority, monkeypatch
):
    monkeypatch.chdir(authority.path.parent)
    monkeypatch.delenv("ROSIE_RT_REMOTE_LISTEN", raising=False)
    assert "move the PKI folder" in install("--remote-pki", "pki").err
    flags = remote_flags(root)
    assert (flags.remote_listen, flags.pair_id) == ("127.0.0.1:8443", "cell-b")
    assert (flags.remote_crl, flags.remote_jog_drift_ppb) == (str(authority.crl), 2_000_000)
    monkeypatch.setenv("ROSIE_RT_REMOTE_LISTEN", "[::1]:9000")
    install("--remote-pki", "pki", "--replace")
    assert remote_flags(root).remote_listen == "[::1]:9000"
    assert settings(root, "rt-control.service")["SocketBindAllow"] == "tcp:9000"


def test_the_crl_is_re_signed_before_rt_control_starts_and_daily_without_rights(
    install, root, authority
):
    install("--remote-pki", authority.path)
    control, signer = settings(root, "rt-control.service"), settings(root, "rt-crl.service")
    assert {"rt-crl.service", "rt-crl.timer"} < set(control["Wants"].split())
    assert "rt-crl.service" in control["After"] and "PrivateNetwork" not in control
    assert settings(root, "rt-crl.timer")["OnCalendar"] == "daily"
    assert control["SupplementaryGroups"] == signer["Group"] == pki.GROUP
    assert pki.GROUP not in settings(root, "rt-core.service").values()
    limits = "CapabilityBoundingSet", "RestrictAddressFamilies", "ProtectSystem", "ReadWritePaths"
    assert [signer[name] for name in limits] == ["", "none", "strict", str(authority.path)]
    before = authority.crl.read_bytes()
    subprocess.run(shlex.split(signer["ExecStart"]), check=True, capture_output=True)
    assert authority.crl.read_bytes() != before


def test_systemd_lets_rt_control_read_its_four_files_and_no_other_key(install, root, authority):
    if os.geteuid():
        lacking("giving files to another group needs root")
    pki.issue_client(authority.path, "pendant")
    install("--remote-pki", authority.path)
    staged = pki.Folder(shutil.copytree(authority.path, root / authority.path.relative_to("/")))
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    systemd("sysusers", f"--root={root}", "servocell.conf")
    assert systemd("tmpfiles", f"--root={root}", "--create", "servocell.conf") == ""
    groups = dict(line.split(":")[:3:2] for line in (root / "etc/group").read_text().splitlines())
    pki.resign_crl(staged.path)
    for path in staged.path, staged.ca, staged.server, staged.server_key, staged.crl:
        found = path.stat()
        assert (found.st_uid, found.st_gid) == (0, int(groups[pki.GROUP])) and found.st_mode & 0o040
    assert not (staged.ca_key.stat().st_mode | staged.clients.stat().st_mode) & 0o077


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--pair-id=cell-a", "the certificates are for 'cell-b'"),
        ("--remote-listen=443", "from 1024 up"),
        ("--remote-listen=cell.local", "HOST:PORT"),
        ("--remote-listen=a --socket=b:8443", "letters, digits"),
        ("--remote-listen=$X:8443", "letters, digits"),
        ("--remote-jog-drift-ppb=1000000000", "must be below"),
    ],
)
def test_a_listener_that_could_not_work_is_refused(install, root, authority, option, message):
    result = install("--remote-pki", authority.path, option)
    assert (result.status, message in result.err, root.exists()) == (2, True, False)


def test_only_a_pki_folder_with_a_plain_name_is_handed_to_root(install, root, authority, tmp_path):
    assert "needs --remote-pki" in install("--remote-listen", 8443).err
    assert "not a PKI folder" in install("--remote-pki", tmp_path).err
    path = authority.path
    for name in "a b", "a*", "[a]", "%h", "a\n":
        path = path.rename(path.with_name(name))
        assert "letters, digits" in install("--remote-pki", path).err
    assert not root.exists()


def test_teleoperation_may_bind_its_own_ports_and_no_others(install, root):
    paths = "10.0.0.5:7401", "[::]:7402"
    assert install(*(f"--teleop-listen={path}" for path in paths)).status == 0
    unit = (root / UNITS / "rt-control.service").read_text()
    assert "SocketBindAllow=udp:7401\nSocketBindAllow=udp:7402\nSocketBindDeny=any" in unit
    assert "PrivateNetwork" not in unit
    assert " ".join(f"--teleop-listen={path}" for path in paths) in (root / ENVIRONMENT).read_text()


@pytest.mark.parametrize(
    ("paths", "problem"),
    [(["7401"], "not 1"), (["7401", "80"], "1024"), (["7401", "$X:7"], "as it")],
)
def test_paths_that_could_not_work_are_not_installed(install, root, paths, problem):
    assert problem in install(*(f"--teleop-listen={path}" for path in paths)).err
    assert not root.exists()


def recording_into(live_file, folder):
    setting = f"telemetry = {{ directory = {json.dumps(folder)} }}, cpu"
    live_file.write_text(live_file.read_text().replace("cpu", setting, 1))


def test_only_rt_control_may_write_the_folder_that_it_records_in(install, live_file, root):
    recording_into(live_file, "/srv/flights")
    assert install().status == 0
    assert "-/srv/flights" in settings(root, "rt-control.service")["ReadWritePaths"].split()
    assert "flights" not in (root / UNITS / "rt-core.service").read_text()
    (root / "srv/flights").mkdir(parents=True)
    (root / "srv/flights/backup.tar").touch()
    assert "holds other files" in install().err


@pytest.mark.parametrize(
    "folder", ["/etc", "/home/me/r", "/srv/a b", "/srv/../etc", "/a/b\nUser=0"]
)
def test_a_recording_folder_that_a_unit_cannot_have_is_refused(install, live_file, root, folder):
    recording_into(live_file, folder)
    assert "cannot keep recordings in" in install().err and not root.exists()
