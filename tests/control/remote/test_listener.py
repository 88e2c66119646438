"""Every way in that must stay shut. The client learns no label, so the log is read for it."""

import asyncio
import os
import re
import socket
import ssl
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import ExtendedKeyUsageOID

from servocell import pki
from servocell.control.remote import credentials, listener
from servocell.control.remote.listener import Listener
from servocell.control.remote.settings import RemoteError
from servocell.pki import signing
from tests.control.remote.rig import (
    DESCRIBE,
    connection,
    context,
    listening,
    remote_client,
    remote_settings,
)
from tests.control.served import head, provokes, read_answer, seen

INDIRECT = "remote client must be issued directly by component CA"
OPAQUE = "remote identity SAN must be an opaque token"
UNBOUND = "remote principal/pair binding mismatch"
PRINCIPAL, PAIR = "rosie-principal:odd", "rosie-pair:cell-a"


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def signer_of(folder):
    ca = x509.load_pem_x509_certificate(folder.ca.read_bytes())
    return signing.Signer(ca, signing.load_key(folder.ca_key.read_bytes()), days_ago(0))


def odd_client(folder, *uris, signer=None, purpose=ExtendedKeyUsageOID.CLIENT_AUTH):
    """A certificate that `rtctl pki` would never issue, with its issuer's behind it."""
    signer, key = signer or signer_of(folder), signing.new_key()
    names = [x509.DNSName("odd"), *map(x509.UniformResourceIdentifier, uris)]
    leaf = signer.leaf("odd", names, purpose, key, x509.random_serial_number())
    folder.client("odd").write_bytes(signing.pem(leaf) + signing.pem(signer.certificate))
    folder.client_key("odd").write_bytes(signing.pem(key))
    return context(folder, "odd")


def authority(name, issuer=None):
    """With no limit on the length of its chains."""
    key, subject = signing.new_key(), x509.Name.from_rfc4514_string(f"CN={name}")
    above = issuer.certificate.subject if issuer else subject
    draft = x509.CertificateBuilder(
        above, subject, key.public_key(), x509.random_serial_number(), days_ago(1), days_ago(-99)
    ).add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    certificate = draft.sign(issuer.key if issuer else key, hashes.SHA256())
    return signing.Signer(certificate, key, days_ago(0))


def critical_crl(folder):
    signer = signer_of(folder)
    draft = x509.CertificateRevocationListBuilder(
        signer.certificate.subject, days_ago(1), days_ago(-1)
    )
    draft = draft.add_extension(x509.DeltaCRLIndicator(1), critical=True)
    return signing.pem(draft.sign(signer.key, hashes.SHA256()))


@pytest.fixture
def shut(caplog, monkeypatch):
    """Asserts that a client's request is neither parsed nor answered, and gives any alert."""
    monkeypatch.setattr(listener, "QUIET_S", 0)

    async def shut(local, tls, why, request=DESCRIBE):
        caplog.clear()
        server, received, alert = local.daemon.remote.server, b"", ""
        requests = server.requests_count
        try:
            async with connection(local, tls, request) as (reader, _):
                received = await reader.read()
        except ssl.SSLError as error:
            alert = error.reason
        except ConnectionError:
            pass
        await asyncio.sleep(0.001)
        assert received == b"" or (not tls and received[0] == 21 and len(received) == 7)
        assert server.requests_count == requests
        logged = re.search(r"refused a remote client: (.*) \(from 127.0.0.1\)", caplog.text)[1]
        assert logged.startswith(why)
        seen(logged)
        return alert

    return shut


async def gets_in(local, tls):
    async with connection(local, tls, DESCRIBE) as (reader, _):
        return (await read_answer(reader)).accepted()


async def test_a_plaintext_stop_gets_no_http_and_stops_nothing(folder, shut):
    async with listening(folder) as local:
        await local.acquire()
        await local.power_on()
        stop = str(local.envelope("stop")).replace("'", '"').encode()
        await shut(local, None, "http request", head("/v1/control", len(stop)) + stop)
        assert (await local.status())["core"]["armed"]


