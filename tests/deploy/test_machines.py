"""docs/machines.md, word for word, on five hosts with a systemd each; and sites that are hard to reach."""

import contextlib
import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from federation import HEART_ANSWER, HEART_JOB, hospitals, until
from namespaces import Network, lend_dependencies, start_hospitals
from support import ROOT, program

GUIDE = re.findall(r"```sh\n# on (.+)\n([^`]+)```", (ROOT / "docs" / "machines.md").read_text())
OPERATOR = {"GRADMESH_IDENTITY": "/root/alice.pem", "GRADMESH_ORCHESTRATOR": "hub.example.org:7400"}
FORWARD = "chain forward { type nat hook prerouting priority -100; tcp dport 17401 redirect to :7401; }"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The guide's first block, which makes /opt/gradmesh. It runs once, and every host gets the result."""
    folder = tmp_path_factory.mktemp("installed")
    with Network(folder) as network:
        settings = lend_dependencies(folder / "opt")
        host = network.host("hub", (ROOT, "/src", "ro"), (folder / "opt", "/opt/gradmesh", "rw"))
        host.run(f"cd /src\n{GUIDE[0][1]}", settings)
    return folder / "opt"


@contextlib.contextmanager
def following_the_guide(folder, installed, ipv6):
    """Yields the hosts, and what the last block printed."""
    program("systemctl")
    with Network(folder, ipv6) as network, ThreadPoolExecutor() as pool:
        mounts = (ROOT / "deploy", "/src/deploy", "ro"), (installed, "/opt/gradmesh", "ro")
        hosts = {name: network.host(name, *mounts, systemd=True) for name in ("hub", *hospitals())}
        hosts["va"].accept_no_connections()
        hosts["switzerland"].accept_no_connections(but="ct status dnat accept;")
        hosts["switzerland"].firewall(FORWARD)
        groups = {"every machine": list(hosts), "every site": list(hospitals())}
        try:
            for where, block in GUIDE[1:]:
                if "rows.csv" in block:  # what the guide says in prose
                    for name, rows in hospitals().items():
                        shutil.copy(rows, hosts[name].file("/root/rows.csv"))
                        shutil.copy(hosts["hub"].file(f"/root/pki/{name}.pem"), hosts[name].file("/root"))
                if "doctor" in block:  # a person takes longer to walk to the hub than an agent to start
                    until(lambda: log(hosts["hub"]).count(" joined") >= 4, what="the sites to join")
                runs = [
                    pool.submit(hosts[name].run, f"cd /src\n{block}") for name in groups.get(where, [where])
                ]
                printed = [run.result().stdout for run in runs]
            yield hosts, printed[0]
        finally:
            for host in hosts.values():
                print(host.name, host.run("cat /run/services.log", check=False).stdout)


@pytest.fixture(scope="module")
def guided(tmp_path_factory, installed):
    with following_the_guide(tmp_path_factory.mktemp("guide"), installed, ipv6=False) as followed:
        yield followed


def operate(hosts, *arguments, check=True):
    return hosts["hub"].run(["gradmesh", *arguments], OPERATOR, check)


def status(hosts):
    return json.loads(operate(hosts, "status", "--json").stdout)


def log(host):
    return host.file("/run/services.log").read_text()


