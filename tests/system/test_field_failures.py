"""Failures that users of other federated systems report, each by its row in our list of them.

Rows 3 and 17 are with the tests of recovery and chaos, 21 with privacy, and 12 and 26 with the frames.
Rows 23 and 24 are with the certificates and channels, which also pin the gRPC options behind 6, 8 and 11.
"""

import asyncio
import contextlib
import gc
import json
import os
import socket
import subprocess
import time
import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import psutil
import pytest

from faults import FOR_EVER, HEART, SHORT, Rig, bits
from faults import rig as rig
from federation import (
    GRADMESH,
    HEART_ANSWER,
    HEART_JOB,
    TWO_SITES,
    free_port,
    gradmesh,
    hospitals,
    is_alive,
    result_of,
    until,
)
from gradmesh.local.simulation import simulate
from gradmesh_agent.agent import Agent
from gradmesh_agent.site import Site
from gradmesh_core.jobs.policy import Policy
from gradmesh_core.jobs.result import Result
from gradmesh_proto import channels
from gradmesh_proto.security import authority

SITES = ["cleveland", "hungarian"]
LAX = [*TWO_SITES, "--min-count", "1"]  # of two hospitals, the rules would leave out rows of a secret choice
STALLING = '''
import pathlib, time
import numpy as np

class Bowl:
    """A quick objective, but for one gradient that lasts for as long as the file `stall` exists."""
    start, rows = np.zeros(3), 10

    def __init__(self, data):
        self.stall, self.calls = pathlib.Path(data).with_suffix(".stall"), 0
        self.centre = np.arange(3) + len(pathlib.Path(data).stem)

    def value(self, x):
        return np.square(x - self.centre).sum() / 2

    def gradient(self, x, sample=None):
        self.calls += 1
        while self.calls == 60 and self.stall.exists():
            self.stall.write_text("stalled")
            while self.stall.exists():
                time.sleep(0.01)
        return x - self.centre
'''


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("field")) as rig:
        (plugin := rig.folder / "bowl.py").write_text(STALLING)
        files = {name: rig.folder / f"{name}.csv" for name in SITES}
        for name, file in files.items():
            file.write_bytes(hospitals()[name].read_bytes())
        rig.add_all(files, *LAX, "--plugin", f"bowl={plugin}:Bowl")
        yield rig


def test_rows_1_6_7_a_frozen_site_is_lost_but_a_busy_one_is_slow_and_an_idle_one_stays(rig):
    """All three at once, as each takes the 12 s in which keepalive gives up on a peer."""
    job = {"objective": "bowl", "algorithm": "gt", "step": 0.01, "tol": 0, "iterations": 100, "grace": 1}
    rig.add_all({"frozen": hospitals()["va"], "idle": hospitals()["va"]})
    expected, stall = rig.run(SITES, job), rig.folder / "cleveland.stall"
    stall.touch()
    busy = rig.submit(SITES, job)
    until(stall.read_text)
    began = time.monotonic()
    rig.freeze("frozen")
    until(lambda: rig.states()["frozen"] == "lost", 15)
    until(lambda: time.monotonic() > began + 12)
    assert [rig.states()[name] for name in (*SITES, "frozen", "idle")] == ["slow", "training", "lost", "idle"]
    assert rig.job(busy).message == "waiting for cleveland to compute"
    stall.unlink()
    assert bits(rig.wait(busy)) == bits(expected) and len(rig.events(busy)) == 3  # queued, begun, ended
    rig.thaw("frozen")
    until(lambda: rig.states()["frozen"] == "idle")
    assert rig.log("hub").count("idle joined") == 1 and "lost the orchestrator" not in rig.log("idle")
    for name in ("frozen", "idle"):
        rig.kill(name)


