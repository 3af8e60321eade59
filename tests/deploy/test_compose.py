"""docker-compose.yml with no Docker: its own commands, users, mounts and health checks, on test hosts."""

import graphlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import containers
from faults import site_secret
from federation import HEART_ANSWER, HEART_JOB, hospitals, until
from gradmesh_proto.security.authority import Authority
from namespaces import Network
from parties import rows_that_stay
from support import ROOT, program

SITES = ["site-1", "site-2", "site-3", "site-4"]


def configured(folder, *arguments):
    """The services as Compose reads them, with the override that sites.py prints for these arguments."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / "deploy").symlink_to(ROOT / "deploy")
    if arguments:
        (folder / "docker-compose.override.yml").write_text(sites_py(*arguments).stdout)
    command = [program("docker-compose"), "config", "--format", "json"]
    env = {"COMPOSE_PROFILES": "manual", "HOME": str(folder), "GRADMESH_DEMO_ITERATIONS": "200"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def sites_py(*arguments):
    command = [sys.executable, "-I", "-S", ROOT / "deploy/compose/sites.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


class Project:
    """Each service has a host of its own, and can resolve the names of those that share a network with it."""

    def __init__(self, network, image, services):
        self.network, self.image, self.processes = network, image, {}
        self.services = {name: service for name, service in services.items() if name != "grafana"}
        for name, service in self.services.items():
            (names := network.folder / f"{name}.hosts").touch()
            mounts = [image.mount, *map(self._mount, service["volumes"])]
            network.host(name, *mounts, names=names, read_only=service["read_only"])
        for name, service in self.services.items():
            ours = set(service.get("networks", ()))
            near = [other for other, its in self.services.items() if ours & set(its.get("networks", ()))]
            lines = [f"{network.hosts[other].address} {other}\n" for other in near]
            (network.folder / f"{name}.hosts").write_text("".join(lines))

    def _mount(self, volume):
        """A new volume is root's, unless the image has the folder that it is mounted on."""
        source, target = volume["source"], volume["target"]
        if volume["type"] == "volume" and not (source := self.volume(source)).exists():
            source.mkdir(0o755, parents=True)
            if (model := self.image.root / target[1:]).exists():
                os.chown(source, model.stat().st_uid, model.stat().st_gid)
                shutil.copymode(model, source)
            elif target == "/prometheus":
                os.chown(source, 65534, 65534)
        return source, target, "ro" if volume.get("read_only") else "rw"

    def volume(self, name):
        return self.network.folder / "volumes" / name

    def up(self):
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        for name in graphlib.TopologicalSorter(needs).static_order():
            for other, how in needs[name].items():
                {"service_healthy": self.healthy, "service_completed_successfully": self.completed}[
                    how["condition"]
                ](other)
            if not self.services[name].get("profiles"):
                words = [*self.entrypoint(name), *(self.services[name]["command"] or [])]
                self.processes[name] = self.network.hosts[name].start(*self._as(name, words))

    def entrypoint(self, name):
        own = [program("prometheus")] if name == "prometheus" else self.image.entrypoint
        return self.services[name]["entrypoint"] or own

    def execute(self, name, *words, check=True):
        return self.network.hosts[name].run(*self._as(name, words), check)

    def _as(self, name, words):
        service = self.services[name]
        assert service["cap_drop"] == ["ALL"]
        user = service.get("user", self.image.user), service.get("cap_add", ()), service.get("group_add", ())
        return [*containers.confined(*user), *words], self.image.env | service.get("environment", {})

    def passes(self, name):
        return (
            self.execute(name, *self.services[name]["healthcheck"]["test"][1:], check=False).returncode == 0
        )

    def healthy(self, name):
        until(lambda: self.passes(name) or self.processes[name].poll() is not None, what=f"a healthy {name}")
        assert self.processes[name].poll() is None, self.log(name)

    def completed(self, name):
        assert self.processes[name].wait(240) == 0, self.log(name)

    def log(self, name):
        return self.network.hosts[name].log.read_text()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    with Network(folder) as network:
        project = Project(network, containers.build(tmp_path_factory.getbasetemp()), configured(folder))
        project.up()
        project.completed("demo")
        yield project


