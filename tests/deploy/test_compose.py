"""docker-compose.yml and its overrides, as Compose reads them. test_compose_up.py runs them."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT, program

SITES = ["site-1", "site-2", "site-3", "site-4"]


def configured(folder, *arguments):
    """The services as Compose reads them, with the override that sites.py prints for these arguments."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / "deploy").symlink_to(ROOT / "deploy")
    if arguments:
        (folder / "docker-compose.override.yml").write_text(sites_py(*arguments).stdout)
    command = [program("docker-compose"), "config", "--format", "json"]
    env = {"COMPOSE_PROFILES": "manual", "HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def sites_py(*arguments):
    command = [sys.executable, "-I", "-S", ROOT / "deploy/compose/sites.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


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


def test_each_site_mounts_its_own_file_and_no_demo_runs(tmp_path):
    files = {name: tmp_path / f"$HOME: {name}.csv" for name in ("leeds", "york", "hull")}
    for path in files.values():
        path.touch(0o640)
    services = configured(tmp_path, *(f"{name}={path}" for name, path in files.items()))
    assert set(services) == {"setup", "orchestrator", "operator", "prometheus", "grafana", *files}
    for name, path in files.items():
        _, _, rows = services[name]["volumes"]
        assert (rows["source"], rows["read_only"]) == (str(path), True)
        assert rows["target"] == services[name]["environment"]["GRADMESH_DATA"]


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
