"""Who may do what, and the rules of a site, which no job can loosen."""

import stat

import grpc
import numpy as np
import pytest

from faults import FOR_EVER, SHORT, Rig, bits
from faults import rig as rig
from federation import TWO_SITES, gradmesh, until
from gradmesh_agent.site import Site
from gradmesh_core.errors import InputError
from gradmesh_core.files import atomic
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto import channels
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity, host_name
from gradmesh_proto.v1 import link_pb2, operator_pb2

Code = grpc.StatusCode
SITES, THREE = ["a", "b"], ["a", "b", "strict"]
JOB = {"target": "y", "drop": "secret,few"}
STRICT = ["--columns", "x,kind,y", "--min-count", "10"]
PATH = {"topology": "path"}  # on which an end hears one site alone
JOIN, LINK = "ControlService/Join", "LinkService/Exchange"
OPERATOR = [
    f"OperatorService/{name}"
    for name in operator_pb2.DESCRIPTOR.services_by_name["OperatorService"].methods_by_name
]


def table(name):
    """60 rows. `few` is 0 but for one of site a's; a kind called after the site has seven."""
    rng = np.random.default_rng(len(name) + ord(name[0]))
    kinds = [f"only-{name}"] * 7 + ["red", "blue"] * 26 + [f"single-{name}"]
    lines = (
        f"{rng.normal():.4f},{kind},{rng.normal():.4f},{int(i == 3 and name == 'a')},{rng.integers(2)}\n"
        for i, kind in enumerate(kinds)
    )
    return "x,kind,secret,few,y\n" + "".join(lines)


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("trust")) as rig:
        for name in THREE:
            (rig.folder / f"{name}.csv").write_text(table(name))
        rig.add("strict", rig.folder / "strict.csv", *STRICT)
        rig.add_all({name: rig.folder / f"{name}.csv" for name in SITES}, *TWO_SITES)
        until(lambda: rig.states().get("strict") == "idle")
        rig.run(SITES, JOB)  # later jobs compare their rows with this one's, which takes rounds of its own
        yield rig


def answer(channel, method, request=b""):
    """How a call with one request ends: its code and details. On the wire, every call is a stream."""
    with channel:
        call = channel.stream_stream(f"/gradmesh_proto.v1.{method}")(iter([request]), timeout=60)
        return call.code(), call.details()


def hub(rig, identity):
    return channels.dial_blocking(identity, rig.address, "orchestrator")


def link(rig, identity, site, job=""):
    request = link_pb2.ExchangeRequest(frame={"job": job, "epoch": 1, "kind": link_pb2.Frame.KIND_RECEIPT})
    channel = channels.dial_blocking(identity, rig.inward[site].address, "agent", site)
    return answer(channel, LINK, request.SerializeToString())


def revoke(rig, name):
    with atomic(rig.pki / "revoked.pem") as file:
        file.write(rig.authority.revoke(name))


def test_each_call_needs_its_role(rig):
    everyone = [
        rig.identity(*who) for who in [("a", "agent"), ("hub", "orchestrator"), ("alice", "operator")]
    ]
    for caller in everyone:
        refusal = f"{caller.name} has the role {caller.role}, and this needs "
        for method, role in [(JOIN, "agent"), *((method, "operator") for method in OPERATOR)]:
            if caller.role != role:
                assert answer(hub(rig, caller), method) == (Code.PERMISSION_DENIED, refusal + role)
        if caller.role != "agent":
            assert link(rig, caller, "b") == (Code.PERMISSION_DENIED, refusal + "agent")


def test_no_certificate_or_another_authoritys_gets_no_call_through(rig):
    ours, other = rig.identity("alice", "operator").authority, Authority.create()
    doors = [
        (rig.address, host_name("orchestrator"), OPERATOR[0], "operator"),
        (rig.address, host_name("orchestrator"), JOIN, "agent"),
        (rig.inward["a"].address, host_name("agent", "a"), LINK, "agent"),
    ]
    for address, name, method, role in doors:
        stranger = Identity.parse(other.issue(method, role, 1), role)
        for shown in ((), (stranger.key, stranger.certificate)):
            options = [("grpc.default_authority", name), ("grpc.enable_http_proxy", 0)]
            channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(ours, *shown), options)
            assert answer(channel, method)[0] == Code.UNAVAILABLE


def test_a_link_is_taken_only_from_a_neighbour_that_the_job_names(rig):
    job = rig.training(rig.submit(SITES, JOB, FOR_EVER))
    refusal = Code.PERMISSION_DENIED, "strict is no neighbour in this job"
    assert link(rig, rig.identity("strict", "agent"), "a", job) == refusal
    assert rig.job(job).state == "running"


def test_a_name_cannot_be_claimed_twice(rig):
    job = rig.training(rig.submit(SITES, JOB, FOR_EVER))
    rig.commands["twin"] = [*rig.commands["a"], "--listen", "127.0.0.1:0", "--state", str(rig.state("twin"))]
    rig.start("twin")
    until(lambda: "another agent is running as a" in rig.log("twin"))
    rig.kill("twin")
    assert len(rig.events(job)) == 2 and rig.states()["a"] == "training"
    done = gradmesh(*rig.commands["a"][2:], "--listen", "127.0.0.1:0")
    assert done.returncode == 2 and "another service is using" in done.stderr


def test_a_revoked_operator_is_refused_even_after_the_list_is_lost(rig):
    bob = rig.identity("bob", "operator")
    assert answer(hub(rig, bob), "OperatorService/Cancel")[0] == Code.INVALID_ARGUMENT
    revoke(rig, "bob")
    refusal = Code.PERMISSION_DENIED, "the certificate of bob is revoked"
    until(lambda: answer(hub(rig, bob), "OperatorService/Cancel") == refusal)
    (rig.pki / "revoked.pem").unlink()
    rig.restart("hub")
    until(lambda: len(rig.states()) == 3)
    assert {answer(hub(rig, bob), method) for method in OPERATOR} == {refusal}


@pytest.mark.parametrize("in_sight", [True, False])
def test_revoking_a_site_ends_its_job_which_resumes_once_the_name_is_issued_again(rig, in_sight):
    """Out of sight, the site has dropped its control stream and the orchestrator has restarted."""
    expected, old = rig.run(SITES, JOB, SHORT), rig.identity("b", "agent")
    job = rig.caught("b", "round", 50, SITES, JOB, SHORT)
    if not in_sight:
        rig.control["b"].open = False
        rig.kill("hub")
    revoke(rig, "b")
    if not in_sight:
        rig.start("hub")
    error = rig.failure(job)
    assert error.exit_code == 4 and "the certificate of b is revoked" in str(error)
    assert link(rig, old, "a", job) == (Code.PERMISSION_DENIED, "the certificate of b is revoked")
    rig.control["b"].open = True
    rig.thaw("b")
    assert rig.processes["b"].wait(60) == 4 and "the certificate of b is revoked" in rig.log("b")

    rig.issue("b", "agent")
    rig.start("b")
    rig.connection.resume(job)
    assert bits(rig.wait(job)) == bits(expected)
    assert answer(hub(rig, old), JOIN)[0] == Code.PERMISSION_DENIED


def test_state_is_for_its_owner_alone(rig):
    job = rig.caught("a", "round", 50, SITES, JOB, SHORT)
    paths = [path for name in ("hub", "a") for path in (rig.state(name), *rig.state(name).rglob("*"))]
    assert {"orchestrator.sqlite-wal", "audit.jsonl", "rows.sqlite", "10.checkpoint", job} <= {
        path.name for path in paths
    }
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_site_logs_who_asked_for_what_and_how_it_ended(rig):
    job = rig.submit(THREE, JOB, l2=0.5)
    rig.wait(job)
    refused = rig.submit(["a", "strict"], JOB)
    rig.failure(refused)
    until(lambda: rig.audit("strict")[-1].get("status") == "failed")
    asked, ended, _, error, _ = rig.audit("strict")[-5:]
    assert (asked["job"], asked["operator"], asked["sites"]) == (job, "alice", THREE)
    assert asked["options"] == {"target": "y", "drop": ["secret", "few"], "l2": 0.5}
    assert (ended["job"], ended["status"]) == (job, "converged")
    assert error["job"] == refused and "--min-sites" in error["error"]


@pytest.mark.parametrize(
    ("sites", "options", "refusal"),
    [
        (["a"], {}, "site a: it joins only jobs of 2 sites or more"),
        (["a", "strict"], {}, "site strict: it joins only jobs of 3 sites or more"),
        (THREE, PATH | {"algorithm": "gt"}, "--masked-only"),
        (THREE, PATH | {"step": 0.1}, "--masked-only"),  # gossip that is chosen only after set-up
        (THREE, PATH | {"hidden": "2", "compress": "none"}, "--masked-only"),
        (THREE, PATH | {"objective": "pl", "target": None, "drop": None, "min_count": None}, "--masked-only"),
        (THREE, {"target": "secret"}, "site strict: there is no column secret; its columns are x, kind, y"),
        (THREE, {"drop": "few"}, "column secret is at a, b but not at strict"),
        (THREE, {"drop": "few", "categorical": "secret"}, "column secret is at a, b but not at strict"),
        (SITES, {"holdout": 0.99}, "--min-count"),  # one row left to train on
        (SITES, {"holdout": 0.02}, "--min-count"),  # one row scored
        (SITES, {"algorithm": "dsgd", "batch": 1}, "--min-count"),
        (SITES, {"target": "few"}, "--min-count"),
        (SITES, {"target": "few", "family": "linear"}, "--min-count"),
        (SITES, {"target": "few", "positive": "0"}, "--min-count"),
        (SITES, {"target": "kind", "positive": "single-a,single-b"}, "--min-count"),
        (SITES, {"target": "kind"}, "--min-count"),
        (SITES, {"target": "x", "family": "softmax"}, "--min-count"),
        (SITES, {"baseline": "kind=single-a"}, "has no level single-a"),
    ],
)
def test_a_job_cannot_loosen_a_sites_rules(rig, sites, options, refusal):
    error = rig.failure(rig.submit(sites, JOB, {"min_count": 1}, options))
    assert error.exit_code == 2 and refusal in str(error) and "single-b" not in str(error)


def test_no_option_names_a_rare_value_and_the_strictest_site_counts(rig):
    job = {"target": "y", "min_count": 1, "categorical": "x"}
    names = {"(intercept)", "kind=only-a", "kind=only-b", "kind=red", "secret"}
    assert set(rig.run(SITES, job).coefficients) == names
    assert set(rig.run(THREE, JOB, job).coefficients) == {"(intercept)", "kind=(rare)", "kind=red"}


def test_dropping_incomplete_rows_cannot_leave_too_few(rig):
    file = rig.folder / "a.csv"
    header, first, *rows = table("a").splitlines()
    file.write_text("\n".join([header, first, *(row[row.index(",") :] for row in rows)]))
    error = rig.failure(rig.submit(SITES, JOB, missing="drop"))
    file.write_text(table("a"))
    assert "site a" in str(error) and "--min-count" in str(error)


def test_a_job_cannot_pass_a_row_off_as_the_header(rig):
    """The reader finds a header by the names in the job, and a wrong name's error lists the columns."""
    cells = table("a").splitlines()[1].split(",")
    guess = {"target": "nothing", "drop": cells[0]}
    trusting = Site(lambda: rig.folder / "a.csv", Policy())
    assert cells[2] in trusting.open(Spec.of(guess)).columns
    assert str(rig.failure(rig.submit(SITES, guess))).endswith("its columns are x, kind, secret, few, y")


def test_hidden_columns_stay_hidden_from_doctor_and_from_errors(rig):
    found = {diagnosis.site: diagnosis for diagnosis in rig.connection.diagnose()}
    assert [column.name for column in found["strict"].columns] == ["x", "kind", "y"]
    assert "only-" not in str(found) and rig.audit("strict")[-1]["event"] == "examined"
    with pytest.raises(InputError) as caught:
        Site(lambda: rig.folder / "a.csv", columns=("x", "gone")).open(Spec())
    assert "secret" not in str(caught.value) and "gone" in caught.value.private
