"""Identities, the authority, and `gradmesh certs`."""

import argparse
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

import support
from gradmesh.cli.certs import register
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_proto.security.authority import Authority, request
from gradmesh_proto.security.identity import ROLES, Identity, key_pem, principal, to_pem

DAY = 86_400


def certs(*arguments):
    parser = argparse.ArgumentParser()
    register(parser.add_subparsers())
    args = parser.parse_args(["certs", *map(str, arguments)])
    args.run(args)


def member(authority, name, role="agent"):
    return Identity.parse(authority.issue(name, role, 30), role)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def pki(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    certs("init", "pki")
    return Path("pki")


@pytest.mark.parametrize("name", ["leeds", "São Paulo 2", "<script>", "a,OU=operator", "*", "é" * 32])
def test_any_printable_name_survives(name):
    identity = member(Authority.create(), name)
    holder = principal(identity.certificate)
    assert (holder.name, holder.role, holder.serial) == (name, "agent", identity.serial)
    assert holder.expires == pytest.approx(time.time() + 30 * DAY, abs=600)
    assert holder.serial < 2**63
    assert "PRIVATE" not in repr(identity)


@pytest.mark.parametrize("name", ["", " ", "a\nb", "a\0", "\x1b[2J", "é" * 33, "\udc80"])
def test_other_names_are_refused(name):
    with pytest.raises(InputError, match="cannot be a name"):
        Authority.create().issue(name, "agent", 1)


def test_each_fault_of_an_identity_has_its_own_line(tmp_path):
    authority = Authority.create()
    a, b, stranger = member(authority, "a"), member(authority, "b"), member(Authority.create(), "c")
    for message, pem in {
        "cannot read": None,
        "is not a key, a certificate and an authority": a.certificate + a.authority,
        "a key but no certificate": a.key,
        "has the role operator, and this needs agent": authority.issue("d", "operator", 1),
        "expired on": authority.issue("e", "agent", -1),
        "does not match its certificate": b.key + a.certificate + a.authority,
        "not signed by the authority": a.key + a.certificate + stranger.authority,
    }.items():
        path = tmp_path / "site.pem"
        if pem is not None:
            path.write_bytes(pem)
        with pytest.raises(NetworkError, match=message) as caught:
            Identity.load(path, "agent")
        assert str(path) in str(caught.value)
        assert "\n" not in str(caught.value)


def test_a_days_clock_skew_changes_nothing(monkeypatch):
    pem, now = Authority.create().issue("a", "agent", 30), time.time()
    for skew in (-DAY, DAY):
        monkeypatch.setattr(time, "time", lambda skew=skew: now + skew)
        identity = Identity.parse(pem, "agent")
        assert identity.verify(identity.certificate, b"", identity.sign(b"")).name == "a"
    monkeypatch.setattr(time, "time", lambda: now - 3 * DAY)
    with pytest.raises(NetworkError, match=r"not valid until .* clock"):
        Identity.parse(pem, "agent")


def test_openssl_agrees_that_the_chain_is_sound(tmp_path):
    identity = member(Authority.create(), "São Paulo")
    (tmp_path / "authority").write_bytes(identity.authority)
    for purpose in ("sslclient", "sslserver"):
        command = [support.program("openssl"), "verify", "-x509_strict", "-purpose", purpose]
        command += ["-attime", str(int(time.time()) - DAY), "-CAfile", tmp_path / "authority"]
        assert subprocess.run(command, input=identity.certificate, capture_output=True).returncode == 0


def test_a_signature_binds_signer_and_message(monkeypatch):
    authority = Authority.create()
    a, b, stranger = member(authority, "a"), member(authority, "b"), member(Authority.create(), "b")
    assert a.verify(b.certificate, b"hello", b.sign(b"hello")) == principal(b.certificate)
    for certificate, signature, message in [
        (b.certificate, b.sign(b"other"), "signature of b"),
        (b.certificate, a.sign(b"hello"), "signature of b"),
        (b.certificate, b"", "signature of b"),
        (stranger.certificate, stranger.sign(b"hello"), "another authority"),
        (a.authority, b"", "not one that"),
    ]:
        with pytest.raises(NetworkError, match=message):
            a.verify(certificate, b"hello", signature)
    monkeypatch.setattr(time, "time", lambda: b.expires + 1)
    with pytest.raises(NetworkError, match="certificate of b expired"):
        a.verify(b.certificate, b"hello", b.sign(b"hello"))


def test_a_member_cannot_act_as_the_authority():
    authority = Authority.create()
    a = member(authority, "a")
    impostor = Authority(ec.generate_private_key(ec.SECP256R1()), authority.certificate)
    forged = impostor.issue("b", "operator", 1)
    with pytest.raises(NetworkError, match="another authority"):
        a.check(forged)
    with pytest.raises(NetworkError, match="another authority"):
        a.revoked(impostor.revoke("b"))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(place=st.floats(0, 1, exclude_max=True), letter=st.sampled_from(b"ABPQgz09+/-\n\xff"))
@pytest.mark.filterwarnings("ignore")  # of odd serials and attribute lengths
def test_a_damaged_file_is_refused_in_our_words_or_means_the_same(place, letter):
    def damaged(pem):
        at = int(place * len(pem))
        return pem[:at] + bytes([letter]) + pem[at + 1 :]

    authority = Authority.create()
    a = member(authority, "a")
    for read, pem, meaning in [
        (lambda pem: Identity.parse(pem, None).name, a.key + a.certificate + a.authority, "a"),
        (a.check, a.certificate, principal(a.certificate)),
        (a.revoked, authority.revoke("a"), {a.serial}),
        (lambda pem: principal(authority.sign(pem, "agent", 1)).name, request("b")[1], "b"),
    ]:
        try:
            assert read(damaged(pem)) == meaning
        except (NetworkError, InputError) as error:
            assert "\n" not in str(error)


def test_adding_a_site_leaves_every_identity_as_it_was_and_all_is_private(pki):
    for role in ROLES:
        certs("issue", pki, role, "--role", role)
    before = contents(pki)
    certs("issue", pki, "new site", "--role", "agent")
    assert {name for name, now in contents(pki).items() if now != before.get(name)} == {
        "new site.pem",
        "issued.json",
    }
    new = Identity.load(pki / "new site.pem", "agent")
    assert [new.check(before[f"{role}.pem"]).role for role in ROLES] == list(ROLES)
    assert not any(path.stat().st_mode & 0o077 for path in [pki, *pki.iterdir()])


def test_a_refused_command_changes_nothing(pki):
    certs("issue", pki, "a", "--role", "agent")
    (pki / "a.pem").rename("a.pem")
    (pki / "notes.pem").write_text("mine")
    Path("climb.csr").write_bytes(request("../climb")[1])
    Path("a.csr").write_bytes(request("a")[1])
    before, beside = contents(pki), set(Path().iterdir())
    for command, message in [
        ("init pki", "already holds an authority"),
        ("issue pki a --role agent", "an agent holds the name a .* --renew"),
        ("issue pki a --role operator --renew", "revoke it first"),
        ("sign pki a.csr --role agent", "holds the name a"),
        ("issue pki notes --role agent", "notes.pem exists"),
        ("issue pki ../b --role agent", "cannot name a file"),
        ("issue pki Revoked --role agent", "cannot name a file"),
        ("sign pki climb.csr --role agent", "cannot name a file"),
        ("sign pki a.pem --role agent", "not a .csr file"),
        ("sign pki none.csr --role agent", "cannot read the request"),
        ("request a", "never overwritten"),
        ("revoke pki b", "no certificate was issued to 'b'"),
        ("list elsewhere", "certs init"),
    ]:
        with pytest.raises(InputError, match=message):
            certs(*command.split())
    assert contents(pki) == before
    assert set(Path().iterdir()) == beside


def test_a_site_keeps_its_key_and_renews_by_appending(pki, capsys):
    certs("request", "york", "--out", "site")
    key = Path("site/york.pem").read_bytes()
    for options in ([], ["--renew"]):
        certs("sign", pki, "site/york.csr", "--role", "agent", *options)
        with open("site/york.pem", "ab") as file:
            file.write((pki / "york.crt").read_bytes())
        assert Identity.load("site/york.pem", "agent").serial == Authority.load(pki).issued[-1].serial
    assert not any(key in content for content in contents(pki).values())
    assert not Path("site/york.pem").stat().st_mode & 0o077
    at_site, *at_authority = re.findall(r"fingerprint ([0-9a-f-]+)", capsys.readouterr().out)
    assert at_authority == [at_site, at_site]


def test_the_signer_decides_the_role_and_the_rights():
    key = ec.generate_private_key(ec.SECP256R1())
    greedy = (
        x509.CertificateSigningRequestBuilder()
        .subject_name(x509.Name.from_rfc4514_string("CN=york,OU=operator"))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    identity = Identity.parse(key_pem(key) + Authority.create().sign(to_pem(greedy), "agent", 1), None)
    extensions = x509.load_pem_x509_certificate(identity.certificate).extensions
    assert identity.role == "agent"
    assert not extensions.get_extension_for_class(x509.BasicConstraints).value.ca


def test_revoking_lists_every_certificate_of_a_name_and_frees_it(pki, capsys):
    for name in "abc":
        certs("issue", pki, name, "--role", "agent")
    certs("issue", pki, "a", "--role", "agent", "--renew")
    old, a, b, c = (Identity.load(pki / file, "agent") for file in ("a.pem.1", "a.pem", "b.pem", "c.pem"))
    certs("revoke", pki, "a")
    certs("issue", pki, "a", "--role", "operator", "--renew")
    certs("revoke", pki, "b")
    assert c.revoked((pki / "revoked.pem").read_bytes()) == {old.serial, a.serial, b.serial}
    assert c.revoked(b"") == frozenset()
    capsys.readouterr()
    certs("list", pki)
    assert [" ".join(line.split()[:3]) for line in capsys.readouterr().out.splitlines()[1:]] == [
        "a agent revoked",
        "b agent revoked",
        "c agent valid",
        "a agent revoked",
        "a operator valid",
    ]


def test_an_expired_certificate_frees_its_name():
    authority = Authority.create()
    authority.issue("a", "agent", -1)
    assert member(authority, "a").name == "a"


def test_commands_run_together_lose_nothing_from_the_record(pki):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: certs("issue", pki, name, "--role", "agent"), "abcdefgh"))
    assert sorted(entry.name for entry in Authority.load(pki).issued) == list("abcdefgh")


def test_a_newer_or_damaged_record_is_refused(pki):
    for record, message in [({"version": 2}, "has format 2"), ([], "damaged"), ({"version": 1}, "damaged")]:
        (pki / "issued.json").write_text(json.dumps(record))
        with pytest.raises(InputError, match=message):
            certs("list", pki)


def test_help_loads_nothing_heavy():
    script = "import sys, gradmesh.cli.certs; print(*{'cryptography', 'grpc', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
