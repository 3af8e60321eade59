"""The real image and docker-compose.yml under Podman, with the commands of docs/deployment.md.

The tests share one project and run in order. The last two take it down.
"""

import json
import re
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from engine import Engine
from faults import site_secret
from federation import HEART_ANSWER, hospitals, until
from gradmesh_proto.security.authority import Authority
from parties import rows_that_stay
from support import ROOT, program, timeless

GUIDE = (ROOT / "docs" / "deployment.md").read_text()
SITES = ["site-1", "site-2", "site-3", "site-4"]
STANDING = ["orchestrator", *SITES, "prometheus", "grafana"]
OPERATOR = "docker compose run --rm operator"
SUBMIT = f"{OPERATOR} submit --agents 4 --target diagnosis"
# Compose puts this in every container's environment. Nothing listens there, so whatever uses it fails.
PROXY = "http://127.0.0.1:9"
PATIENCE = 300


def documented(command):
    assert command in GUIDE
    return command


class Project:
    """A copy of the checkout, and a client that has a proxy in its settings."""

    def __init__(self, engine):
        self.engine, self.folder = engine, engine.folder / "checkout"
        local = shutil.ignore_patterns(".venv*", ".git", ".env", "*cache*", "*.override.yml")
        shutil.copytree(ROOT, self.folder, ignore=local)
        (self.folder / ".env").write_text("GRADMESH_DEMO_ITERATIONS=200\n")
        proxies = dict.fromkeys(["httpProxy", "httpsProxy", "allProxy"], PROXY) | {"noProxy": "127.0.0.1"}
        (engine.folder / ".docker").mkdir()
        (engine.folder / ".docker" / "config.json").write_text(json.dumps({"proxies": {"default": proxies}}))

    def run(self, script, check=True):
        return self.engine.run(script, cwd=self.folder, check=check)

    def json(self, script):
        return json.loads(self.run(f"{script} --json").stdout)

    def container(self, service):
        return self.engine.inspect(f"gradmesh-{service}-1")

    def volume(self, name):
        return self.engine.volume(f"gradmesh_{name}")

    def log(self, service):
        return self.run(f"docker compose logs --no-log-prefix {service}").stdout

    def get(self, url):
        return self.run([program("wget"), "-nv", "-O-", url], check=False)

    def passes(self, service):
        return self.run(f"podman healthcheck run gradmesh-{service}-1", check=False).returncode == 0

    def wait_for(self, services):
        until(lambda: all(map(self.passes, services)), PATIENCE, f"the health of {services}")

    def job(self, job):
        return next(found for found in self.json(f"{OPERATOR} status")["jobs"] if found["job"] == job)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("compose")) as engine:
        project = Project(engine)
        project.run(documented("docker compose up --detach"))
        assert project.run("podman wait gradmesh-demo-1").stdout == "0\n", project.log("demo")
        yield project


def test_every_service_turns_healthy_whatever_proxy_the_client_has(project):
    project.wait_for(STANDING)
    for service in STANDING:
        assert f"http_proxy={PROXY}" in project.container(service)["Config"]["Env"]
    # Grafana is a Go program, which obeys either spelling.
    assert {"NO_PROXY=prometheus", "no_proxy=prometheus"} < set(project.container("grafana")["Config"]["Env"])


def test_the_demo_ends_and_shows_tracking_at_the_pooled_fit(project):
    distances = dict(re.findall(r"(?m)^(\S+) +[\d.]+ +(\S+e.\d+)$", project.log("demo")))
    assert len(distances) == 8, project.log("demo")
    assert float(distances["gt"]) < 1e-6 < 1e-3 < float(distances["dgd"])


