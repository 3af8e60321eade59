"""The Helm chart: installed on a real API server as the docs say, and its pods then run on test hosts."""

import base64
import json
import os
import re
import secrets
import shutil
import subprocess
import sysconfig

import pytest
import yaml

import containers
from federation import HEART_ANSWER, HEART_JOB, free_port, hospitals, until
from gradmesh_core import VERSION
from namespaces import Network
from support import ROOT, program

CHART = ROOT / "deploy" / "helm" / "gradmesh"
(GUIDE,) = re.findall(r"```sh\n(# the identities[^`]+)```", (ROOT / "docs" / "deployment.md").read_text())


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


def start_pod(network, image, stored, name, spec, index):
    """Do as a kubelet would for one pod of a StatefulSet. Returns its host, and a test of its probes."""
    pod, name = spec["template"]["spec"], f"{name}-{index}"
    (container,), ids = pod["containers"], pod["securityContext"]
    sources, mounts = {volume["name"]: volume for volume in pod["volumes"]}, [image.mount]
    for mount in container["volumeMounts"]:
        (folder := network.folder / name / mount["name"]).mkdir(parents=True)
        os.chown(folder, 0, ids["fsGroup"])
        folder.chmod(0o2770)
        secret = sources.get(mount["name"], {}).get("secret")
        for key, content in stored[secret["secretName"]]["data"].items() if secret else ():
            (folder / key).write_bytes(base64.b64decode(content))
            (folder / key).chmod(secret["defaultMode"])
        part = mount.get("subPath", "")
        mounts.append((folder / part, mount["mountPath"], "ro" if mount.get("readOnly") else "rw"))
    host = network.host(name, *mounts, read_only=container["securityContext"]["readOnlyRootFilesystem"])
    with network.names.open("a") as names:
        names.write(f"{host.address} {name}.{spec['serviceName']} {spec['serviceName']}\n")
    user = containers.confined(f"{ids['runAsUser']}:{ids['runAsGroup']}")
    env = {variable["name"]: variable["value"] for variable in container.get("env", ())}
    process = host.start([*user, *image.entrypoint, *container["args"]], image.env | env)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    urls = [f"http://{host.address}:{ports[probe['port']]}{probe['path']}" for probe in probes]

    def ready():
        assert process.poll() is None, host.log.read_text()
        return network.hosts["node"].run(["wget", "-qO-", *urls], check=False).returncode == 0

    return host, ready


def test_the_pods_pass_their_probes_see_one_key_each_and_fit_the_hospitals(
    cluster, tmp_path, tmp_path_factory
):
    stored, sets = cluster.get("secrets"), cluster.get("statefulsets")
    with Network(tmp_path) as network:
        image = containers.build(tmp_path_factory.getbasetemp())
        node = network.host(
            "node", image.mount, (cluster.folder / "pki" / "alice.pem", "/root/alice.pem", "ro")
        )
        pods = [
            start_pod(network, image, stored, name, item["spec"], index)
            for name, item in sets.items()
            for index in range(item["spec"]["replicas"])
        ]
        for _, ready in pods:
            until(ready, what="a pod's probes")
        for index, (host, _) in enumerate(pods[:4]):
            (key,), (rows,) = host.file("/run/gradmesh").iterdir(), host.file("/data").iterdir()
            assert key.read_bytes() == (cluster.folder / "pki" / f"site-{index}.pem").read_bytes()
            assert rows.read_bytes() == (cluster.folder / "rows" / f"site-{index}.csv").read_bytes()
        operator = ["--identity", "/root/alice.pem", "--orchestrator", "gradmesh-orchestrator:7400"]
        fit = node.run(["gradmesh", "submit", *operator, "--agents", "4", *HEART_JOB, "--json"], image.env)
    assert json.loads(fit.stdout)["coefficients"] == pytest.approx(HEART_ANSWER, abs=1e-6)