def assert_pooled(result):
    assert result["status"] in ("converged", "completed")
    assert result["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)


def fit_through_a_partition(hosts, seconds):
    """Cut off the site that only dials out, in the middle of a job."""
    job = [*HEART_JOB, "--algorithm", "gt", "--tol", "0", "--iterations", "1500", "--detach"]
    job = operate(hosts, "submit", "--agents", "4", *job).stdout.strip()
    metrics = ["wget", "-qO-", "http://localhost:7481/metrics"]
    until(lambda: re.search(r"(?m)^gradmesh\w*_iteration\S* [1-9]", hosts["va"].run(metrics).stdout))
    with hosts["va"].cut_off():
        time.sleep(seconds)
        during = status(hosts)
    assert during["jobs"][0]["state"] == "running"
    assert_pooled(json.loads(operate(hosts, "result", job, "--json").stdout))
    return during


def test_the_guide_fits_the_four_hospitals(guided):
    hosts, printed = guided
    assert_pooled(json.loads(operate(hosts, "result", "--json").stdout))
    assert hosts["hub"].file("/root/model.json").exists()
    assert len(re.findall(r"(?m)^ok +link .* round trip", printed)) == 6, printed


def test_a_wildcard_is_never_advertised_and_a_forwarded_port_is(guided):
    hosts, _ = guided
    assert {site["name"]: site["address"] for site in status(hosts)["sites"]} == {
        "cleveland": f"{hosts['cleveland'].address}:7401",
        "hungarian": f"{hosts['hungarian'].address}:7401",
        "switzerland": "switzerland.example.org:17401",
        "va": "",
    }


def test_systemd_verifies_the_units_and_confines_the_services(guided):
    hosts, _ = guided
    for host, unit in (
        (hosts["hub"], "gradmesh-orchestrator.service"),
        (hosts["va"], "gradmesh-agent.service"),
    ):
        assert host.run(["systemd-analyze", "verify", f"/etc/systemd/system/{unit}"]).stderr == ""
        host.run(["systemd-analyze", "security", "--offline=yes", "--threshold=20", unit])  # 2.0 of 10
        pid = host.run(["systemctl", "show", "--value", "-p", "MainPID", unit]).stdout.strip()
        process = host.file(f"/proc/{pid}/status").read_text()
        assert (
            "Seccomp:\t2" in process and "CapBnd:\t0000000000000000" in process and "Uid:\t0" not in process
        )


def test_a_job_outlasts_a_short_partition(guided):
    fit_through_a_partition(guided[0], 1)


def test_a_revoked_site_is_shut_out(guided):
    hosts, _ = guided
    hosts["hub"].run("gradmesh certs revoke ~/pki hungarian; install -m 644 ~/pki/revoked.pem /etc/gradmesh/")
    until(lambda: "hungarian is revoked" in log(hosts["hungarian"]))
    assert [site["name"] for site in status(hosts)["sites"] if site["state"] == "lost"] == ["hungarian"]


@pytest.mark.soak
@pytest.mark.parametrize("ipv6", [False, True])
def test_a_job_outlasts_a_partition_of_20_seconds(tmp_path, installed, ipv6):
    with following_the_guide(tmp_path, installed, ipv6) as (hosts, _):
        assert_pooled(json.loads(operate(hosts, "result", "--json").stdout))
        assert "waiting for site va" in fit_through_a_partition(hosts, 20)["jobs"][0]["message"]


@pytest.fixture(scope="module")
def walled(tmp_path_factory):
    """On IPv6 alone. Only cleveland accepts connections, and of the others only va says so."""
    with Network(tmp_path_factory.mktemp("walled"), ipv6=True) as network:
        operate = start_hospitals(network, dial_only=["va"])
        for name in ("hungarian", "switzerland", "va"):
            network.hosts[name].accept_no_connections()
        yield operate


def test_sites_behind_a_silent_firewall_dial_out_over_ipv6(walled):
    assert json.loads(walled("status", "--json").stdout)["sites"][0]["address"] == "[2001:db8::2]:7401"
    done = walled("submit", "--agents", "4", *HEART_JOB, "--topology", "star", "--json")
    assert_pooled(json.loads(done.stdout))


def test_a_link_that_neither_end_can_dial_is_named(walled):
    with ThreadPoolExecutor() as pool:  # both must wait for silence
        doctor = pool.submit(walled, "doctor")
        job = walled(
            "submit",
            "--sites",
            "cleveland,hungarian,switzerland",
            *HEART_JOB,
            "--topology",
            "complete",
            "--grace",
            "1",
        )
    assert job.returncode == 4 and "the link between hungarian and switzerland" in job.stderr, job.stderr
    doctor = doctor.result()
    assert doctor.returncode == 4
    down = re.findall(r"(?m)^FAULT +link (.*) is down: .* timed out", doctor.stdout)
    assert down == ["hungarian - switzerland", "hungarian - va", "switzerland - va"], doctor.stdout
    assert re.findall(r"no site can dial (\w+)", doctor.stdout) == ["hungarian", "switzerland"]