def test_an_operators_job_gives_the_pooled_fit(project, tmp_path):
    fit = project.json(documented(SUBMIT))
    # A few biopsies are far outliers, which the sites' rules leave out.
    assert "warning: the sites' rules left out" in project.log("demo")
    for site in SITES:
        shutil.copytree(project.volume(f"{site}-state"), tmp_path / site)
        shutil.copy(project.volume(site) / "rows.csv", tmp_path / site)
    files = {site: tmp_path / site / "rows.csv" for site in SITES}
    stayed = rows_that_stay(files, [site_secret(tmp_path / site) for site in SITES], target="diagnosis")
    data = load_breast_cancer()
    blocks = np.array_split(data.target.argsort(kind="stable"), len(SITES))
    rows = np.concatenate([block[stayed[site]] for site, block in zip(SITES, blocks, strict=True)])
    assert fit["rows"] == len(rows) > 0.9 * len(data.target)
    scaler = StandardScaler().fit(data.data[rows])
    pooled = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(
        scaler.transform(data.data[rows]), 1 - data.target[rows]
    )
    found = [fit["coefficients"][name] for name in data.feature_names]
    assert found * scaler.scale_ == pytest.approx(pooled.coef_[0], abs=1e-6)


def test_no_standing_service_is_root_or_holds_what_is_not_its_own(project):
    secrets = {
        "orchestrator": {"identity.pem", "token"},
        "prometheus": {"token"},
        **{site: {"identity.pem", "rows.csv"} for site in SITES},
    }
    for name, files in secrets.items():
        user, *seen = project.run(
            f"docker compose exec {name} sh -c 'id -u; ls -A /run/gradmesh'"
        ).stdout.split()
        assert user != "0" and set(seen) == files
    containers = [project.container(name) for name in secrets]
    assert all(one["HostConfig"]["ReadonlyRootfs"] and not one["BoundingCaps"] for one in containers)
    mounted = [mount["Source"] for container in containers for mount in container["Mounts"]]
    assert len(set(mounted)) == len(mounted) and not any("authority" in source for source in mounted)
    rows = [(project.volume(site) / "rows.csv").read_text() for site in SITES]
    assert [("malignant" in text, "benign" in text) for text in rows] == [(1, 0), (1, 1), (0, 1), (0, 1)]


def test_a_site_has_no_route_out(project):
    def has_a_default_route(service):
        pid = project.container(service)["State"]["Pid"]
        return "default" in project.run(f"nsenter -t {pid} -n ip route").stdout

    assert has_a_default_route("prometheus") and not any(map(has_a_default_route, SITES))


def test_the_printed_address_opens_the_dashboard_and_prometheus_sees_every_site(project):
    url = re.search(r"http://\S+", project.run(documented("docker compose logs setup")).stdout)[0]
    assert url in project.log("demo")
    assert "<html" in project.get(url).stdout
    assert project.get(url.partition("?")[0]).returncode == 6  # wget's code for a refused login

    def scraped():
        query = documented("http://localhost:9090") + "/api/v1/query?query=count({site=~'.%2B'})by(site)"
        found = json.loads(project.get(query).stdout)["data"]["result"]
        return sorted(series["metric"]["site"] for series in found)

    until(lambda: scraped() == SITES, PATIENCE, "a scrape")


def test_a_job_survives_a_killed_site_and_ends_with_the_same_bits(project):
    # Minibatches never settle, so the model depends on every step.
    submit = f"{SUBMIT} --algorithm dsgd --l2 0.05 --tol 0 --iterations 15000 --checkpoint-every 0.2"
    state = project.volume("site-2-state")
    job = project.run(f"{submit} --detach").stdout.strip()
    until(lambda: len(list(state.glob(f"jobs/{job}/*.checkpoint"))) > 1, PATIENCE, "checkpoints")
    project.run(documented("docker compose kill site-2"))
    assert not project.job(job)["has_result"]
    assert project.container("site-2")["State"]["Status"] == "exited"

    project.run(documented("docker compose start site-2"))
    recovered = project.json(f"{OPERATOR} submit --job {job}")
    assert "rollback" in [event["kind"] for event in project.job(job)["events"]]
    assert recovered["coefficients"] == project.json(submit)["coefficients"]


