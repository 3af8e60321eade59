"""What a submitted job must satisfy before it is queued."""

import base64
import json
from dataclasses import replace
from typing import Any

from gradmesh_core import limits
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.choice import topology_changes
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.wording import option
from gradmesh_orchestrator.store import Job
from gradmesh_orchestrator.turns import looks_long
from gradmesh_proto.service import JOB_ID

MAX_OPTIONS = 1 << 20  # bytes of a job's options, but for a fixed graph: each site gets them in one message
MAX_SIGNED = 2 * MAX_OPTIONS  # the same options, with the sites' names and a certificate


def new_job(
    job_id: str, operator: str, options: Any, agents: int, sites: list[str], signed: bytes, now: float
) -> Job:
    if not JOB_ID.fullmatch(job_id):
        raise InputError("a job's id is 1 to 40 lower-case letters, digits and dashes")
    if not isinstance(options, dict):
        raise InputError("a job's options must be a JSON object")
    spec = Spec.of(options)
    if spec.nodes or spec.split:
        raise InputError(
            option("nodes") + " and " + option("split") + " cut a local file; a standing agent has its own"
        )
    sent = spec if topology_changes(spec) else replace(spec, topology="auto")
    if len(json.dumps(sent.changes())) > MAX_OPTIONS or len(signed) > MAX_SIGNED:
        raise InputError(f"a job's options take {MAX_OPTIONS:,} bytes at most")
    agents = agents or len(sites)
    if not 1 <= agents <= limits.AGENTS:
        raise InputError(
            "give " + option("agents") + f" N, from 1 to {limits.AGENTS:,}, or name the " + option("sites")
        )
    if sites and not len(sites) == len(set(sites)) == agents:
        raise InputError(option("sites") + f" must name {agents} sites, each once")
    if not all(0 < len(name) <= 64 and name.isprintable() for name in sites):
        raise InputError("a site's name is 1 to 64 printable characters")
    return Job(
        job_id,
        operator,
        spec.changes(),
        agents,
        sites,
        submitted=now,
        signed=base64.b64encode(signed).decode(),
        long=looks_long(spec),
    )