def test_rows_1_2_a_dead_site_is_named_the_job_fails_with_no_model_and_then_resumes(rig, tmp_path):
    expected, model = rig.run(SITES, HEART, SHORT), tmp_path / "model.json"
    job = rig.caught("hungarian", "round", 50, SITES, HEART, SHORT, grace=1)
    rig.kill("hungarian")
    until(lambda: rig.states()["hungarian"] == "lost", 15)
    done = gradmesh("result", *rig.operator, job, "--json", "--out", model)
    assert done.returncode == 4 and json.loads(done.stdout)["status"] == "failed" and not model.exists()
    assert f"gave up on site hungarian after 1 s; `gradmesh submit --job {job}` resumes" in done.stderr

    rig.connection.resume(job)
    assert rig.job(job).message == "waiting for hungarian to join"  # it never runs on the one that is left
    rig.start("hungarian")
    assert result_of("submit", *rig.operator, "--job", job, "--out", model)["rows"] == 597
    assert Result.load(model).coefficients == expected.coefficients
    assert "all sites went back to iteration 20" in rig.events(job)


def test_row_4_agents_end_and_free_their_ports_when_the_launcher_is_killed(tmp_path):
    options = [f"--{name}={value}" for name, value in FOR_EVER.items()]
    command = [*GRADMESH, "fit", *map(str, hospitals().values()), *HEART_JOB, *options, "--quiet"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as fit:
        try:
            until(lambda: len(list(tmp_path.glob("gradmesh-*/*/jobs/*/start"))) == 4)
            family = psutil.Process(fit.pid).children(recursive=True)
            ports = {c.laddr.port for p in family for c in p.net_connections() if c.status == "LISTEN"}
        finally:
            fit.kill()
    assert len(ports) == 5
    until(lambda: not any(map(is_alive, family)), what="the agents to end")
    assert not list(tmp_path.iterdir())
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()


def large(parameters):
    return {
        "objective": "pl",
        "dimension": parameters,
        "algorithm": "gt",
        "step": 0.01,
        "tol": 0,
        "iterations": 4,
    }


def test_row_5_a_model_over_grpcs_limit_survives_a_cut_in_mid_message(rig):
    job = large(channels.MAX_MESSAGE // 8 + 1000)
    submitted = rig.caught("hungarian", "round", 16, SITES, job)
    for relay in rig.relays():
        relay.cut()
    rig.thaw("hungarian")
    expected = simulate(rig.spec(job), dict.fromkeys(SITES))
    np.testing.assert_allclose(rig.wait(submitted).parameters, expected.parameters, rtol=1e-14)


@pytest.mark.soak
def test_row_5_ten_million_parameters_take_every_path(rig, tmp_path):
    """Mix, Sum, checkpoint, rollback, the result to the orchestrator, its store, and out to a model file."""
    began, job = time.monotonic(), large(10**7) | {"check_every": 2, "checkpoint_every": 0}
    rig.arm("hungarian", "checkpoint", 1)
    submitted = rig.submit(SITES, job)
    rig.sprung("hungarian", 600)
    rig.restart("hungarian")
    result = rig.wait(submitted, 600)
    peaks = {name: peak_memory(rig.process(name)) for name in ("hub", *SITES)}
    print(f"ten million parameters: {time.monotonic() - began:.0f} s, peak MB {peaks}")
    assert "all sites went back to iteration 0" in rig.events(submitted)
    (expected,) = simulate(rig.spec(job, dimension=1), dict.fromkeys(SITES)).parameters
    assert result.parameters.shape == (10**7,)
    np.testing.assert_allclose(result.parameters, expected, rtol=1e-14)
    rig.restart("hub")
    until(lambda: rig.status())
    done = gradmesh("result", *rig.operator, submitted, "--out", tmp_path / "model.json", timeout=600)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(Result.load(tmp_path / "model.json").parameters, result.parameters)


def peak_memory(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) >> 10 for line in status if line.startswith("VmHWM"))


def test_row_8_proxy_variables_are_ignored():
    nowhere = f"http://127.0.0.1:{free_port()}"
    names = ["http_proxy", "https_proxy", "grpc_proxy", "all_proxy"]
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= dict.fromkeys([*names, *map(str.upper, names)], nowhere)
    result = result_of("fit", *hospitals().values(), *HEART_JOB, env=environment)
    assert result["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)


@pytest.mark.parametrize("name", ["hub", "cleveland"])
def test_row_11_a_second_service_on_a_taken_port_exits_and_names_it(rig, tmp_path, name):
    command = rig.commands[name][2:]
    address = command[command.index("--listen") + 1]
    done = gradmesh(*command, "--state", tmp_path)
    assert done.returncode == 4 and f"cannot listen on {address}: Address already in use" in done.stderr


@pytest.mark.parametrize("ending", ["completed", "cancelled"])
def test_row_14_an_ended_jobs_arrays_go_at_once_and_not_at_some_later_collection(rig, tmp_path, ending):
    def numpy_bytes():
        traces = tracemalloc.take_snapshot().traces
        return sum(trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain)

    def operate():
        job = rig.submit(["cleveland", ending], large(10**5), FOR_EVER if ending == "cancelled" else {})
        if ending == "cancelled":
            until(lambda: agent.runs.reports()[0].rounds_total > 20)
            assert numpy_bytes() > 10**6
            rig.connection.cancel(job)
        until(lambda: rig.job(job).state == ending and not agent.runs.by_job)
        until(lambda: numpy_bytes() < 10**5, 10, "the arrays to be freed")

    async def serve():
        serving = asyncio.create_task(agent.serve())
        await asyncio.to_thread(operate)
        serving.cancel()

    site = Site(lambda: None, Policy())
    agent = Agent(rig.identity(ending, "agent"), site, tmp_path, rig.address, "127.0.0.1:0")
    gc.disable()
    tracemalloc.start()
    try:
        asyncio.run(serve())
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.soak
def test_row_14_memory_is_flat_over_many_rounds_and_jobs_with_a_stalled_dashboard_reader(rig):
    def memory():
        return np.array([rig.process(name).memory_info().rss / 2**20 for name in ("hub", *SITES)]).round(1)

    def reach(job, iteration):
        while rig.job(job).measures.values.get("iteration", 0) < iteration:
            assert rig.job(job).state == "running"
            time.sleep(0.5)
        return memory()

    def stall():
        """One more reader asks for megabytes, and reads twelve bytes."""
        reader = readers.enter_context(socket.create_connection(channels.split_address(rig.http)))
        token = (rig.state("hub") / "http-token").read_text().strip()
        for page in ["plotly.min.js", "data/now"] * 20:
            reader.sendall(
                f"GET /{page} HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
            )
        assert reader.recv(12) == b"HTTP/1.1 200"

    with contextlib.ExitStack() as readers:
        stall()
        job = rig.submit(SITES, HEART, FOR_EVER)
        early, late = reach(job, 10_000), reach(job, 110_000)
        rig.connection.cancel(job)
        stall()
        after = [rig.run(SITES, HEART, SHORT) and memory() for _ in range(120)]
    print(f"MB over 100,000 rounds: {early} to {late}; over 100 jobs: {after[19]} to {after[-1]}")
    assert (late - early).max() < 5 and (after[-1] - after[19]).max() < 5


def test_row_22_an_hours_clock_skew_changes_nothing_with_a_new_certificate_too(rig, monkeypatch):
    class Ahead(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(hours=1)

    monkeypatch.setattr(authority, "datetime", Ahead)
    skews = {"ahead": 3600, "behind": -3600}
    for (name, skew), twin in zip(skews.items(), SITES, strict=True):
        rig.state(name).mkdir()
        (rig.state(name) / "skew").write_text(str(skew))
        rig.add(name, hospitals()[twin], *LAX)
    assert rig.run(skews, HEART, SHORT).coefficients == rig.run(SITES, HEART, SHORT).coefficients


def test_row_25_a_decaying_step_is_the_same_after_a_restart(rig):
    job = HEART | SHORT | {"algorithm": "dsgd", "schedule": "decay:10", "step": 2}
    expected = rig.run(SITES, job)
    submitted = rig.caught("cleveland", "round", 90, SITES, job)
    rig.restart("cleveland")
    result = rig.wait(submitted)
    assert bits(result) == bits(expected) and "all sites went back to iteration 40" in rig.events(submitted)
    np.testing.assert_allclose(result.trace["step"], 2 / (result.trace["iteration"] + 10))
