"""A real Prometheus on the shipped configuration, and promtool on the series and the rules."""

import contextlib
import json
import re
import shutil
import subprocess
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from federation import Standing, free_port, hospitals, until
from fetching import get
from gradmesh_core.jobs.spec import Spec
from support import ROOT, program

TOKEN = "a-token-of-enough-length"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
SHIPPED, GRAFANA = ROOT / "deploy" / "prometheus", ROOT / "deploy" / "grafana"
JOB = {"target": "num", "positive": "1,2,3,4", "algorithm": "gt"}
DAY = 86400


def promtool(*arguments, **options):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def samples(address):
    lines = get(address, "/metrics", **BEARER).body.decode().splitlines()
    return dict(line.rsplit(" ", 1) for line in lines if line.startswith("gradmesh"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Three sites, scraped while one job diverges and another converges."""
    folder, address, agent = tmp_path_factory.mktemp("scraped"), *(f"127.0.0.1:{free_port()}" for _ in "12")
    (folder / "token").write_text(TOKEN + "\n")
    shutil.copy(SHIPPED / "alerts.yml", folder)
    with contextlib.ExitStack() as stack:
        federation = stack.enter_context(Standing(folder, "--token-file", folder / "token"))
        text = (SHIPPED / "prometheus.yml").read_text().replace("orchestrator:7480", federation.http)
        text = text.replace("/run/gradmesh", str(folder)).replace("interval: 5s", "interval: 200ms")
        (folder / "prometheus.yml").write_text(text)
        command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        log = stack.enter_context((folder / "prometheus.log").open("wb"))
        server = subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder, stderr=log)
        stack.enter_context(server)
        stack.callback(server.kill)

        def query(expression):
            reply = get(address, "/api/v1/query?" + urlencode({"query": expression}))
            assert reply.status in (200, 503, None), reply.body
            return reply.status == 200 and json.loads(reply.body)["data"]["result"]

        federation.add("va", hospitals()["va"], "--http", agent, "--token-file", folder / "token")
        federation.add("cleveland", hospitals()["cleveland"])
        federation.add("hungarian", hospitals()["hungarian"])
        until(lambda: query("sum(gradmesh_site_up) == 3"), what="the first scrape of all sites")
        for options in ({"target": "age", "missing": "impute", "algorithm": "gt", "step": 50}, JOB):
            federation.connection.submit(Spec.of(options), agents=3)
        until(lambda: query('gradmesh_jobs{status="converged"} == 1'), what="the jobs")
        yield SimpleNamespace(federation=federation, query=query, agent=agent, folder=folder)


def test_every_grafana_query_returns_data(run):
    (source,) = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())[
        "datasources"
    ]
    panels = json.loads((GRAFANA / "dashboards/gradmesh.json").read_text())["panels"]
    assert len(panels) > 10
    for panel in panels:
        assert panel["datasource"]["uid"] == source["uid"]
        for target in panel["targets"]:
            assert run.query(target["expr"].replace("$__rate_interval", "20s")), panel["title"]


def test_the_series_agree_with_the_result(run):
    connection = run.federation.connection
    result = connection.wait(run.federation.status().jobs[0].job, None)
    series = samples(run.federation.http)
    assert float(series["gradmesh_job_objective"]) == result.objective
    assert float(series["gradmesh_job_lambda"]) == result.network["lambda"]
    assert float(series['gradmesh_site_rows{site="cleveland"}']) == 303
    until(lambda: run.query(f"min(gradmesh_site_rounds_total) > {result.rounds}"))


def test_a_real_divergence_alerts_and_nothing_else_does(run):
    alerts = until(lambda: run.query('ALERTS{alertstate="firing"}'))
    assert [alert["metric"]["alertname"] for alert in alerts] == ["GradmeshJobDiverged"]


def test_an_agent_serves_the_same_series_as_the_orchestrator(run):
    def relayed():
        return {name: value for name, value in samples(run.federation.http).items() if '"va"' in name}

    until(lambda: samples(run.agent) == relayed())
    assert float(relayed()['gradmesh_site_sent_bytes_total{site="va"}']) > 0
    assert get(run.agent, "/", **BEARER).status == 404
    for address in (run.agent, run.federation.http):
        assert get(address, "/metrics").status == 401
    assert get(run.federation.http, "/data/now").status == 401


def test_promtool_passes_the_series_and_the_manual_lists_them(run):
    for address in (run.agent, run.federation.http):
        promtool("check", "metrics", input=get(address, "/metrics", **BEARER).body)
    promtool("check", "config", run.folder / "prometheus.yml")
    served = {name.partition("{")[0] for name in samples(run.federation.http)}
    assert served == set(re.findall(r"`(gradmesh_\w+)", (ROOT / "docs/monitoring.md").read_text()))


def test_an_agent_is_ready_while_it_is_joined(run):
    run.federation.kill("cleveland")
    until(lambda: run.query('ALERTS{alertname="GradmeshSiteLost", site="cleveland"}'))
    assert get(run.agent, "/readyz").status == 200
    run.federation.kill("hub")
    until(lambda: get(run.agent, "/readyz").status == 503)
    assert get(run.agent, "/healthz").status == 200


RUNNING, ROUNDS = 'gradmesh_jobs{status="running"}', 'gradmesh_site_rounds_total{site="a"}'
DIVERGED = 'gradmesh_jobs{status="diverged"}'
SITE_EXPIRY = 'gradmesh_site_certificate_expiry_timestamp_seconds{site="a"}'
OWN_EXPIRY = "gradmesh_orchestrator_certificate_expiry_timestamp_seconds"
CASES = [  # series, sampled every 10 s; and the alert that fires at each of some seconds
    ({'gradmesh_site_up{site="a"}': "1 0 0 1 0x5 1"}, {20: None, 50: None, 80: "SiteLost", 100: None}),
    ({RUNNING: "1x40", ROUNDS: "0+5x5 25x25 30+5x8"}, {150: None, 280: "JobStalled", 350: None}),
    ({RUNNING: "1x40"}, {200: "JobStalled"}),  # all its sites are gone
    ({RUNNING: "0x40 1x3", ROUNDS: "7x44"}, {400: None, 440: None}),  # idle, and then just begun
    ({DIVERGED: "3x5 4x120"}, {50: None, 60: "JobDiverged", 900: "JobDiverged", 1000: None}),
    ({SITE_EXPIRY: f"{30 * DAY + 50}x10"}, {40: None, 60: "CertificateExpiring"}),
    ({OWN_EXPIRY: f"{DAY}x3 {365 * DAY}"}, {20: "CertificateExpiring", 40: None}),
    ({'up{job="gradmesh"}': "1 0x10"}, {50: None, 90: "OrchestratorDown"}),
]


def test_each_rule_fires_when_it_should_and_not_before(tmp_path):
    def expected(second, alert):
        firing = [{"labels": f'{{alertname="Gradmesh{alert}"}}', "value": 1}] if alert else []
        expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {"expr": expression, "eval_time": f"{second}s", "exp_samples": firing}

    tests = [
        {
            "interval": "10s",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [expected(*moment) for moment in moments.items()],
        }
        for series, moments in CASES
    ]
    cases = {"rule_files": [str(SHIPPED / "alerts.yml")], "evaluation_interval": "10s", "tests": tests}
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(cases))
    promtool("test", "rules", tmp_path / "cases.yml")
