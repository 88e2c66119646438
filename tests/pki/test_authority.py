import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from servocell import pki
from servocell.pki.names import alternative_names

NOW = datetime.now(UTC).replace(microsecond=0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("ROSIE_RT_REMOTE_SERVER_SAN", raising=False)
    made = pki.init(tmp_path / "pki", "cell-a", now=NOW)
    pki.issue_client(made.path, "pendant", now=NOW)
    return made


def load(path):
    return x509.load_pem_x509_certificate(path.read_bytes())


def crl_of(folder):
    return x509.load_pem_x509_crl(folder.crl.read_bytes())


def names_of(path):
    return [str(name.value) for name in alternative_names(load(path))]


def openssl(folder, *arguments):
    done = subprocess.run(["openssl", *arguments], cwd=folder.path, capture_output=True, text=True)
    return done.stdout + done.stderr


def verdict(folder, path, purpose="sslclient"):
    checks = "-x509_strict", "-crl_check", "-CRLfile", "crl.pem", "-purpose", purpose
    return openssl(folder, "verify", *checks, "-CAfile", "ca.pem", path)


def test_the_layout_and_modes_are_as_documented(folder):
    modes = {
        str(path.relative_to(folder.path)): path.stat().st_mode & 0o777
        for path in [folder.path, *folder.path.rglob("*")]
    }
    shared = "ca.pem server.pem server-key.pem crl.pem pair-id index.txt serial crlnumber ca.cnf "
    shared += "clients/pendant.pem clients/pendant-key.pem newcerts/1000.pem newcerts/1001.pem"
    private = {".": 0o750, "clients": 0o700, "newcerts": 0o700, "ca-key.pem": 0o600, ".lock": 0o600}
    assert modes == dict.fromkeys(shared.split(), 0o640) | private
    assert list(folder.path.parent.iterdir()) == [folder.path]


def test_lifetimes_and_names_are_as_documented(folder):
    files = folder.ca, folder.server, folder.client("pendant")
    assert [(load(path).not_valid_after_utc - NOW).days for path in files] == [3650, 365, 365]
    assert crl_of(folder).next_update_utc - NOW == timedelta(days=7)
    assert names_of(folder.server) == ["localhost", "127.0.0.1", "::1"]
    assert names_of(files[2]) == ["rosie-principal:pendant", "rosie-pair:cell-a"]


def test_openssl_accepts_each_certificate_strictly_and_for_its_purpose_only(folder):
    client = folder.client("pendant")
    assert verdict(folder, client).endswith("OK\n")
    assert verdict(folder, folder.server, "sslserver").endswith("OK\n")
    assert "certificate purpose" in verdict(folder, client, "sslserver")
    assert "certificate purpose" in verdict(folder, folder.server)


def test_revoking_lasts_and_touches_no_other_client(folder):
    other, _ = pki.issue_client(folder.path, "pendant-2")
    for _ in range(2):
        pki.revoke(folder.path, "pendant")
    pki.resign_crl(folder.path)
    assert "revoked" in verdict(folder, folder.client("pendant"))
    assert verdict(folder, other).endswith("OK\n")
    with pytest.raises(pki.PkiError, match="no client 'pendnat'; it has pendant, pendant-2"):
        pki.revoke(folder.path, "pendnat")


def test_an_id_is_issued_again_only_by_revoking_its_certificate(folder):
    with pytest.raises(pki.PkiError, match="already has a client"):
        pki.issue_client(folder.path, "pendant")
    new, _ = pki.issue_client(folder.path, "pendant", replace=True)
    assert "revoked" in verdict(folder, "newcerts/1001.pem")
    assert verdict(folder, new).endswith("OK\n")


def test_the_folder_can_pass_to_openssl_and_back(folder):
    pki.issue_client(folder.path, "second")
    pki.revoke(folder.path, "second")
    openssl(folder, "ca", "-config", "ca.cnf", "-revoke", "clients/pendant.pem")
    pki.resign_crl(folder.path)
    assert [entry.serial_number for entry in crl_of(folder)] == [0x1001, 0x1002]


def test_the_first_releases_records_are_still_read(folder):
    folder.index.write_text(
        "V\t280104183950Z\t\t1000\tunknown\t/CN=servocell server\n"
        "R\t20510104183951Z\t270104183952Z,keyCompromise\t0A01\tunknown\t/CN=old\n"
        "V\t280104183951Z\t\t1FFF\tunknown\t/CN=kept\n"
    )
    folder.serial.write_text("2000\n")
    pki.revoke(folder.path, "kept")
    assert [entry.serial_number for entry in crl_of(folder)] == [0xA01, 0x1FFF]
    assert load(pki.issue_client(folder.path, "new")[0]).serial_number == 0x2000


@pytest.mark.parametrize(
    "bad", ["", "..", "../x", "/x", "a b", "a\n", "é", "x" * 65, "pendant-key"]
)
def test_an_id_cannot_name_another_file(folder, bad):
    before = sorted(folder.path.parent.rglob("*"))
    with pytest.raises(pki.PkiError, match="client id"):
        pki.issue_client(folder.path, bad, replace=True)
    assert sorted(folder.path.parent.rglob("*")) == before


def test_concurrent_runs_lose_nothing(folder):
    def issue_and_revoke(number):
        pki.issue_client(folder.path, f"c{number}")
        pki.revoke(folder.path, f"c{number}")

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(issue_and_revoke, range(6)))
    assert sorted(entry.serial_number for entry in crl_of(folder)) == list(range(0x1002, 0x1008))


def test_init_replaces_nothing_and_leaves_nothing_when_it_fails(folder):
    ca = folder.ca.read_bytes()
    with pytest.raises(pki.PkiError, match="exists already"):
        pki.init(folder.path, "cell-b")
    for names in "cell.local:8443", "IP:cell", "10.0.0", "a,,b", "*.local":
        with pytest.raises(pki.PkiError, match="server name"):
            pki.init(folder.path.with_name("other"), "cell-b", names)
    assert folder.ca.read_bytes() == ca and list(folder.path.parent.iterdir()) == [folder.path]


def test_server_names_come_from_the_variable_and_survive_a_renewal(tmp_path, monkeypatch):
    monkeypatch.setenv("ROSIE_RT_REMOTE_SERVER_SAN", "DNS:Cell.local, IP:::1,127.0.0.2")
    folder = pki.init(tmp_path / "pki", "cell-a")
    pki.issue_server(folder.path)
    assert names_of(folder.server) == ["cell.local", "::1", "127.0.0.2"]
    assert names_of(pki.issue_server(folder.path, "other")) == ["other"]
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(folder.server, folder.server_key)


@pytest.mark.parametrize("name", ["index.txt", "ca-key.pem", "crlnumber"])
def test_a_damaged_file_is_named_and_the_crl_is_kept(folder, name):
    crl = folder.crl.read_bytes()
    (folder.path / name).write_text("damaged\n")
    with pytest.raises(pki.PkiError, match=f"{name} is damaged"):
        pki.resign_crl(folder.path)
    assert folder.crl.read_bytes() == crl


def test_expiry_is_announced_ahead_with_its_remedy(folder):
    def after(days):
        return pki.expiring_in_folder(folder.path, NOW + timedelta(days))

    pki.issue_client(folder.path, "gone")
    pki.revoke(folder.path, "gone")
    assert after(2) == []
    assert ["expires" in one and "pki crl" in one for one in after(4)] == [True]
    crl, server, client = after(340)
    assert "expired" in crl and "issue-server" in server and "pendant.pem" in client
    folder.crl.unlink()
    assert "cannot be read" in after(0)[0]
