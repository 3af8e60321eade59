"""The Helm chart: installed on a real API server as the docs say, and its pods then run under Podman."""

import base64
import json
import os
import re
import secrets
import shutil
import subprocess
import sysconfig

import pandas as pd
import pytest
import yaml

from engine import Engine
from federation import HEART_ANSWER, HEART_JOB, free_port, hospitals, until
from gradmesh_core import VERSION
from postgres import Postgres
from support import ROOT, program

CHART = ROOT / "deploy" / "helm" / "gradmesh"
GUIDE, DATABASE_GUIDE = re.findall(r"```sh\n(# the [^`]+)```", (ROOT / "docs" / "deployment.md").read_text())
GATEWAY = "192.0.2.1"  # of the pods' network, inside the engine's own


class Cluster:
    """etcd and an API server on loopback, with no node."""

    def __init__(self, folder):
        self.folder, port, token = folder, free_port(), secrets.token_hex()
        subprocess.run([program("openssl"), "genrsa", "-out", folder / "accounts.key"], check=True)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.commands = [
            f"{program('etcd')} --unsafe-no-fsync --election-timeout=100 --heartbeat-interval=10 "
            f"--listen-client-urls={client} --advertise-client-urls={client} --listen-peer-urls={peer} "
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
            f"{program('kube-apiserver')} --etcd-servers={client} --cert-dir=. --secure-port={port} "
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none "
            "--token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=test "
            "--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key",
        ]
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": str(folder / "apiserver.crt"),
        }
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").touch(0o600)
        (folder / "config").write_text(json.dumps(config))

    def run(self, script, check=True, input=None):
        path = [
            sysconfig.get_path("scripts"),
            *(os.path.dirname(program(name)) for name in ("helm", "kubectl")),
        ]
        env = {"PATH": ":".join([*path, os.defpath]), "HOME": self.folder, "IMAGE": "gradmesh:local"}
        env["KUBECONFIG"] = self.folder / "config"
        done = subprocess.run(
            ["bash", "-ec", script], cwd=self.folder, env=env, input=input, capture_output=True, text=True
        )
        assert not check or (done.returncode, done.stderr) == (0, ""), done.stderr  # a warning fails too
        return done

    def get(self, kind):
        items = json.loads(self.run(f"kubectl get {kind} -o json").stdout)["items"]
        return {item["metadata"]["name"]: item for item in items}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(folder := tmp_path_factory.mktemp("cluster"))
    shutil.copytree(CHART, folder / CHART.relative_to(ROOT))
    (folder / "rows").mkdir()
    for index, rows in enumerate(hospitals().values()):
        shutil.copy(rows, folder / "rows" / f"site-{index}.csv")
    with (folder / "log").open("wb") as log:
        servers = [
            subprocess.Popen(line.split(), cwd=folder, stdout=log, stderr=log) for line in cluster.commands
        ]
    try:
        until(
            lambda: "Serving securely" in (folder / "log").read_text(), what=f"the API server; see {log.name}"
        )
        ready = "kubectl get --raw /readyz; kubectl create serviceaccount default"
        until(lambda: cluster.run(ready, check=False).returncode == 0, what="a ready API server")
        cluster.run("kubectl label namespace default pod-security.kubernetes.io/{enforce,warn}=restricted")
        cluster.run(GUIDE)
        yield cluster
    finally:
        for server in servers:
            server.kill()
            server.wait()


def test_helm_lints_the_chart_and_refuses_a_misspelt_value():
    lint = [program("helm"), "lint", "--strict", CHART, "--set", "image=gradmesh"]
    assert subprocess.run(lint, capture_output=True).returncode == 0
    for wrong in ("agent.count=3", "agents.aprove=true", "agents.sites.site-1.aprove=true"):
        assert subprocess.run([*lint, "--set", wrong], capture_output=True).returncode == 1, wrong
    template = [
        program("helm"),
        "template",
        CHART,
        "--set",
        "image=gradmesh,agents.sites.site-4.approve=true",
    ]
    assert "names site-4" in subprocess.run(template, capture_output=True, text=True).stderr
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == VERSION


def test_the_server_accepts_every_branch_of_the_chart_and_an_upgrade_keeps_the_tokens(cluster):
    values = {
        "image": "gradmesh",
        "bind": "[::]",
        "agents": {"args": ["--masked-only"], "pod": {"nodeSelector": {"disk": "fast"}}},
        "networkPolicy": {"operators": [], "watchers": [{"namespaceSelector": {"matchLabels": {"a": "b"}}}]},
    }
    other = f"helm template other {CHART} -f - | kubectl create --dry-run=server --validate=strict -f -"
    assert cluster.run(other, input=json.dumps(values)).stdout.count("created") == 7 + 4 * 3

    def tokens():
        return {item["data"].get("token") for item in cluster.get("secrets").values()} - {None}

    def claims():
        return {
            name: (item["metadata"]["uid"], item["metadata"].get("deletionTimestamp"))
            for name, item in cluster.get("pvc").items()
        }

    before = tokens()
    kept = claims()
    cluster.run(f"helm upgrade gradmesh {CHART} --reuse-values --set agents.count=4")
    assert tokens() == before and len(before) == 2
    assert claims() == kept and list(kept) == [f"state-gradmesh-agent-{index}" for index in range(4)]


