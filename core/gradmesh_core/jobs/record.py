"""A job's options as they ran, for its result. Given again with the same data, they repeat the fit."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.data_plan import data_plan
from gradmesh_core.jobs.plan import Plan
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.jobs.uses import idle_options
from gradmesh_core.methods.gossip.plan import GossipPlan
from gradmesh_core.methods.networks.loop import NetworkPlan

GRAPH_BYTES = 1 << 16  # of a custom graph as JSON, past which only its digest is recorded


def resolved_options(job: Job, plan: Plan) -> dict[str, Any]:
    """JSON values, without the options that the job has no use for. What adapts as it runs stays `auto`."""
    spec = replace(job.spec, **_model(job, plan), **_method(job.spec, plan), **_network(job))
    idle = idle_options(spec, plan.problem)
    return {name: value for name, value in spec.as_options().items() if name not in idle}


def _model(job: Job, plan: Plan) -> dict[str, Any]:
    problem = plan.problem
    found: dict[str, Any] = {"l2": problem.l2}
    if encoding := problem.encoding:
        data = data_plan(job.spec, job.policy)
        found |= {
            "target": None if job.spec.formula or job.spec.event else encoding.target,
            "family": encoding.family,
            "positive": job.spec.positive or tuple(encoding.positive),
            "missing": "drop" if job.spec.formula or data.complete_rows(encoding.family) else "impute",
            "min_count": data.min_count,
        }
    return found


def _method(spec: Spec, plan: Plan) -> dict[str, Any]:
    method = plan.method
    found: dict[str, Any] = {"algorithm": plan.problem.choice.algorithm}
    if isinstance(method, NetworkPlan):
        return found | method.options() | {"epochs": None}
    if not isinstance(method, GossipPlan):
        return found | {"tol": method.tol, "iterations": method.iterations}
    order = method.mixer.chebyshev_order
    found |= {
        "epochs": None,
        "local_steps": method.local_steps,
        "tol": method.stopping.tol,
        "iterations": method.stopping.iterations,
        "noise": method.sampling.noise if method.estimator.samples else spec.noise,
        "mixing": f"chebyshev:{order}" if order > 1 else "plain",
    }
    return found | method.settings()


def _network(job: Job) -> dict[str, Any]:
    topology = job.spec.topology
    if isinstance(topology, str):
        return {
            "topology": job.mesh.topology if topology == "auto" else topology,
            "weights": job.mesh.weights,
        }
    text = json.dumps(topology, default=lambda value: value.tolist()).encode()  # it may hold NumPy's types
    return {
        "topology": json.loads(text)
        if len(text) <= GRAPH_BYTES
        else {"sha256": hashlib.sha256(text).hexdigest()},
        "weights": "auto" if "matrix" in topology else job.mesh.weights,
    }
