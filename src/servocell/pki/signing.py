"""Keys, certificates and CRLs, with every extension that strict verification asks for."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from servocell.pki.index import Entry

CA_LIFETIME = timedelta(days=3650)
LIFETIME = timedelta(days=365)
CRL_LIFETIME = timedelta(days=7)
# What is signed now must be valid at once on a machine whose clock is set to the wrong time zone.
BACKDATING = timedelta(days=1)

Key = ec.EllipticCurvePrivateKey


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def load_key(data: bytes) -> Key:
    key = serialization.load_pem_private_key(data, None)
    if not isinstance(key, Key):
        raise ValueError("not an elliptic-curve key")
    return key


def pem(item: Key | x509.Certificate | x509.CertificateRevocationList) -> bytes:
    encoding = serialization.Encoding.PEM
    if isinstance(item, Key):
        form = serialization.PrivateFormat.PKCS8
        return item.private_bytes(encoding, form, serialization.NoEncryption())
    return item.public_bytes(encoding)


def self_signed(key: Key, now: datetime) -> x509.Certificate:
    serial = x509.random_serial_number()
    # Unique, so that another cell's certificate is reported as foreign and not as corrupt.
    name = _name(f"servocell CA {serial % 2**64:016x}")
    return (
        _draft(name, name, key, serial, now, CA_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(authority=True), critical=True)
        .sign(key, hashes.SHA256())
    )


@dataclass(frozen=True)
class Signer:
    certificate: x509.Certificate
    key: Key
    now: datetime

    def leaf(
        self,
        common_name: str,
        names: list[x509.GeneralName],
        purpose: x509.ObjectIdentifier,
        key: Key,
        serial: int,
    ) -> x509.Certificate:
        return (
            _draft(_name(common_name), self.certificate.subject, key, serial, self.now, LIFETIME)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_usage(authority=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(self._identifier(), critical=False)
            .sign(self.key, hashes.SHA256())
        )

    def crl(self, entries: Iterable[Entry], number: int) -> x509.CertificateRevocationList:
        draft = (
            x509.CertificateRevocationListBuilder()
            .issuer_name(self.certificate.subject)
            .last_update(self.now - BACKDATING)
            .next_update(self.now + CRL_LIFETIME)
            .add_extension(x509.CRLNumber(number), critical=False)
            .add_extension(self._identifier(), critical=False)
        )
        for entry in entries:
            if entry.revoked:
                item = x509.RevokedCertificateBuilder().serial_number(entry.serial)
                draft = draft.add_revoked_certificate(item.revocation_date(entry.revoked).build())
        return draft.sign(self.key, hashes.SHA256())

    def _identifier(self) -> x509.AuthorityKeyIdentifier:
        return x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: Key, serial: int, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(now - BACKDATING)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _usage(*, authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not authority,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
