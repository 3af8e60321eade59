"""a million parameters on a ring of 4, one process an agent, in iterations a second"""

import threading
import time
from pathlib import Path

import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks import jobs
from benchmarks.harness import REPEATS, medians, ratio
from gradmesh.local.launcher import LocalFederation
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto import channels

ITERATIONS = 200
SIZE = 1_000_000
STEP = 1e-3


def run(folder: Path) -> None:
    features = np.random.default_rng(0).permutation(SIZE).reshape(4, 1000, -1)  # each occurs once
    files = [jobs.libsvm_file(folder / f"{site}.svm", rows, site) for site, rows in enumerate(features)]
    options = {"l2": jobs.L2, "intercept": False, "standardize": False, "min_count": 1, "topology": "ring"}
    spec = Spec.of(options | {"algorithm": "gt", "step": STEP, "tol": 0, "iterations": ITERATIONS})
    delays: list[float] = []

    def ours() -> float:
        with LocalFederation() as federation:
            federation.start({file.stem: file for file in files}, processes=4)
            ended = threading.Event()
            prober = threading.Thread(target=probe, args=[federation, ended, delays])
            prober.start()
            result = federation.run(spec)
            ended.set()
            prober.join()
        assert len(result.parameters) == SIZE
        return ITERATIONS / result.seconds

    contenders = {
        "gradmesh, set-up and checks included": ours,
        "bare exchange, the same arithmetic": lambda: (
            ITERATIONS / jobs.bare(files, 4, ITERATIONS, STEP)["seconds"]
        ),
        "bare gRPC, the same bytes and no arithmetic": lambda: (
            ITERATIONS / jobs.bare(files, 4, ITERATIONS, 0)["seconds"]
        ),
    }
    rate, exchange, transport = medians(contenders, "/s", min(3, REPEATS)).values()
    ratio("over the bare exchange", rate / exchange, 0.8)
    ratio("over the bytes alone", rate / transport, 0.8)
    print(f"  > an agent answered health checks in {np.median(delays):.3f} s, at worst {max(delays):.3f} s")


def probe(federation: LocalFederation, ended: threading.Event, delays: list[float]) -> None:
    connection = federation.connection
    while not (sites := [site for site in connection.status().sites if site.address]):
        time.sleep(0.1)
    with channels.dial_blocking(connection.identity, sites[0].address, "agent", sites[0].name) as channel:
        while not ended.wait(0.2):
            began = time.perf_counter()
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            delays.append(time.perf_counter() - began)
