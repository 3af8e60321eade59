"""A site's say, with real processes: `--operators`, `--approve` and `gradmesh approvals`."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from faults import FOR_EVER, HEART, Rig
from faults import rig as rig
from federation import HEART_ANSWER, gradmesh, hospitals, result_of, until
from fetching import self_signed
from gradmesh import Client
from support import program

SITES = list(hospitals())
OTHERS = [name for name in SITES if name != "va"]
WAITING = "waiting for va to approve it"


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    """va approves each job, and cleveland takes only those of alice and carol."""
    folder = tmp_path_factory.mktemp("approvals")
    rules = {"va": ["--approve"], "cleveland": ["--operators", "alice,carol"]}
    certificate, key = self_signed(folder)
    with Rig(folder, "--https-cert", certificate, "--https-key", key) as federation:
        for name, file in hospitals().items():
            (folder / f"{name}.csv").write_bytes(file.read_bytes())
            federation.add(name, folder / f"{name}.csv", *rules.get(name, ()))
        until(lambda: len(federation.states()) == 4)
        yield federation


def approvals(rig, *options):
    return result_of("approvals", "--state", rig.state("va"), *options)


def held(rig, job):
    until(lambda: f"job {job} of alice waits" in rig.log("va"), what="va to hold the job")
    return job


def test_a_job_waits_reads_nothing_blocks_nothing_and_runs_once_approved(rig):
    rows = rig.folder / "va.csv"
    hidden = rows.rename(rig.folder / "hidden")  # any read would now fail the job, or `doctor`
    job = held(rig, rig.connection.submit(rig.spec(HEART, grace=0), agents=4))
    assert rig.run(OTHERS, HEART).status == "converged"
    doctor = gradmesh("doctor", *rig.operator)
    assert doctor.returncode == 0 and "site va approves each job" in doctor.stdout
    assert WAITING in gradmesh("status", *rig.operator).stdout
    with Client(rig.pki / "alice.pem", rig.address) as client:
        assert client.status(job)["message"] == WAITING
    text = gradmesh("approvals", "--state", rig.state("va")).stdout
    for words in (job, "alice", ", ".join(SITES), 'logistic regression of the column "num"', "--grace 0"):
        assert words in text
    hidden.rename(rows)

    rig.kill("va")
    assert approvals(rig, "--approve", job) == {"job": job, "status": "approved"}
    rig.restart("hub")
    rig.start("va")
    assert rig.wait(job).coefficients == pytest.approx(HEART_ANSWER, abs=1e-6)
    events = [line["event"] for line in rig.audit("va") if line.get("job") == job]
    assert events[:3] == ["held", "approved", "asked"]


def test_the_operator_sees_why_a_job_was_denied(rig):
    job = held(rig, rig.submit(SITES, HEART))
    approvals(rig, "--deny", job, "--reason", "leave out age\x1b[2J")
    error = rig.failure(job)
    assert (str(error), error.exit_code) == ("site va: it denied the job: leave out age [2J", 2)
    again = gradmesh("approvals", "--state", rig.state("va"), "--approve", job)
    assert again.returncode == 2 and "is not waiting here" in again.stderr


def test_a_cancelled_job_leaves_the_list_of_a_site_that_was_away(rig):
    job = held(rig, rig.submit(SITES, HEART))
    rig.kill("va")
    rig.connection.cancel(job)
    assert [waiting["job"] for waiting in approvals(rig)["waiting"]] == [job]
    rig.start("va")
    until(lambda: not approvals(rig)["waiting"])


def test_a_site_refuses_an_operator_whom_it_does_not_name(rig):
    with Client(rig.issue("bob", "operator"), rig.address) as client:
        error = rig.failure(client.submit(sites=OTHERS, **HEART))
    assert str(error).startswith("site cleveland: bob is not among its --operators")
    asked = [line for line in rig.audit("cleveland") if line["event"] == "asked"]
    assert (asked[-1]["operator"], asked[-1]["verified"]) == ("bob", True)


def test_revoking_an_operator_stops_its_job(rig):
    with Client(rig.issue("carol", "operator"), rig.address) as client:
        job = rig.training(client.submit(sites=OTHERS, **HEART, **FOR_EVER))
    (rig.pki / "revoked.pem").write_bytes(rig.authority.revoke("carol"))
    assert "the certificate of carol is revoked" in str(rig.failure(job))


def test_an_orchestrator_restored_from_a_backup_cannot_run_an_ended_job_again(rig):
    rig.kill("hungarian")
    until(lambda: rig.states()["hungarian"] == "lost")
    job = rig.submit(OTHERS, HEART)
    rig.kill("hub")
    backup = {path: path.read_bytes() for path in rig.state("hub").glob("orchestrator.sqlite*")}
    rig.start("hub")
    rig.start("hungarian")
    assert rig.wait(job).status == "converged"
    until(lambda: not any((rig.state(name) / "jobs" / job).exists() for name in OTHERS))
    rig.kill("hub")
    for path, content in backup.items():
        path.write_bytes(content)
    rig.start("hub")
    assert "the job has ended here" in str(rig.failure(job))


def test_the_printed_link_opens_the_dashboard_over_https_and_it_says_who_is_awaited(rig):
    held(rig, rig.submit(SITES, HEART))
    link = re.findall(r"dashboard: (https://\S+)", rig.log("hub"))[-1]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(ignore_https_errors=True)
        assert page.goto(link.partition("?")[0]).status == 401
        page.goto(link)
        expect(page.locator("#banner")).to_contain_text(WAITING, timeout=60_000)
        (cookie,) = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"]


def test_bad_options_are_one_line(rig):
    agent = rig.commands["cleveland"][2:]
    for arguments, cause in [
        ([*agent, "--operators", ""], "names no one"),
        ([*agent, "--https-cert", "a.pem"], "give all of"),
        (["approvals", "--state", rig.folder / "absent"], "no agent's --state"),
        (["approvals", "--state", rig.state("va"), "--reason", "no"], "goes with --deny"),
    ]:
        done = gradmesh(*arguments)
        assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1
