"""An operator's commands when the orchestrator stalls, is full, is damaged or has an expired certificate."""

import re
import sqlite3
import threading
from contextlib import closing

import pytest

from faults import HEART, Rig
from faults import rig as rig
from federation import HEART_JOB, Standing, free_port, gradmesh, hospitals, result_of, until
from fetching import get
from gradmesh import Client
from gradmesh.remote import connection
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_orchestrator.store import Job, Store

STALL = 7  # seconds: longer than a command waits for an orchestrator that is down
NOWHERE = ["x", "y", "z"]  # sites that never join


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("operating")) as rig:
        rig.status()
        yield rig


def stall(rig):
    rig.freeze("hub")
    threading.Timer(STALL, rig.thaw, ["hub"]).start()


def queued(rig):
    return [job.job for job in rig.status().jobs if job.state == "queued"]


def before_submit(client, action):
    """Act once, when the orchestrator has answered and is about to be sent the job."""
    stub = client._connection.stub
    submit = stub.Submit

    def first_call(*arguments, **options):
        stub.Submit = submit
        action()
        return submit(*arguments, **options)

    stub.Submit = first_call


@pytest.fixture
def client(rig):
    with Client(rig.pki / "alice.pem", rig.address) as client:
        yield client


def test_submit_outlasts_a_stall_before_it_connects(rig):
    stall(rig)
    done = gradmesh("submit", *rig.operator, "--agents", 3, *HEART_JOB, "--detach")
    assert (done.returncode, done.stdout.split()) == (0, queued(rig))


def test_submit_outlasts_a_stall_with_the_job_on_its_way(rig, client):
    before_submit(client, lambda: stall(rig))
    assert [client.submit(sites=NOWHERE, **HEART)] == queued(rig)


def test_a_job_that_is_never_confirmed_is_named_with_the_way_to_ask(rig, client, monkeypatch):
    monkeypatch.setattr(connection, "STALL", 1)
    before_submit(client, lambda: rig.freeze("hub"))
    with pytest.raises(NetworkError, match="may be queued") as caught:
        client.submit(sites=NOWHERE, **HEART)
    rig.thaw("hub")
    (job,) = re.findall(r"`gradmesh status (\S+)`", str(caught.value))
    answer = gradmesh("status", *rig.operator, job)
    assert "queued" in answer.stdout if job in queued(rig) else f"there is no job '{job}'" in answer.stderr


def test_a_job_that_was_never_sent_is_not_in_doubt(rig):
    closed = f"127.0.0.1:{free_port()}"
    with Client(rig.pki / "alice.pem", closed) as client, pytest.raises(NetworkError, match="refused"):
        client._connection.submit(rig.spec(HEART), 3, patience=0.5)


def test_cancel_and_status_count_every_job(tmp_path):
    with Standing(tmp_path) as hub, Client(hub.pki / "alice.pem", hub.address) as client:
        hub.status()
        hub.kill("hub")
        with closing(Store(hub.state("hub"))) as store:
            for number in range(1000):
                store.save(Job(f"job-{number}", "alice", {}, 3, NOWHERE, 0.0))
        hub.start("hub")
        hub.status()
        assert "1,000 jobs are queued" in gradmesh("cancel", *hub.operator).stderr
        assert gradmesh("status", *hub.operator).stdout.endswith("older jobs: 980 queued\n")
        assert client.status("job-500")["state"] == "queued"
        with pytest.raises(InputError, match="no job 'job-1000'"):
            client.status("job-1000")


def test_damage_on_disk_costs_only_the_jobs_that_it_touches(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add_all(hospitals())
        flipped, spoiled, whole = (rig.submit(hospitals(), HEART) for _ in range(3))
        model, _, _ = map(rig.wait, (flipped, spoiled, whole))
        waiting = rig.submit(NOWHERE, HEART)
        rig.kill("hub")
        path = rig.state("hub") / "orchestrator.sqlite"
        with closing(sqlite3.connect(path)) as db, db:
            (piece,) = db.execute("SELECT piece FROM results WHERE id = ?", [flipped]).fetchone()
            at = piece.index(model.parameters.tobytes()) + 7  # the byte with the first one's sign
            piece = piece[:at] + bytes([piece[at] ^ 0x80]) + piece[at + 1 :]
            db.execute("UPDATE results SET piece = ? WHERE id = ?", [piece, flipped])
            db.execute("UPDATE jobs SET record = 'x' || record WHERE id IN (?, ?)", [spoiled, waiting])
        rig.start("hub")
        rig.status()
        for job, part in ((flipped, "result"), (spoiled, "record"), (waiting, "record")):
            done = gradmesh("result", *rig.operator, job, "--quiet")
            cause = f"the {part} of job {job} was damaged on the orchestrator's disk; submit the job anew"
            assert (done.returncode, done.stderr) == (2, f"gradmesh: {cause}\n")
        assert result_of("result", *rig.operator, whole)["coefficients"] == model.coefficients
        assert rig.run(hospitals(), HEART).coefficients == model.coefficients
        assert "Traceback" not in rig.log("hub")


def test_an_orchestrator_is_not_ready_once_its_certificate_has_expired(tmp_path):
    with Standing(tmp_path) as hub:
        hub.status()
        hub.kill("hub")
        (hub.pki / "hub.pem").write_bytes(hub.authority.issue("hub", "orchestrator", 10 / 86400, renew=True))
        hub.start("hub")
        until(lambda: get(hub.http, "/readyz").status == 200)
        until(lambda: get(hub.http, "/readyz").status == 503)
        assert get(hub.http, "/healthz").status == 200
