"""Who a party is: the name and role in a certificate that the federation's authority signed.

The name is the subject's common name and the role its organisational unit. Addresses play no part.
"""

import hashlib
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from gradmesh_core.errors import NetworkError

ROLES = ("agent", "orchestrator", "operator")

# All the ways in which `cryptography` refuses bytes.
MALFORMED = (ValueError, TypeError, KeyError, UnsupportedAlgorithm, x509.InvalidVersion)

_PEM_BYTES = 1 << 20  # far more than any key or certificate: a data file given by mistake is not read whole
_ECDSA = ec.ECDSA(hashes.SHA256())
_SIGNED = b"gradmesh signature\0"  # the key also signs TLS handshakes, and neither may pass for the other


@dataclass(frozen=True)
class Principal:
    """What a certificate says of its holder. `serial` fits in 63 bits; `expires` is a Unix time."""

    name: str
    role: str
    serial: int
    expires: float


@dataclass(frozen=True)
class Identity(Principal):
    """Our own key and certificate, and the authority that we trust, each as PEM."""

    key: bytes = field(repr=False)
    certificate: bytes = field(repr=False)
    authority: bytes = field(repr=False)

    @classmethod
    def load(cls, path: str | Path, role: str | None) -> Self:
        """Read an identity file. It must be valid now, and have `role` unless that is None."""
        try:
            pem = read_pem(path)
        except OSError as error:
            raise NetworkError(
                f"cannot read the identity {path}: {error.strerror}; `gradmesh certs issue` makes one"
            ) from error
        return cls.parse(pem, role, f"the identity {path}")

    @classmethod
    def parse(cls, pem: bytes, role: str | None, source: str = "the identity") -> Self:
        """Read a key, a certificate and its authority. A renewal may be appended: the last pair counts."""
        try:
            key = load_key(pem)
            if b"BEGIN CERTIFICATE" not in pem:
                raise NetworkError(
                    f"{source} holds a key but no certificate; append the file from `gradmesh certs sign`"
                )
            *_, certificate, authority = x509.load_pem_x509_certificates(pem)
            holder = _holder(certificate)
            matches = certificate.public_key() == key.public_key()
        except MALFORMED as error:
            raise NetworkError(
                f"{source} is not a key, a certificate and an authority in PEM form; "
                "use a file from `gradmesh certs issue`"
            ) from error
        if not matches:
            raise NetworkError(f"{source} holds a key that does not match its certificate; issue it again")
        if not _signed_by(certificate, authority):
            raise NetworkError(f"{source} was not signed by the authority bundled in it; issue it again")
        if role not in (None, holder.role):
            raise NetworkError(
                f"{source} has the role {holder.role}, and this needs {role}; "
                f"use one issued with `--role {role}`"
            )
        _check_dates(certificate, source)
        return cls(
            **vars(holder), key=key_pem(key), certificate=to_pem(certificate), authority=to_pem(authority)
        )

    def sign(self, data: bytes) -> bytes:
        return load_key(self.key).sign(_SIGNED + data, _ECDSA)

    def check(self, cert_pem: bytes) -> Principal:
        """The holder of a certificate that our authority signed and that is valid now."""
        holder = principal(cert_pem)
        certificate = x509.load_pem_x509_certificate(cert_pem)
        if not _signed_by(certificate, x509.load_pem_x509_certificate(self.authority)):
            raise NetworkError(
                f"the certificate of {holder.name} is from another authority; "
                "issue both identities from the same folder"
            )
        _check_dates(certificate, f"the certificate of {holder.name}")
        return holder

    def verify(self, cert_pem: bytes, data: bytes, signature: bytes) -> Principal:
        """The member of our federation that signed `data`."""
        holder = self.check(cert_pem)
        try:
            key = p256(x509.load_pem_x509_certificate(cert_pem).public_key())
            key.verify(signature, _SIGNED + data, _ECDSA)
        except (InvalidSignature, *MALFORMED) as error:
            raise NetworkError(f"the signature of {holder.name} does not match the message") from error
        return holder

    def revoked(self, crl_pem: bytes) -> frozenset[int]:
        """The serials on a revocation list that our authority signed. No bytes, no serials."""
        if not crl_pem:
            return frozenset()
        try:
            crl = x509.load_pem_x509_crl(crl_pem)
            if crl.is_signature_valid(p256(x509.load_pem_x509_certificate(self.authority).public_key())):
                return frozenset(entry.serial_number for entry in crl)
        except MALFORMED as error:
            raise NetworkError("the revocation list is damaged; copy revoked.pem again") from error
        raise NetworkError("the revocation list is from another authority; use this federation's revoked.pem")


def principal(cert_pem: bytes) -> Principal:
    """What a certificate claims. This checks nothing: TLS or `Identity.check` does that."""
    try:
        return _holder(x509.load_pem_x509_certificate(cert_pem))
    except MALFORMED as error:
        raise NetworkError("the certificate is not one that `gradmesh certs` issued") from error


def host_name(role: str, name: str = "") -> str:
    """The host name that TLS checks in place of an address. Orchestrators share one; none resolves."""
    if role == "orchestrator":
        return "orchestrator.gradmesh.invalid"
    return f"{hashlib.sha256(name.encode()).hexdigest()[:48]}.{role}.gradmesh.invalid"


def attribute(subject: x509.Name, oid: x509.ObjectIdentifier) -> str:
    """The one value of a subject's attribute; ValueError if it has none, several, or control characters."""
    (found,) = subject.get_attributes_for_oid(oid)
    if not isinstance(found.value, str) or not found.value.isprintable():
        raise ValueError("not printable text")
    return found.value


def p256(key: object) -> ec.EllipticCurvePublicKey:
    """A public key of the only kind in use; ValueError for any other."""
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, ec.SECP256R1):
        raise ValueError("not a P-256 key")
    return key


def read_pem(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_PEM_BYTES)


def load_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def to_pem(item: x509.Certificate | x509.CertificateSigningRequest | x509.CertificateRevocationList) -> bytes:
    return item.public_bytes(serialization.Encoding.PEM)


def date(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"


def _holder(certificate: x509.Certificate) -> Principal:
    role = attribute(certificate.subject, NameOID.ORGANIZATIONAL_UNIT_NAME)
    if role not in ROLES:
        raise ValueError("unknown role")
    name = attribute(certificate.subject, NameOID.COMMON_NAME)
    return Principal(name, role, certificate.serial_number, certificate.not_valid_after_utc.timestamp())


def _signed_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (InvalidSignature, *MALFORMED):
        return False
    return True


def _check_dates(certificate: x509.Certificate, source: str) -> None:
    start = certificate.not_valid_before_utc.timestamp()
    end = certificate.not_valid_after_utc.timestamp()
    if time.time() < start:
        raise NetworkError(f"{source} is not valid until {date(start)}; check this machine's clock")
    if time.time() > end:
        raise NetworkError(f"{source} expired on {date(end)}; renew it with `gradmesh certs issue --renew`")
