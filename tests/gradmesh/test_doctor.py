"""`gradmesh doctor` on real federations, sound and broken. Firewalls are in test_machines.py."""

import re
import sys

import pytest

from federation import GRADMESH, Standing, free_port, gradmesh, until
from gradmesh_proto.security.authority import Authority

ROWS = "age,ward,outcome\n" + "".join(f"{30 + i},{'ab'[i % 2]},{i % 3 % 2}\n" for i in range(20))
OLD_AND_EARLY = """
import time, gradmesh_core
gradmesh_core.VERSION = "0.0.1"
time.time = lambda now=time.time: now() + 3600
from gradmesh.cli import main
main()
"""


def add(federation, name, *options):
    (federation.folder / f"{name}.csv").write_text(ROWS)
    federation.add(name, federation.folder / f"{name}.csv", *options)


def joined(federation, count):
    until(lambda: list(federation.states().values()) == ["idle"] * count, what="the agents to join")


def said(done, kind):
    return re.findall(rf"(?m)^{kind} +(.*)", done.stdout)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with Standing(tmp_path_factory.mktemp("sound")) as federation:
        add(federation, "leeds")
        add(federation, "york", "--dial-only")
        joined(federation, 2)
        yield federation


def test_a_sound_federation_has_no_fault_and_no_note(sound):
    done = gradmesh("doctor", *sound.operator, "--sites", "york,leeds")
    assert (done.returncode, done.stderr, said(done, "(?:note|FAULT)")) == (0, "", [])
    assert float(re.search(r"link leeds - york: round trip (\S+) ms", done.stdout)[1]) > 0
    assert "only dials out, and has 20 rows" in done.stdout
    assert "all 2 sites have the same 3 columns" in done.stdout
    assert '"event": "examined", "operator": "alice"' in (sound.state("york") / "audit.jsonl").read_text()


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        (ROWS.replace("ward", "bay"), "column ward is at leeds but not at york"),
        (
            ROWS.replace(",a,", ",1,").replace(",b,", ",2,"),
            "column ward is coded a/b at leeds but 1/2 at york",
        ),
        (
            ROWS.replace(",1\n", ",2\n").replace(",0\n", ",1\n"),
            "column outcome is coded 0/1 at leeds but 1/2",
        ),
        (
            ROWS.replace(",a,", ",alder,").replace(",b,", ",birch,"),
            "column ward is coded a/b at leeds but alder",
        ),
        (re.sub(r"(?m)^\d", "MARKER", ROWS), "column age is text at york but numbers at leeds"),
        (ROWS.replace("33,", "MARKER,"), "site york: column age holds numbers, but its cell on line 5"),
        (ROWS + "MARKER,a,1,MARKER\n", "site york: .*line 22"),
        ("", "site york: .*york.csv"),
    ],
    ids=["name", "coding", "shifted", "abbreviated", "kind", "cell", "ragged", "empty"],
)
def test_a_fault_in_the_data_is_named_with_no_cell(sound, rows, fault):
    (sound.folder / "york.csv").write_text(rows)
    done = gradmesh("doctor", *sound.operator)
    (sound.folder / "york.csv").write_text(ROWS)
    assert done.returncode == 2 and re.match(fault, said(done, "FAULT")[0]), done.stdout
    assert "MARKER" not in done.stdout + done.stderr and done.stderr.count("\n") == 1


def test_spellings_of_yes_and_no_are_no_fault(sound):
    (sound.folder / "york.csv").write_text(ROWS.replace(",1\n", ",Yes\n").replace(",0\n", ",No\n"))
    done = gradmesh("doctor", *sound.operator)
    (sound.folder / "york.csv").write_text(ROWS)
    assert done.returncode == 0, done.stdout


def test_the_way_to_the_orchestrator(sound, tmp_path):
    (tmp_path / "stranger.pem").write_bytes(Authority.create().issue("bob", "operator", 365))
    (tmp_path / "expired.pem").write_bytes(sound.authority.issue("carol", "operator", -1))
    alice, leeds = sound.pki / "alice.pem", sound.status().sites[0].address
    for identity, address, cause in [
        (alice, f"127.0.0.1:{free_port()}", "the connection was refused"),
        (alice, leeds, "it is the agent leeds, not the orchestrator"),
        (tmp_path / "stranger.pem", sound.address, "another authority"),
        (tmp_path / "expired.pem", sound.address, "expired on"),
    ]:
        done = gradmesh("doctor", "--identity", identity, "--orchestrator", address)
        assert done.returncode == 4 and cause in done.stderr, done.stderr


def test_a_site_can_check_its_own_identity_beside_its_running_agent(sound):
    def doctor(identity):
        return gradmesh("doctor", "--identity", identity, "--orchestrator", sound.address)

    assert doctor(sound.pki / "leeds.pem").returncode == 0
    hull = sound.issue("hull", "agent")
    (sound.pki / "revoked.pem").write_bytes(sound.authority.revoke("hull"))
    until(lambda: "revoked" in sound.log("hub"))
    done = doctor(hull)
    assert done.returncode == 4 and "the certificate of hull is revoked" in done.stderr
    assert sound.states() == {"leeds": "idle", "york": "idle"}


def test_every_fault_of_a_broken_federation_is_named(tmp_path):
    with Standing(tmp_path) as federation:
        federation.status()
        assert "no site has joined" in gradmesh("doctor", *federation.operator).stderr
        nowhere = f"127.0.0.1:{free_port()}"
        add(federation, "hull", "--advertise", nowhere)
        add(federation, "leeds", "--dial-only")
        add(federation, "york", "--dial-only")
        federation.kill("york")
        (federation.pki / "york.pem").write_bytes(federation.authority.issue("york", "agent", 10, renew=True))
        federation.commands["york"][: len(GRADMESH)] = sys.executable, "-c", OLD_AND_EARLY
        federation.start("york")
        joined(federation, 3)

        done = gradmesh("doctor", *federation.operator, "--sites", "hull,bath")
        assert done.returncode == 4 and done.stderr.endswith("(and 2 more)\n")
        for kind, finding in [
            ("FAULT", "site bath has not joined"),
            ("FAULT", f"link hull - leeds is down: leeds to hull: cannot connect to {nowhere}: .* refused"),
            ("note", f"no site can dial hull at {nowhere}; .* --advertise"),
            ("note", "leeds and york both only dial out"),
            ("note", "site york runs 0.0.1, and the orchestrator"),
            ("note", "the certificate of site york has 10 days left; renew it"),
            ("note", r"the clock of site york is \+3[56]\d\d s"),
        ]:
            assert any(re.match(finding, line) for line in said(done, kind)), done.stdout

        federation.kill("hull")
        until(lambda: federation.states()["hull"] == "lost")
        lost, closed = said(gradmesh("doctor", *federation.operator), "FAULT")
        assert lost == "site hull is lost" and closed.startswith("every site only dials out")


@pytest.mark.parametrize("wildcard", ["0.0.0.0:7401", "[::]:7401"])
def test_a_wildcard_cannot_be_advertised(sound, tmp_path, wildcard):
    options = ["--identity", sound.pki / "leeds.pem", "--orchestrator", sound.address, "--state", tmp_path]
    options += ["--data", sound.folder / "leeds.csv", "--listen", "127.0.0.1:0"]
    done = gradmesh("agent", *options, "--advertise", wildcard)
    assert done.returncode == 2 and f"no one can dial {wildcard}" in done.stderr