def test_a_claim_that_exists_is_used_and_a_site_can_have_rules_of_its_own(cluster):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "state-old-agent-0"}}
    cluster.run(
        "kubectl create namespace old; kubectl -n old create -f -", input=json.dumps(claim | {"spec": spec})
    )
    own = {"site-1": {"approve": False, "operators": ["carol"]}}
    values = {"image": "gradmesh", "agents": {"operators": ["alice", "bob"], "approve": True, "sites": own}}
    cluster.run(f"helm -n old install old {CHART} -f -", input=json.dumps(values))
    pods = [item["spec"]["template"]["spec"] for item in cluster.get("statefulsets -n old").values()]
    assert {"name": "state", "persistentVolumeClaim": {"claimName": "state-old-agent-0"}} in pods[0][
        "volumes"
    ]
    assert pods[1]["containers"][0]["args"][-1] == "--operators=carol"
    for pod in (pods[0], pods[2]):
        assert pod["containers"][0]["args"][-2:] == ["--operators=alice,bob", "--approve"]


def test_a_sites_key_and_rows_are_in_no_secret_of_another_pod(cluster):
    """A node is sent every Secret that one of its pods names, whole."""
    stored = cluster.get("secrets")
    sent = {
        name: {
            base64.b64decode(content)
            for volume in item["spec"]["template"]["spec"]["volumes"]
            if "secret" in volume
            for content in stored[volume["secret"]["secretName"]]["data"].values()
        }
        for name, item in cluster.get("statefulsets").items()
        if item["spec"]["replicas"] == 1
    }
    for index in range(4):
        for path in (f"pki/site-{index}.pem", f"rows/site-{index}.csv"):
            private = (cluster.folder / path).read_bytes()
            assert [name for name in sent if private in sent[name]] == [f"gradmesh-agent-{index}"]


def test_the_network_policy_admits_only_named_pods_and_no_agent_waits_for_another(cluster):
    sets = {name: item["spec"] for name, item in cluster.get("statefulsets").items()}
    labels = {
        name: item["spec"]["selector"]
        for name, item in cluster.get("services").items()
        if name != "kubernetes"
    }
    for spec in sets.values():
        assert labels[spec["serviceName"]].items() <= spec["template"]["metadata"]["labels"].items()
        assert spec["template"]["spec"]["enableServiceLinks"] is False
    policies = {name: item["spec"] for name, item in cluster.get("networkpolicies").items()}
    assert {name: policy["podSelector"]["matchLabels"] for name, policy in policies.items()} == labels
    agents = {"podSelector": {"matchLabels": labels["gradmesh-agent"]}}
    for name, port in {"gradmesh-agent": 7401, "gradmesh-orchestrator": 7400}.items():
        (rule,), ports = policies[name]["ingress"], [{"port": port, "protocol": "TCP"}]
        assert agents in rule["from"] and rule["ports"] == ports
        to = [{"podSelector": {"matchLabels": labels[name]}}]
        assert {"to": to, "ports": ports} in policies["gradmesh-agent"]["egress"]
    assert cluster.get("services")["gradmesh-agent"]["spec"]["publishNotReadyAddresses"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("database=registry", "give it a `query`"),
        ("database=registry,agents.query=SELECT 1", "give it `egress`"),
        ("database=postgresql://reader:hunter2@db/registry", "put the URL in that Secret"),
    ],
)
def test_helm_refuses_a_database_that_could_not_be_read(values, cause):
    template = [program("helm"), "template", CHART, "--set", f"image=gradmesh,agents.{values}"]
    done = subprocess.run(template, capture_output=True, text=True)
    assert done.returncode == 1 and cause in done.stderr and "hunter2" not in done.stderr


def test_only_the_site_with_a_database_may_reach_it_and_it_needs_no_volume(cluster):
    egress = [{"to": [{"ipBlock": {"cidr": "192.0.2.7/32"}}], "ports": [{"port": 5432, "protocol": "TCP"}]}]
    own = {"site-1": {"database": "registry-SITE", "query": "SELECT 'SITE'", "egress": egress}}
    values = {"image": "gradmesh", "agents": {"count": 2, "sites": own}}
    cluster.run(f"helm -n sql install sql {CHART} --create-namespace -f -", input=json.dumps(values))
    assert list(cluster.get("pvc -n sql")) == ["data-sql-agent-0", "state-sql-agent-0", "state-sql-agent-1"]
    pod = cluster.get("statefulsets -n sql")["sql-agent-1"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert container["env"][-1]["valueFrom"] == {"secretKeyRef": {"name": "registry-site-1", "key": "url"}}
    assert "--query=SELECT 'SITE'" in container["args"]
    policies = [item["spec"] for item in cluster.get("networkpolicies -n sql").values()]
    (policy,) = [policy for policy in policies if policy.get("egress") == egress]
    assert policy["podSelector"]["matchLabels"] == pod["metadata"]["labels"]


def move_into(engine, database):
    """Start the database again where the pods can reach it. It ends with the engine."""
    database.stop()
    with (database.folder / "data" / "pg_hba.conf").open("a") as rules:
        rules.write("host all all samenet scram-sha-256\n")
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    start = [database.programs / "pg_ctl", "start", "-D", "data", "-l", "moved.log"]
    engine.run([*user, *start, "-o", f"-h 0.0.0.0 -p {database.port} -k ''"], cwd=database.folder)


def start_pods(engine, cluster):
    """Do as a kubelet would for each StatefulSet's one pod. Returns the addresses of their probes."""
    stored = [item for item in cluster.get("secrets").values() if item["type"] == "Opaque"]
    (manifest := engine.folder / "manifest.yaml").write_text(yaml.safe_dump_all(stored))
    engine.run(f"podman network create --subnet {GATEWAY}/24 cluster; podman kube play {manifest}")
    probes = []
    for name, item in cluster.get("statefulsets").items():
        pod, service = item["spec"]["template"]["spec"], item["spec"]["serviceName"]
        for claim in item["spec"].get("volumeClaimTemplates", ()):
            volume = claim["metadata"]["name"]
            pod["volumes"].append(
                {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}-0"}}
            )
        (container,), host = pod["containers"], f"{name}-0.{service}"
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        for kind in ("startup", "liveness", "readiness"):
            probe = container.pop(f"{kind}Probe")["httpGet"]  # Podman would look for curl in the image
            probes.append(f"http://{host}:{ports[probe['port']]}{probe['path']}")
        manifest.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod})
        )
        engine.run(
            f"podman kube play --start=false --network cluster:alias={host},alias={service} {manifest}"
        )
    # Podman ignores fsGroup.
    group = pod["securityContext"]["fsGroup"]
    engine.run(f"chgrp -R {group} /var/lib/containers/storage/volumes/*/_data; podman pod start --all")
    return probes


def test_the_pods_pass_their_probes_and_fit_the_hospitals_from_files_and_a_database(cluster, tmp_path):
    with Postgres() as database, Engine(tmp_path) as engine:
        engine.run("podman build -f deploy/Dockerfile -t gradmesh:local .", cwd=ROOT)
        database.load("cohort", pd.read_csv(hospitals()["va"], na_values="?", skipinitialspace=True))
        move_into(engine, database)
        cluster.run(f"URL={database.url.replace('127.0.0.1', GATEWAY)}\n{DATABASE_GUIDE}")
        dollars = {"agents": {"sites": {"site-2": {"query": "SELECT * FROM data WHERE length('$$') = 2"}}}}
        cluster.run(f"helm upgrade gradmesh {CHART} --reuse-values -f -", input=json.dumps(dollars))
        assert database.user not in cluster.run("helm get all gradmesh").stdout

        visit = ["podman", "run", "--rm", "--network", "cluster"]
        probe = [*visit, "busybox", "wget", "-qO-", *start_pods(engine, cluster)]

        def ready():
            if set(engine.run("podman ps -a --format '{{.Restarts}}'").stdout.split()) != {"0"}:
                pytest.fail(engine.run("podman logs --names $(podman ps -aq) 2>&1").stdout)
            return engine.run(probe, check=False).returncode == 0

        until(ready, 300, "the pods' probes")
        for index in range(4):
            pid = engine.inspect(f"gradmesh-agent-{index}-agent")["State"]["Pid"]
            inside = engine.file(f"/proc/{pid}/root")
            (key,) = (inside / "run" / "gradmesh").iterdir()
            assert key.read_bytes() == (cluster.folder / "pki" / f"site-{index}.pem").read_bytes()
            own = [] if index == 3 else [(cluster.folder / "rows" / f"site-{index}.csv").read_bytes()]
            assert [rows.read_bytes() for rows in inside.glob("data/*")] == own

        alice = ["--user", "0", "-v", f"{cluster.folder}/pki/alice.pem:/alice.pem:ro", "gradmesh:local"]
        reach = ["--identity", "/alice.pem", "--orchestrator", "gradmesh-orchestrator:7400"]
        fit = engine.run([*visit, *alice, "submit", *reach, "--agents", "4", *HEART_JOB, "--json"])
    assert json.loads(fit.stdout)["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)
