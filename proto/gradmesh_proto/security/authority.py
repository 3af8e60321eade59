"""The federation's authority: it signs certificates and revocation lists, and remembers what it signed."""

import json
import os
import re
import secrets
import sys
import time
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic, private_folder
from gradmesh_proto.security.identity import (
    MALFORMED,
    ROLES,
    Principal,
    attribute,
    date,
    host_name,
    key_pem,
    load_key,
    p256,
    principal,
    read_pem,
    to_pem,
)

KEY_FILE = "authority.key"
RECORD_FILE = "issued.json"
REVOKED_FILE = "revoked.pem"
NAME_BYTES = 64  # the most that a certificate's common name holds

_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]|^(con|prn|aux|nul|com[0-9]|lpt[0-9]) *(\.|$)', re.IGNORECASE)
_RECORD_VERSION = 1
_AUTHORITY_DAYS = 20 * 365
_BACKDATE = timedelta(days=2)  # a machine whose clock is behind still accepts a new certificate


@dataclass(frozen=True)
class Issued(Principal):
    """One line of the authority's record. `revoked` is a Unix time."""

    revoked: float | None = None

    @property
    def status(self) -> str:
        if self.revoked is not None:
            return "revoked"
        return "expired" if self.expires < time.time() else "valid"


@dataclass
class Authority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    issued: list[Issued] = field(default_factory=list)

    @classmethod
    def create(cls) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        subject = _subject(f"gradmesh authority {secrets.token_hex(8)}")
        certificate = (
            _certificate_builder(subject, key.public_key(), _from_now(_AUTHORITY_DAYS), authority=True)
            .issuer_name(subject)
            .sign(key, hashes.SHA256())
        )
        return cls(key, certificate)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        try:
            pem = read_pem(Path(folder, KEY_FILE))
            record = json.loads(Path(folder, RECORD_FILE).read_bytes())
            if record["version"] == _RECORD_VERSION:
                issued = [Issued(**entry) for entry in record["certificates"]]
                return cls(load_key(pem), x509.load_pem_x509_certificate(pem), issued)
        except OSError as error:
            raise InputError(
                f"cannot read {error.filename}: {error.strerror}; `gradmesh certs init` makes an authority"
            ) from error
        except MALFORMED as error:
            raise InputError(f"the authority in {folder} is damaged; restore it from a backup") from error
        raise InputError(
            f"{Path(folder, RECORD_FILE)} has format {record['version']}, "
            f"and this gradmesh reads {_RECORD_VERSION}; upgrade gradmesh"
        )

    def save(self, folder: str | Path) -> None:
        """Write the key the first time, and the record every time. Never over another authority."""
        folder = private_folder(Path(folder))
        is_new = not os.path.lexists(folder / KEY_FILE)
        if not is_new and self.load(folder).certificate != self.certificate:
            raise InputError(f"{folder} already holds an authority; choose another folder")
        if is_new:
            for taken in (folder / RECORD_FILE, folder / REVOKED_FILE):
                refuse_existing(taken)
            write_new(folder / KEY_FILE, key_pem(self.key) + to_pem(self.certificate))
        record = {"version": _RECORD_VERSION, "certificates": [asdict(entry) for entry in self.issued]}
        with atomic(folder / RECORD_FILE, private=True) as file:
            file.write(json.dumps(record, indent=1).encode())

    def issue(self, name: str, role: str, days: float, *, renew: bool = False) -> bytes:
        """A whole identity: a new key, its certificate and the authority's."""
        key = ec.generate_private_key(ec.SECP256R1())
        return key_pem(key) + self._certify(key.public_key(), name, role, days, renew)

    def sign(self, request_pem: bytes, role: str, days: float, *, renew: bool = False) -> bytes:
        """What the author of a request appends to its key. Only its name and public key are taken."""
        try:
            asked = x509.load_pem_x509_csr(request_pem)
            name = attribute(asked.subject, NameOID.COMMON_NAME)
            key = p256(asked.public_key())
            if not asked.is_signature_valid:
                raise ValueError("bad signature")
        except MALFORMED as error:
            raise InputError(
                "the request is damaged, or is not a .csr file from `gradmesh certs request`"
            ) from error
        return self._certify(key, name, role, days, renew)

    def revoke(self, name: str) -> bytes:
        """Revoke every certificate of `name`. Returns the signed list of all that was ever revoked."""
        if all(entry.name != name for entry in self.issued):
            raise InputError(f"no certificate was issued to {name!r}; `gradmesh certs list` shows the names")
        self.issued = [
            replace(entry, revoked=entry.revoked or time.time()) if entry.name == name else entry
            for entry in self.issued
        ]
        crl = (
            x509.CertificateRevocationListBuilder()
            .issuer_name(self.certificate.subject)
            .last_update(datetime.now(UTC) - _BACKDATE)
            .next_update(self.certificate.not_valid_after_utc)
        )
        for entry in self.issued:
            if entry.revoked is not None:
                line = x509.RevokedCertificateBuilder(
                    entry.serial, datetime.fromtimestamp(entry.revoked, UTC)
                )
                crl = crl.add_revoked_certificate(line.build())
        return to_pem(crl.sign(self.key, hashes.SHA256()))

    def _certify(
        self, key: ec.EllipticCurvePublicKey, name: str, role: str, days: float, renew: bool
    ) -> bytes:
        if role not in ROLES:
            raise InputError(f"unknown role {role!r}; choose from {', '.join(ROLES)}")
        self._check_free(name, role, renew)
        expires = min(_from_now(min(days, _AUTHORITY_DAYS)), self.certificate.not_valid_after_utc)
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        certificate = to_pem(
            _certificate_builder(_subject(name, role), key, expires, authority=False)
            .issuer_name(self.certificate.subject)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(host_name(role, name))]), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(signer, critical=False)
            .sign(self.key, hashes.SHA256())
        )
        self.issued.append(Issued(**vars(principal(certificate))))
        return certificate + to_pem(self.certificate)

    def _check_free(self, name: str, role: str, renew: bool) -> None:
        """A name with a valid certificate is taken, except for a renewal in the same role."""
        for entry in self.issued:
            if entry.name == name and entry.status == "valid" and not (renew and entry.role == role):
                step = "pass --renew to renew it" if entry.role == role else "revoke it first"
                raise InputError(
                    f"an {entry.role} holds the name {name} until {date(entry.expires)}; "
                    f"choose another name, or {step}"
                )