async def test_tls_1_2_and_a_client_without_a_certificate_get_an_alert(folder, shut):
    old = context(folder)
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    async with listening(folder) as local:
        assert "PROTOCOL_VERSION" in await shut(local, old, "unsupported protocol")
        alert = await shut(local, context(folder, None), "peer did not return a certificate")
        assert "CERTIFICATE_REQUIRED" in alert


@provokes(INDIRECT)
async def test_only_a_current_client_certificate_of_the_ca_itself_is_trusted(folder, shut):
    pki.issue_client(folder.path, "old", now=days_ago(400))
    pki.issue_client(folder.path, "early", now=days_ago(-5))
    pki.resign_crl(folder.path)
    async with listening(folder) as local:
        assert await gets_in(local, odd_client(folder, PRINCIPAL, PAIR))
        foreign = odd_client(folder, PRINCIPAL, PAIR, signer=authority("another"))
        assert "UNKNOWN_CA" in await shut(local, foreign, INDIRECT)
        below = authority("intermediate", signer_of(folder))
        await shut(local, odd_client(folder, PRINCIPAL, PAIR, signer=below), INDIRECT)
        assert "EXPIRED" in await shut(local, context(folder, "old"), "certificate has expired")
        await shut(local, context(folder, "early"), "certificate is not yet valid")
        server = odd_client(folder, PRINCIPAL, PAIR, purpose=ExtendedKeyUsageOID.SERVER_AUTH)
        await shut(local, server, "uns")  # "unsupported" or "unsuitable", by OpenSSL's version


async def test_an_intermediate_is_refused_even_where_the_ca_allows_one(folder, shut):
    root = authority("root")
    tls = odd_client(folder, PRINCIPAL, PAIR, signer=authority("intermediate", root))
    leaf = x509.load_pem_x509_certificate(folder.client("odd").read_bytes())
    folder.ca.write_bytes(signing.pem(root.certificate))
    folder.crl.write_bytes(signing.pem(root.crl([], 1)))
    async with listening(folder) as local:
        await shut(local, tls, INDIRECT)
    files = credentials.CredentialFiles(remote_settings(folder), "cell-a")
    for certificate in leaf, root.certificate:
        with pytest.raises(RemoteError, match=INDIRECT):
            der = ssl.PEM_cert_to_DER_cert(signing.pem(certificate).decode())
            files.current().admit(der, "cell-a")


@provokes(OPAQUE, UNBOUND, "invalid remote principal SAN", "invalid remote pair SAN")
async def test_a_certificate_must_name_one_principal_and_this_pair(folder, shut):
    async with listening(folder) as local:
        for why, *uris in (
            (UNBOUND,),
            (UNBOUND, PRINCIPAL),
            (UNBOUND, PAIR),
            (UNBOUND, PRINCIPAL, "rosie-pair:cell-b"),
            (UNBOUND, PRINCIPAL, "rosie-pair:CELL-A"),
            ("invalid remote principal SAN", PRINCIPAL, PRINCIPAL, PAIR),
            ("invalid remote principal SAN", PRINCIPAL, "ROSIE-PRINCIPAL:other", PAIR),
            ("invalid remote principal SAN", "rosie-principal:", PAIR),
            ("invalid remote principal SAN", "rosie-principal:a%20b", PAIR),
            ("invalid remote pair SAN", PRINCIPAL, PAIR, PAIR),
            ("invalid remote pair SAN", PRINCIPAL, "rosie-pair:cell-a\n"),
            (OPAQUE, "rosie-principal://user@host", PAIR),
            (OPAQUE, "rosie-principal:/path", PAIR),
            (OPAQUE, PRINCIPAL, PAIR + "?query"),
            (OPAQUE, PRINCIPAL, PAIR + "#fragment"),
        ):
            await shut(local, odd_client(folder, *uris), why)