def test_ports_are_on_loopback_and_every_standing_service_is_checked_and_restarted(tmp_path):
    services = configured(tmp_path)
    ports = {
        (name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())
    }
    assert ports == {("orchestrator", "127.0.0.1"), ("prometheus", "127.0.0.1"), ("grafana", "127.0.0.1")}
    for name in ("orchestrator", *SITES, "prometheus", "grafana"):
        assert services[name]["healthcheck"]["test"] and services[name]["restart"] == "unless-stopped"
    grafana = services["grafana"]
    assert grafana["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert all(os.path.isdir(volume["source"]) for volume in grafana["volumes"] if volume["type"] == "bind")
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert (ROOT / "deploy" / os.path.relpath(home, "/var/lib")).is_file()


def test_the_demo_ends_and_shows_tracking_at_the_pooled_fit(project):
    distances = dict(re.findall(r"(?m)^(\S+) +[\d.]+ +(\S+e.\d+)$", project.log("demo")))
    assert len(distances) == 8, project.log("demo")
    assert float(distances["gt"]) < 1e-6 < 1e-3 < float(distances["dgd"])

    fit = project.execute(
        "operator", "gradmesh", "submit", "--agents", "4", "--target", "diagnosis", "--json"
    )
    # A few biopsies are far outliers, which the sites' rules leave out.
    assert "warning: the sites' rules left out" in project.log("demo")
    files = {site: project.volume(site) / "rows.csv" for site in SITES}
    secrets = [site_secret(project.volume(f"{site}-state")) for site in SITES]
    stayed = rows_that_stay(files, secrets, target="diagnosis")
    data = load_breast_cancer()
    blocks = np.array_split(data.target.argsort(kind="stable"), len(SITES))
    rows = np.concatenate([block[stayed[site]] for site, block in zip(SITES, blocks, strict=True)])
    assert json.loads(fit.stdout)["rows"] == len(rows) > 0.9 * len(data.target)
    scaler = StandardScaler().fit(data.data[rows])
    pooled = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(
        scaler.transform(data.data[rows]), 1 - data.target[rows]
    )
    found = [json.loads(fit.stdout)["coefficients"][name] for name in data.feature_names]
    assert found * scaler.scale_ == pytest.approx(pooled.coef_[0], abs=1e-6)


def test_no_standing_service_is_root_or_holds_what_is_not_its_own(project):
    secrets = {
        "orchestrator": {"identity.pem", "token"},
        "prometheus": {"token"},
        **{site: {"identity.pem", "rows.csv"} for site in SITES},
    }
    mounted = [volume["source"] for name in secrets for volume in project.services[name]["volumes"]]
    assert len(set(mounted)) == len(mounted) and "authority" not in mounted
    for name, files in secrets.items():
        project.healthy(name)
        user, *seen = project.execute(name, "sh", "-c", "id -u; ls -A /run/gradmesh").stdout.split()
        assert user != "0" and set(seen) == files
    rows = [(project.volume(site) / "rows.csv").read_text() for site in SITES]
    assert [("malignant" in text, "benign" in text) for text in rows] == [(1, 0), (1, 1), (0, 1), (0, 1)]


def test_the_printed_address_opens_the_dashboard_and_prometheus_sees_every_site(project):
    (url,) = re.findall(r"http://\S+", project.log("setup"))
    assert url in project.log("demo")
    url = url.replace("localhost", "orchestrator")
    assert "<html" in project.execute("operator", "wget", "-qO-", url).stdout
    assert "401" in project.execute("operator", "wget", "-O-", url.partition("?")[0], check=False).stderr

    def scraped():
        query = "http://prometheus:9090/api/v1/query?query=count({site=~'.%2B'})by(site)"
        found = json.loads(project.execute("orchestrator", "wget", "-qO-", query).stdout)["data"]["result"]
        return sorted(series["metric"]["site"] for series in found)

    until(lambda: scraped() == SITES, what="a scrape")


def test_setup_changes_nothing_when_it_runs_again_but_a_certificate_near_its_end(project):
    def files():
        volumes = [project.volume(volume["source"]) for volume in project.services["setup"]["volumes"]]
        paths = [path for volume in volumes for path in volume.rglob("*") if path.is_file()]
        return {path: (path.read_bytes(), path.stat().st_uid, path.stat().st_mode & 0o77) for path in paths}

    before = files()
    project.execute("setup", *project.entrypoint("setup"))
    assert files() == before and not any(shared for _, _, shared in before.values())

    authority = Authority.load(pki := project.volume("authority") / "pki")
    soon = time.time() + 86400
    authority.issued = [replace(e, expires=soon) if e.name == "site-2" else e for e in authority.issued]
    authority.save(pki)
    project.execute("setup", "env", "OWN_DATA=yes", *project.entrypoint("setup"))
    changed = {path for path, _ in files().items() - before.items()}
    assert changed == {pki / "issued.json", pki / "site-2.pem", project.volume("site-2") / "identity.pem"}


def test_a_site_is_unhealthy_once_the_orchestrator_is_gone(project):
    project.network.hosts["orchestrator"].close()
    until(lambda: not project.passes("site-1"), what="the health check to fail")
    assert project.processes["site-1"].poll() is None


@pytest.mark.parametrize("count", [3, 6])
def test_another_number_of_sites(tmp_path, count):
    services, names = configured(tmp_path, str(count)), [f"site-{i + 1}" for i in range(count)]
    assert [name for name in services if name.startswith("site-")] == names
    assert (
        services["setup"]["environment"]["SITES"]
        == services["demo"]["environment"]["SITES"]
        == ",".join(names)
    )
    for name in names:
        assert [volume["source"] for volume in services[name]["volumes"]] == [name, f"{name}-state"]
        assert f"/volumes/{name}" in [volume["target"] for volume in services["setup"]["volumes"]]
        assert services[name] | {"volumes": []} == services["site-1"] | {"volumes": []}


def test_the_sites_can_be_given_operators_and_told_to_approve_each_job(tmp_path):
    def say(name, variables):
        (folder := tmp_path / name).mkdir()
        (folder / ".env").write_text(variables)
        services = configured(folder)
        settings = [services[site]["environment"] for site in SITES]
        return {(one["GRADMESH_OPERATORS"], one["GRADMESH_APPROVE"]) for one in settings}

    assert say("default", "") == {("", "false")}
    assert say("told", "GRADMESH_OPERATORS=alice,bob\nGRADMESH_APPROVE=true") == {("alice,bob", "true")}


def test_the_sites_keep_their_default_rules_unless_told(tmp_path):
    def rules(variables):
        folder = tmp_path / str(len(variables))
        folder.mkdir()
        (folder / ".env").write_text(variables)
        environment = configured(folder)["site-1"]["environment"]
        return environment["GRADMESH_MASKED_ONLY"], environment["GRADMESH_PARAMETERS_PER_ROW"]

    assert rules("") == ("", "")
    assert rules("GRADMESH_MASKED_ONLY=false\nGRADMESH_PARAMETERS_PER_ROW=5") == ("false", "5")


def with_own_files(folder):
    files = {name: folder / f"$HOME: {name}.csv" for name in hospitals()}
    for name, rows in hospitals().items():
        shutil.copy(rows, files[name])
        files[name].chmod(0o640)
    return files, configured(folder, *(f"{name}={path}" for name, path in files.items()))


def test_each_site_mounts_its_own_file_and_no_demo_runs(tmp_path):
    files, services = with_own_files(tmp_path)
    assert set(services) == {"setup", "orchestrator", "operator", "prometheus", "grafana", *files}
    for name, path in files.items():
        _, _, rows = services[name]["volumes"]
        assert (rows["source"], rows["read_only"]) == (str(path), True)
        assert rows["target"] == services[name]["environment"]["GRADMESH_DATA"]


@pytest.mark.soak
def test_ones_own_files_give_the_pooled_fit(tmp_path, tmp_path_factory):
    files, services = with_own_files(tmp_path)
    with Network(tmp_path) as network:
        project = Project(network, containers.build(tmp_path_factory.getbasetemp()), services)
        project.up()
        for name in files:
            project.healthy(name)
        fit = project.execute("operator", "gradmesh", "submit", "--agents", "4", *HEART_JOB, "--json")
    assert json.loads(fit.stdout)["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)


def test_sites_py_refuses_what_would_not_start(tmp_path):
    (private := tmp_path / "private.csv").touch(0o600)
    for first, cause in {
        "1": "NAME=FILE",
        f"A B={__file__}": "cannot name a site",
        f"authority={__file__}": "is taken",
        f"york={__file__}": "is taken",
        "leeds=absent.csv": "no file absent.csv",
        f"leeds={private}": "chmod g+r",
    }.items():
        done = sites_py(first, f"york={__file__}", f"hull={__file__}")
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr
