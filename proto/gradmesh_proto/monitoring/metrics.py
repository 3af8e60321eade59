"""The series of a site, the same on its own /metrics and on the orchestrator's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gradmesh_proto.monitoring.pages import Reply
from gradmesh_proto.v1.control_pb2 import Report

TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
REPORTED = {  # fields of a Report; a name that ends in _total is a counter's
    "rounds_total": "Rounds of exchange that the site has completed.",
    "compute_seconds_total": "Time that the site has spent computing.",
    "wait_seconds_total": "Time that the site has spent sending to its neighbours and waiting for them.",
    "sent_bytes_total": "Bytes that the site has sent to its neighbours.",
    "received_bytes_total": "Bytes that the site has received from its neighbours.",
    "checkpoints_total": "Checkpoints that the site has written.",
    "reconnects_total": "Times that one of the site's links was opened again.",
    "rows": "Rows that the site held in its latest job.",
    "iteration": "The iteration of the site's latest check; 0 between jobs.",
    "waiting_seconds": "How long the site has been waiting for the message that it needs next.",
}


@dataclass(frozen=True)
class Reading:
    """One site, as it is now."""

    name: str
    up: bool
    report: Report
    expires: float | None  # its certificate


def site_series(sites: list[Reading]) -> Iterator[Metric]:
    def series(name: str, about: str, values: Iterable[float | None]) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"gradmesh_site_{name}", about, labels=["site"])
        for site, value in zip(sites, values, strict=True):
            if value is not None:
                family.add_metric([site.name], value)
        return family

    yield series("up", "1 if the site is in touch with the orchestrator, else 0.", (s.up for s in sites))
    for name, about in REPORTED.items():
        yield series(name, about, (getattr(s.report, name) for s in sites))
    yield series("links", "The site's links in the job in hand.", (len(s.report.links) for s in sites))
    down = (sum(not link.up for link in s.report.links) for s in sites)
    yield series("links_down", "Those of the site's links that are not open.", down)
    expiry = (s.expires for s in sites)
    yield series("certificate_expiry_timestamp_seconds", "When the site's certificate expires.", expiry)


class Metrics(Collector):
    """A service's own registry. `read` is called at each scrape, and at no other time."""

    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self.read = read
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterable[Metric]:
        return self.read()

    async def page(self, path: str) -> Reply | None:
        return Reply(generate_latest(self.registry), TEXT_FORMAT) if path == "/metrics" else None