@provokes("remote client revoked")
async def test_a_revocation_refuses_the_next_handshake_and_leaves_open_connections(folder, shut):
    async with listening(folder) as local, remote_client(local, folder) as api:
        await api.status()
        pki.revoke(folder.path, "pendant")
        assert "REVOKED" in await shut(local, api.tls, "remote client revoked")
        assert await gets_in(local, context(folder, "planner"))
        await api.status()


async def test_stalling_a_handshake_does_not_outlast_a_revocation(folder, caplog):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context(folder).wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
    async with listening(folder) as local, connection(local, None) as (reader, writer):
        while True:
            with suppress(ssl.SSLWantReadError):
                client.do_handshake()
                break
            writer.write(outgoing.read())
            incoming.write(await reader.read(65536))
        pki.revoke(folder.path, "pendant")
        client.write(DESCRIBE)
        writer.write(outgoing.read())
        assert await reader.read() == b""
    assert "remote client revoked" in caplog.text


@provokes("remote CRL not current", "invalid remote CRL PEM", "unsupported critical CRL extension")
async def test_a_bad_reload_shuts_everyone_out_until_it_is_mended(folder, shut):
    tls, signer = context(folder), signer_of(folder)

    def crl(key=signer.key, days=0):
        return signing.pem(signing.Signer(signer.certificate, key, days_ago(days)).crl([], 1))

    async with listening(folder) as local:
        for path, content, why in (
            (folder.crl, crl(days=8), "remote CRL not current"),
            (folder.crl, crl(days=-2), "remote CRL not current"),
            (folder.crl, crl(signing.new_key()), "remote CRL signature"),
            (folder.crl, signing.pem(authority("another").crl([], 1)), "remote CRL signature"),
            (folder.crl, critical_crl(folder), "unsupported critical CRL extension"),
            (folder.crl, crl()[:200], "invalid remote CRL PEM"),
            (folder.crl, folder.ca.read_bytes() + crl(), "invalid remote CRL PEM"),
            (folder.crl, b"", "invalid remote CRL PEM"),
            (folder.crl, crl() + bytes(credentials.MAX_FILE_BYTES), f"{folder.crl} is larger"),
            (folder.ca, folder.ca.read_bytes()[:200], "remote CA must contain one"),
            (folder.server, folder.server.read_bytes()[:200], "--remote-cert and --remote-key"),
            (folder.server_key, signing.pem(signing.new_key()), "--remote-cert and --remote-key"),
        ):
            good, before = path.read_bytes(), path.stat()
            path.write_bytes(content)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            for _ in range(2):
                await shut(local, tls, why)
            path.write_bytes(good)
            assert await gets_in(local, tls)
        folder.crl.unlink()
        await shut(local, tls, f"cannot read {folder.crl}")


async def test_a_renewed_server_certificate_is_served_at_once_and_no_ticket_ever(folder):
    async with listening(folder) as local:
        pki.issue_server(folder.path)
        async with connection(local, context(folder), DESCRIBE) as (reader, writer):
            await read_answer(reader)
            session = writer.get_extra_info("ssl_object")
            assert session.getpeercert(True) == ssl.PEM_cert_to_DER_cert(folder.server.read_text())
            assert not session.session.has_ticket


