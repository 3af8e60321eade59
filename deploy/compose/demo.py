"""Compose's `demo` service: the gossip methods one after another, on the standing sites."""

import os
import sys
from pathlib import Path

from gradmesh.remote.connection import Connection
from gradmesh_core.errors import GradmeshError
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto.security.identity import Identity

METHODS = ("dgd", "gt", "dsgd", "gt-dsgd", "gt-saga", "gt-svrg", "gt-sarah", "gt-hsgd")
ITERATIONS = int(os.environ["ITERATIONS"])
JOB = {"target": "diagnosis", "l2": 0.05, "find_optimum": True}
BUDGET = {"tol": 0, "iterations": ITERATIONS, "check_every": 25}


def main() -> None:
    sites, key = os.environ["SITES"].split(","), Path(os.environ["GRADMESH_IDENTITY"])
    print(f"Breast-cancer biopsies, sorted by diagnosis, at {len(sites)} sites; {ITERATIONS:,} iterations.")
    print(f"{'method':10}{'seconds':>8}  distance from the pooled fit")
    with Connection(Identity.load(key, "operator"), os.environ["GRADMESH_ORCHESTRATOR"]) as connection:
        for method in METHODS:
            spec = Spec.of(JOB | BUDGET | {"algorithm": method})
            result = connection.wait(connection.submit(spec, sites=sites))
            if result.error:
                sys.exit(f"{method}: {result.error}")
            print(f"{method:10}{result.seconds:8.1f}  {result.trace['residual'][-1] ** 0.5:.1e}")
    for warning in result.warnings:
        print(f"warning: {warning}")
    print(f"Compare them at {os.environ['DASHBOARD']}/?token={key.with_name('token').read_text()}")


if __name__ == "__main__":
    try:
        main()
    except GradmeshError as error:
        sys.exit(f"gradmesh: {error}")
