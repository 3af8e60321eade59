"""The orchestrator's /metrics: every site's series, and those of the jobs."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from gradmesh_orchestrator.history import History
from gradmesh_orchestrator.status import site_states
from gradmesh_proto.monitoring.metrics import Reading, site_series
from gradmesh_proto.v1.control_pb2 import Report

STATUSES = (
    "queued", "running", "paused", "converged", "completed", "not_converged", "diverged", "cancelled",
    "failed",
)  # fmt: skip
MEASURED = {
    "iteration": "The iteration",
    "objective": "The objective at the sites' average point",
    "stationary_gap": "The squared norm of the gradient at the sites' average point",
    "agreement_error": "The sites' mean squared distance from their average point",
}


def series(history: History, expires: float) -> Iterator[Metric]:
    federation = history.federation
    yield from site_series(
        [
            Reading(name, member.present, member.report, member.principal.expires)
            if (member := federation.members.get(name))
            else Reading(name, False, Report(), None)  # of the running job, and not heard since our restart
            for name in site_states(federation)
        ]
    )
    jobs = GaugeMetricFamily("gradmesh_jobs", "Jobs on record, by status.", labels=["status"])
    for status, count in (dict.fromkeys(STATUSES, 0) | federation.store.counts()).items():
        jobs.add_metric([status], count)
    yield jobs
    if job := history.last_run():
        about = "How much of the sites' disagreement one round of the current job's graph leaves."
        yield GaugeMetricFamily("gradmesh_job_lambda", about, job.lam)
        for name, about in MEASURED.items():
            if name in job.measures:
                about = f"{about}, at the current job's latest check."
                yield GaugeMetricFamily(f"gradmesh_job_{name}", about, job.measures[name])
    about = "When the orchestrator's certificate expires."
    yield GaugeMetricFamily("gradmesh_orchestrator_certificate_expiry_timestamp_seconds", about, expires)