@provokes(
    "remote pair-id required",
    "remote CA, certificate, key and CRL are required",
    "remote CA must contain one CA certificate",
    "remote CA must be a self-signed component CA",
)
async def test_a_bad_setup_is_named_before_anything_listens(folder, tmp_path):
    def file(content):
        (path := tmp_path / f"{hash(content)}.pem").write_bytes(content)
        return str(path)

    def problem(pair="cell-a", **changes):
        with pytest.raises(RemoteError) as caught:
            Listener(remote_settings(folder, **changes), pair)
        return seen(str(caught.value)) or str(caught.value)

    assert problem("cell a") == problem("") == "remote pair-id required"
    for name in "ca", "cert", "key", "crl":
        assert problem(**{name: ""}) == "remote CA, certificate, key and CRL are required"
        assert problem(**{name: str(tmp_path)}).startswith("cannot read")
    ca = folder.ca.read_bytes()
    for content in b"", ca * 2, ca + folder.ca_key.read_bytes():
        assert problem(ca=file(content)) == "remote CA must contain one CA certificate"
    below = authority("intermediate", signer_of(folder)).certificate
    for content in folder.server.read_bytes(), signing.pem(below):
        assert problem(ca=file(content)) == "remote CA must be a self-signed component CA"
    assert problem(key=str(folder.ca_key)).startswith("--remote-cert and --remote-key")
    for listen in "localhost", "127.0.0.1:65536", "::1:80", "127.0.0.1:":
        assert problem(listen=listen).startswith("--remote-listen must be")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in problem(listen=str(taken.getsockname()[1]))
    for flags in {"jog_drift_ppb": 10**9}, {"jog_max_uncertainty_ns": -1}:
        assert "--remote-jog-" in problem(**flags)
    pki.resign_crl(folder.path, now=days_ago(8))
    assert problem() == "remote CRL not current"


async def test_files_saved_with_a_byte_order_mark_and_windows_line_ends_serve(folder):
    tls = context(folder)
    for path in folder.ca, folder.server, folder.server_key, folder.crl:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    async with listening(folder) as local:
        assert await gets_in(local, tls)


@pytest.mark.parametrize("listen", ["0", ":0", "localhost:0", "127.0.0.1:0"])
def test_an_address_that_names_no_interface_means_loopback(issued, listen):
    with remote_settings(issued, listen=listen).bind() as bound:
        assert bound.getsockname()[0] == "127.0.0.1"


async def test_what_expires_soon_is_logged_at_the_start_and_again_later(
    folder, caplog, monkeypatch
):
    monkeypatch.setattr(listener, "EXPIRY_CHECK_S", 1)
    pki.issue_client(folder.path, "old", now=days_ago(350))
    pki.issue_server(folder.path, now=days_ago(350))
    pki.resign_crl(folder.path)
    async with listening(folder) as local:
        assert str(folder.server) in caplog.text and "The CRL" not in caplog.text
        for principal in "old", "old", "pendant":
            await gets_in(local, context(folder, principal))
        assert re.findall("The certificate of (.*) expires", caplog.text) == ["old"]
        pki.resign_crl(folder.path, now=days_ago(4))
        await asyncio.sleep(1.1)
        assert f"The CRL {folder.crl} expires" in caplog.text


async def test_stalled_handshakes_are_bounded_and_keep_neither_a_client_nor_a_stop_out(folder):
    async with listening(folder) as local, AsyncExitStack() as open_:
        await local.acquire()
        await local.power_on()
        neighbour, _ = await open_.enter_async_context(
            connection(local, None, local_addr=("127.0.0.2", 0))
        )
        stalled = [
            (await open_.enter_async_context(connection(local, None, b"\x16\x03\x01")))[0]
            for _ in range(listener.MAX_HANDSHAKES + 43)
        ]
        await asyncio.sleep(0.2)
        dropped = [reader.at_eof() or bool(reader.exception()) for reader in stalled]
        assert dropped == [True] * 44 + [False] * (listener.MAX_HANDSHAKES - 1)
        assert not neighbour.at_eof()
        assert await gets_in(local, context(folder))
        assert (await local.status())["core"]["armed"]
        await local.stop()


async def test_an_endless_handshake_is_cut_short_and_strangers_cannot_fill_the_log(folder, caplog):
    hello = b"\x01\x01\xff\xff" + bytes(3 * 16384 - 4)
    records = b"".join(b"\x16\x03\x01\x40\x00" + hello[i : i + 16384] for i in (0, 16384, 32768))
    async with listening(folder) as local:
        for _ in range(5):
            async with connection(local, None, records) as (reader, _):
                assert await reader.read() == b""
    assert caplog.text.count("its handshake is longer than") == 1