def test_the_engine_restarts_a_site_that_crashed(project):
    project.run(f"kill -KILL {project.container('site-3')['State']['Pid']}")
    until(lambda: project.container("site-3")["RestartCount"] == 1, PATIENCE, "a restart")
    project.wait_for(["site-3"])
    project.run(f"{OPERATOR} doctor")


def test_a_job_past_the_sites_memory_fails_alone(project):
    # The engine has no control groups here, so a resource limit takes the place of `mem_limit`.
    limited = {"services": {site: {"ulimits": {"data": 2**30}} for site in SITES}}
    (project.folder / "limited.yml").write_text(json.dumps(limited))
    project.run(
        f"docker compose -f docker-compose.yml -f limited.yml up --detach --no-deps {' '.join(SITES)}"
    )
    huge = "--objective nonconvex --dimension 50000000 --algorithm dgd --iterations 1"
    done = project.run(f"{OPERATOR} submit --agents 4 {huge}", check=False)
    assert done.returncode == 2 and "needs more memory" in done.stderr, done.stderr
    assert project.json(SUBMIT)["status"] == "converged"
    assert [project.container(site)["RestartCount"] for site in SITES] == [0, 0, 0, 0]


def test_setup_changes_nothing_when_it_runs_again_but_a_certificate_near_its_end(project):
    volumes = [project.engine.file(mount["Source"]) for mount in project.container("setup")["Mounts"]]

    def files():
        paths = [path for volume in volumes for path in volume.rglob("*") if path.is_file()]
        return {path: (path.read_bytes(), path.stat().st_uid, path.stat().st_mode & 0o77) for path in paths}

    before = files()
    project.run("podman start --attach gradmesh-setup-1")
    assert files() == before and not any(shared for _, _, shared in before.values())

    authority = Authority.load(pki := project.volume("authority") / "pki")
    soon = time.time() + 86400
    authority.issued = [replace(e, expires=soon) if e.name == "site-2" else e for e in authority.issued]
    authority.save(copy := project.folder / "pki")
    shutil.copyfile(copy / "issued.json", pki / "issued.json")
    project.run("podman start --attach gradmesh-setup-1")
    changed = {path for path, _ in files().items() - before.items()}
    assert changed == {pki / "issued.json", pki / "site-2.pem", project.volume("site-2") / "identity.pem"}


def test_a_site_is_unhealthy_while_the_orchestrator_is_stopped(project):
    project.run("docker compose stop orchestrator")
    assert project.container("orchestrator")["State"]["ExitCode"] == 0
    until(lambda: not project.passes("site-1"), PATIENCE, "the health check to fail")
    project.run("docker compose start orchestrator")
    project.wait_for(SITES)
    assert project.container("site-1")["RestartCount"] == 0


def test_ones_own_files_give_the_pooled_fit_and_earlier_results_are_kept(project):
    earlier = project.json(SUBMIT)
    for name, rows in hospitals().items():
        shutil.copy(rows, project.folder / f"$HOME {name}.csv")
        (project.folder / f"$HOME {name}.csv").chmod(0o640)
    files = " ".join(f"'{name}=$HOME {name}.csv'" for name in hospitals())
    project.run(f"""
        docker compose down
        python3 deploy/compose/sites.py {files} > docker-compose.override.yml
        docker compose up --detach
    """)
    fit = project.json(f"{OPERATOR} submit --agents 4 --target num --positive 1,2,3,4")
    assert fit["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)
    assert timeless(project.json(f"{OPERATOR} submit --job {earlier['job']['id']}")) == timeless(earlier)


def test_down_leaves_nothing(project):
    project.run("docker compose down -v; rm -f docker-compose.override.yml; docker compose down -v")
    assert project.run("podman ps -aq; podman volume ls -q; podman network ls -q").stdout == "podman\n"
    assert project.run("ip -o link show type bridge; ss -Hltn").stdout == ""
