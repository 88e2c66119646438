"""The real processes, against curl and `openssl s_client`."""

import json
import socket
import subprocess
from dataclasses import asdict

import pytest

from servocell.control.main import Exit, main
from tests.control.remote.rig import remote_settings
from tests.control.served import SCHEMA
from tests.daemons import PATIENCE_S, clean_environment, running_cell

REQUEST = b"GET /v1/jog/clock HTTP/1.1\r\nHost: cell\r\nConnection: close\r\n\r\n"


def flags(folder, **changes):
    given = asdict(remote_settings(folder, **changes))
    return [f"--remote-{name.replace('_', '-')}={value}" for name, value in given.items()]


@pytest.fixture(scope="module")
def address(issued):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with running_cell(control_flags=flags(issued, listen=str(port))):
        yield f"127.0.0.1:{port}"


def run(*command, data=b""):
    return subprocess.run(
        command, input=data, capture_output=True, env=clean_environment(), timeout=PATIENCE_S
    )


def curl(folder, url, *options, principal="pendant"):
    files = "--cert", folder.client(principal), "--key", folder.client_key(principal)
    identity = files if principal else ()
    return run("curl", "-qsS", "--noproxy", "*", "--cacert", folder.ca, *identity, *options, url)


def s_client(folder, address, *options):
    verify = "-CAfile", folder.ca, "-verify_return_error", "-verify_ip", "127.0.0.1"
    return run(
        "openssl", "s_client", "-connect", address, "-ign_eof", *verify, *options, data=REQUEST
    )


def test_curl_acquires_a_session_that_is_its_principals_alone(issued, address):
    def post(principal, operation, **fields):
        body = json.dumps({"schema": SCHEMA, "operation": operation, **fields})
        url = f"https://{address}/v1/control"
        return json.loads(curl(issued, url, "-d", body, principal=principal).stdout)

    digest = json.loads(curl(issued, f"https://{address}/v1/describe").stdout)["data"]
    binding = {"pair_id": "cell-a", "revision": 1, "machine_sha256": digest["machine_sha256"]}
    grant = post("pendant", "acquire", controller="curl", binding=binding)["data"]
    fence = {key: grant[key] for key in ("session", "generation")}
    assert post("planner", "stop", **fence)["error"] == "session_principal_mismatch"
    assert "error" not in post("pendant", "release", **fence)


def test_curl_gets_nothing_without_tls_1_3_and_a_certificate(issued, address):
    url = f"https://{address}/v1/describe"
    for result, why in (
        (curl(issued, url, "-i", principal=""), b"certificate required"),
        (curl(issued, url, "-i", "--tls-max", "1.2"), b"protocol version"),
        (curl(issued, url.replace("https", "http"), "-i"), b"Empty reply"),
    ):
        assert result.returncode and not result.stdout and why in result.stderr


def test_s_client_is_served_over_tls_1_3_and_gets_no_session_to_resume(issued, address, tmp_path):
    identity = "-cert", issued.client("pendant"), "-key", issued.client_key("pendant")
    served = s_client(issued, address, *identity, "-sess_out", tmp_path / "session")
    assert served.returncode == 0
    assert b"TLSv1.3" in served.stdout and b"CLOCK_MONOTONIC" in served.stdout
    assert b"Session Ticket" not in served.stdout and not (tmp_path / "session").exists()
    for options in (), (*identity, "-tls1_2"):
        refused = s_client(issued, address, *options)
        assert b"alert" in refused.stderr and b"HTTP/" not in refused.stdout


def test_a_bad_setup_gives_status_2_without_waiting_for_a_core(issued, tmp_path, caplog):
    command = ["--socket", str(tmp_path / "s"), "--core-socket", str(tmp_path / "c")]
    command += ["--pair-id", "cell-a", "--pair-revision", "1", "--configuration-sha256", "0"]
    assert main([*command, *flags(issued, crl=issued.ca)]) == Exit.REMOTE_FAILED == 2
    assert "invalid remote CRL PEM" in caplog.text
    with pytest.raises(SystemExit, match=r"^2$"):
        main([*command, *flags(issued, jog_drift_ppb="some")])