def request(name: str) -> tuple[bytes, bytes]:
    """A new key, which stays at the site, and the request for its certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    asked = x509.CertificateSigningRequestBuilder().subject_name(_subject(name)).sign(key, hashes.SHA256())
    return key_pem(key), to_pem(asked)


def file_for(folder: Path, name: str, suffix: str) -> Path:
    """Where a member's file goes: inside `folder`, and clear of the authority's own on any file system."""
    if name.startswith(".") or "/" in name or "\\" in name or f"{name.casefold()}.pem" == REVOKED_FILE:
        raise InputError(
            f"{name!r} cannot name a file: choose one with no slash and no leading dot, other than 'revoked'"
        )
    if sys.platform == "win32" and _NOT_ON_WINDOWS.search(name):
        raise InputError(
            f'{name!r} cannot name a file on Windows: choose one without <>:"|?*, and no device like CON'
        )
    return folder / f"{name}{suffix}"


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and is never overwritten; move it away first")


def write_new(path: Path, content: bytes) -> None:
    """Write a file that was not there, for its owner alone."""
    refuse_existing(path)
    with atomic(path, private=True) as file:
        file.write(content)


def _subject(name: str, role: str = "") -> x509.Name:
    if not name.strip() or not name.isprintable() or len(name.encode()) > NAME_BYTES:
        raise InputError(f"{name[:80]!r} cannot be a name: use 1 to {NAME_BYTES} bytes of printable text")
    parts = {NameOID.ORGANIZATIONAL_UNIT_NAME: role, NameOID.COMMON_NAME: name}
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts.items() if value])


def _from_now(days: float) -> datetime:
    return datetime.now(UTC) + timedelta(days=days)


def _certificate_builder(
    subject: x509.Name, key: ec.EllipticCurvePublicKey, expires: datetime, *, authority: bool
) -> x509.CertificateBuilder:
    """What the authority's certificate and its members' have in common. Only the authority may certify."""
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(secrets.randbits(62) | 1 << 62)  # fits an int64 on the wire and in SQLite
        .not_valid_before(min(datetime.now(UTC), expires) - _BACKDATE)
        .not_valid_after(expires)
        .add_extension(x509.BasicConstraints(authority, path_length=0 if authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )
