"""What a site takes from an orchestrator: only what an operator signed, once, and as the site approved it."""

import json
import random
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import pytest

from gradmesh.inputs.request import spec_of
from gradmesh.present.consent import in_words, job_text
from gradmesh_agent import database, register
from gradmesh_agent.consent import JOB_DAYS, Consent
from gradmesh_agent.site import Site
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import option
from gradmesh_proto.consent import JobTerms, VisitTerms, sign
from gradmesh_proto.security.authority import Authority
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1 import control_pb2 as pb

SITES = ["a", "b", "c"]
OPTIONS = {"target": "y", "drop": ["id"], "l2": 0.1}
AUTHORITY = Authority.create()


def member(name, role, days=1, authority=AUTHORITY):
    return Identity.parse(authority.issue(name, role, days), role)


SITE = member("a", "agent")
ALICE = member("alice", "operator")
BOB = member("bob", "operator")


def signed(by=ALICE, options=OPTIONS, sites=SITES, agents=0, age=0):
    return sign(by, JobTerms.of("job", Spec.of(options), agents, sites, time.time() - age))


def consent(state, operators=(), approve=False):
    return Consent(SITE, Site(lambda: None), state, operators, approve)


def run(site, signature, options=OPTIONS, sites=SITES, job="job", revoked=()):
    prepare = pb.Prepare(job=job, epoch=1, operator="its word", spec=json.dumps(options), signed=signature)
    return [signer.name for signer in site.admit(prepare, sites, revoked)]


def ask(site, signature, sites=SITES):
    site.ask(pb.Ask(job="job", signed=signature, sites=sites), ())
    return site.decisions()


def logged(state):
    return [json.loads(line) for line in (state / "audit.jsonl").read_text().splitlines()]


def test_the_log_has_the_name_that_signed(tmp_path):
    assert run(consent(tmp_path), signed()) == ["alice"]
    (line,) = logged(tmp_path)
    assert (line["operator"], line["verified"], line["options"]) == ("alice", True, OPTIONS)


@pytest.mark.parametrize(
    "change",
    [
        {"job": "other"},
        {"options": OPTIONS | {"l2": 0.2}},
        {"options": OPTIONS | {"min_count": 1}},
        {"options": {"target": "y", "l2": 0.1}},
        {"sites": ["a", "b", "d"]},
        {"sites": ["a", "c", "b"]},
        {"sites": ["a", "b"]},
    ],
)
def test_a_job_that_differs_from_the_signed_one_is_refused(tmp_path, change):
    with pytest.raises(InputError, match="not the one that alice signed"):
        run(consent(tmp_path), signed(), **change)


def test_a_job_for_any_sites_has_that_many_and_then_keeps_them(tmp_path):
    signature = signed(sites=[], agents=3)
    for sites in (["a", "b"], ["a", "b", "b"], ["a", "b", "c", "d"], ["b", "c", "d"]):
        with pytest.raises(InputError, match="not the one"):
            run(consent(tmp_path), signature, sites=sites)
    assert run(consent(tmp_path), signature) == run(consent(tmp_path), signature)
    with pytest.raises(InputError, match="other options, sites or operator"):
        run(consent(tmp_path), signature, sites=["a", "b", "d"])


def test_only_an_operator_of_our_authority_in_force_can_sign(tmp_path, monkeypatch):
    site = consent(tmp_path)
    for signature, cause in [
        (None, "no operator's signature"),
        (signed(member("hub", "orchestrator")), "has the role orchestrator"),
        (signed(SITE), "has the role agent"),
        (signed(member("alice", "operator", authority=Authority.create())), "another authority"),
        (sign(ALICE, VisitTerms(time.time())), "another kind"),
        (signed(age=(JOB_DAYS + 1) * 86400), "not signed within"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(site, signature)
    with pytest.raises(InputError, match="alice is revoked"):
        run(site, signed(), revoked={ALICE.serial})
    monkeypatch.setattr(time, "time", lambda: ALICE.expires + 1)
    with pytest.raises(InputError, match="alice expired"):
        run(site, signed())


def test_any_changed_bit_of_the_terms_or_the_signature_is_refused(tmp_path):
    rng = random.Random(0)
    for field in ("terms", "signature") * 50:
        signature = signed()
        data = bytearray(getattr(signature, field))
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        setattr(signature, field, bytes(data))
        with pytest.raises(InputError, match="does not match"):
            run(consent(tmp_path), signature)


def test_a_site_that_names_its_operators_takes_no_others_job_or_visit(tmp_path):
    site = consent(tmp_path, operators=["alice"])
    with pytest.raises(InputError, match="bob is not among its --operators"):
        run(site, signed(BOB))
    with pytest.raises(InputError, match="bob is not among"):
        site.admit_visit(pb.Probe(signed=sign(BOB, VisitTerms(time.time()))), ())
    assert run(site, signed()) == ["alice"]


def test_a_visit_is_signed_fresh_and_answered_once(tmp_path):
    site = consent(tmp_path)
    visit = pb.Probe(signed=sign(ALICE, VisitTerms(time.time())))
    site.admit_visit(visit, ())
    for probe in (visit, pb.Probe(), pb.Probe(signed=signed()), pb.Probe(signed=sign(ALICE, VisitTerms(0)))):
        with pytest.raises((InputError, NetworkError)):
            site.admit_visit(probe, ())
    assert [(line["event"], line["operator"]) for line in logged(tmp_path)] == [("examined", "alice")]


def test_an_ended_job_never_runs_again(tmp_path):
    signature = signed()
    run(consent(tmp_path), signature)
    consent(tmp_path).end("job", "converged")
    with pytest.raises(InputError, match="has ended here"):
        run(consent(tmp_path), signature)
    (decision,) = ask(consent(tmp_path, approve=True), signature)
    assert not decision.approved and "has ended here" in decision.error


@pytest.mark.parametrize("was_signed", [False, True])
def test_only_a_job_that_began_unsigned_resumes_unsigned_and_only_until_it_ends(tmp_path, was_signed):
    if was_signed:
        run(consent(tmp_path), signed())
    (tmp_path / "jobs" / "job").mkdir(parents=True)
    (tmp_path / "jobs" / "job" / "start").touch()
    site = consent(tmp_path, operators=["alice"], approve=True)
    if not was_signed:
        assert ask(site, None)[0].approved and run(site, None) == []
        assert logged(tmp_path)[-1]["verified"] is False
        site.end("job", "converged")
    with pytest.raises(InputError, match="no operator's signature"):
        run(site, None)


def test_an_approval_is_needed_and_holds_for_the_one_signed_job(tmp_path):
    site = consent(tmp_path, approve=True)
    signature = signed(sites=[], agents=3)
    for _ in ("before it is asked", "while it waits"):
        with pytest.raises(NetworkError, match="has not approved"):
            run(site, signature)
        assert ask(site, signature) == []
    site.register.decide("job", register.APPROVED, "", "root")
    assert [decision.approved for decision in site.decisions()] == [True]
    site = consent(tmp_path, approve=True)
    other = {"target": "id"}
    for changed in (
        {"signature": signed(options=other), "options": other},
        {"signature": signed(BOB, sites=[], agents=3)},
        {"signature": signature, "sites": ["a", "b", "d"]},
    ):
        with pytest.raises(InputError, match="other options, sites or operator"):
            run(site, **changed)
    assert run(site, signature) == ["alice"]


def test_a_denial_stands_without_approve_and_no_decision_goes_unlogged(tmp_path):
    site = consent(tmp_path, approve=True)
    ask(site, signature := signed())
    log = tmp_path / "audit.jsonl"
    log.unlink()
    log.mkdir()
    with pytest.raises(NetworkError, match="cannot write"):
        site.register.decide("job", register.APPROVED, "", "root")
    log.rmdir()
    site.register.decide("job", register.DENIED, "no", "root")
    with pytest.raises(InputError, match="denied the job: no"):
        run(consent(tmp_path), signature)


def test_no_one_is_asked_about_a_job_that_the_rules_refuse(tmp_path):
    site = consent(tmp_path, approve=True)
    (decision,) = ask(site, signed(sites=["a"]), sites=["a"])
    assert "--min-sites" in decision.error and not site.register.waiting()


@pytest.mark.parametrize("version", range(1, database.VERSION + 1))
def test_an_earlier_register_opens_and_a_newer_one_is_refused(tmp_path, version):
    stored = Path(__file__).parents[1] / "stored" / f"register-{version}.sqlite"
    shutil.copy(stored, tmp_path / register.FILE)
    jobs = register.Register(tmp_path)
    assert jobs.waiting()["job"].operator == "alice" and jobs.entry("old").state == register.ENDED
    with closing(sqlite3.connect(jobs.path)) as file:
        file.execute(f"PRAGMA user_version = {database.VERSION + 1}")
    with pytest.raises(NetworkError, match="newer gradmesh"):
        jobs.entry("job")


# The fields that cannot hold just any word: what is given, and the line that the approver must see.
PARSED = {
    "formula": ({"formula": "y ~ log(odd)"}, '--formula "y ~ log(odd)"'),
    "where": ({"where": "odd > 1"}, '--where "odd > 1"'),
    "define": ({"define": "odd = 2 * x"}, '--define ["odd = 2 * x"]'),
    "kind": ({"kind": "describe"}, '--kind "describe"'),
    "tuned": ({"l1": "cv"}, '--l1 "cv"'),
}


@pytest.mark.parametrize(("options", "shown"), PARSED.values(), ids=PARSED)
def test_the_person_who_approves_sees_expressions_as_text(options, shown):
    (line,) = in_words(spec_of(options), ())["options"]
    assert line.startswith(shown)


@pytest.mark.parametrize("name", [item.name for item in fields(Spec) if item.name not in PARSED])
def test_no_option_is_hidden_from_the_person_who_approves(name):
    default = getattr(Spec(), name)
    value = not default if isinstance(default, bool) else ("odd",) if isinstance(default, tuple) else "odd"
    (line,) = in_words(Spec(**{name: value}), ())["options"]
    assert line.startswith(str(option(name, off=value is False)))
    assert isinstance(value, bool) or '"odd"' in line


@pytest.mark.parametrize(
    ("options", "gossips"),
    [({}, False), ({"algorithm": "lbfgs"}, False), ({"step": 0.1}, True), ({"hidden": "4"}, True)],
)
def test_the_words_say_whether_a_job_gossips(options, gossips):
    assert ("neighbours" in in_words(Spec.of(options), ())["leaves"]) == gossips


def test_users_text_cannot_move_the_cursor_or_forge_a_line():
    odd = "x\x1b[2J\u202e\x9b\n  asked by  carol" + " " * 200 + "job other"
    words = in_words(Spec.of({"target": odd, "drop": [odd], "algorithm": odd}), [odd])
    job = {"job": "job", "operator": odd, "signed": "", "sites": [odd], "graph": odd, "words": words}
    lines = job_text(job).split("\n")
    assert all(line.isprintable() for line in lines)
    assert [sum(line.startswith(start) for line in lines) for start in ("job", "  asked by")] == [1, 1]
