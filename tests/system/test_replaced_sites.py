"""An agent that takes another's place in mid-job, or tries to."""

import shutil

import pytest

from faults import FOR_EVER, HEART, SHORT, Rig
from faults import rig as rig
from federation import TWO_SITES, gradmesh, hospitals
from gradmesh_agent.consent import Consent
from gradmesh_agent.site import Site
from gradmesh_core.errors import InputError
from gradmesh_proto.v1.control_pb2 import Prepare

SITES = ["cleveland", "hungarian"]


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("replaced")) as rig:
        files = {name: shutil.copy(hospitals()[name], rig.folder / f"{name}.csv") for name in SITES}
        rig.add_all(files, *TWO_SITES, "--min-count", "1")
        rig.expected = rig.run(SITES, HEART, SHORT)
        yield rig


def interrupted(rig):
    """A job that has trained for a while, and has lost cleveland."""
    job = rig.caught("cleveland", "round", 100, SITES, HEART, SHORT)
    rig.kill("cleveland")
    return job


def test_other_data_with_an_empty_state_is_refused_by_name_and_the_same_data_is_taken(rig):
    job = interrupted(rig)
    file = rig.folder / "cleveland.csv"
    rows = file.read_text()
    file.write_text(rows.replace("63", "64", 1))
    shutil.rmtree(rig.state("cleveland"))
    rig.restart("hub")
    rig.start("cleveland")
    rig.failure(job)
    done = gradmesh("result", *rig.operator, job)
    assert done.returncode == 2 and "site cleveland: its data or its rules have changed" in done.stderr
    file.write_text(rows)
    rig.connection.resume(job)
    assert rig.wait(job).coefficients == rig.expected.coefficients


def test_a_new_key_is_taken_with_the_sites_state_and_refused_without(rig):
    job = interrupted(rig)
    rig.authority.issued.clear()
    rig.issue("cleveland", "agent")
    aside = rig.state("cleveland").rename(rig.folder / "aside")
    rig.start("cleveland")
    error = rig.failure(job)
    assert error.exit_code == 2 and str(error).startswith("site cleveland: it has a new key and none of")
    rig.kill("cleveland")
    shutil.rmtree(rig.state("cleveland"))
    aside.rename(rig.state("cleveland"))
    rig.start("cleveland")
    rig.connection.resume(job)
    assert rig.wait(job).coefficients == rig.expected.coefficients


def test_a_signed_job_cannot_pass_for_an_old_unsigned_one_once_the_register_is_lost(rig):
    job = interrupted(rig)
    state = rig.state("cleveland")
    (state / "register.sqlite").unlink()
    consent = Consent(rig.identity("cleveland", "agent"), Site(lambda: None), state, (), False)
    with pytest.raises(InputError, match="submit the job anew"):
        consent.admit(Prepare(job=job, spec="{}"), SITES, ())
    rig.start("cleveland")
    assert rig.wait(job).coefficients == rig.expected.coefficients


def test_a_second_agent_with_the_same_identity_exits_4_and_the_job_never_notices(rig, tmp_path):
    job = rig.training(rig.submit(SITES, HEART, FOR_EVER))
    identity = ["--identity", rig.pki / "cleveland.pem", "--orchestrator", rig.address]
    done = gradmesh("agent", *identity, "--data", hospitals()["va"], "--dial-only", "--state", tmp_path)
    assert done.returncode == 4 and "another agent is running as cleveland" in done.stderr
    assert rig.job(job).state == "running" and not any("went back" in text for text in rig.events(job))
