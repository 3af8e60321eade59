"""A site's plug-in keeps its name, even if a built-in method has since taken that name."""

from dataclasses import replace

import numpy as np

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.context import Job
from gradmesh_core.protocol.requests import Routine, Sum

SHARED_NAMES = ("push-pull", "exact-diffusion")


def prefer_plugin(job: Job) -> Routine[None]:
    """The job then runs it as `own-NAME`. All sites must agree, or each would follow its own recursion."""
    name = job.spec.algorithm
    if name not in SHARED_NAMES:
        return
    sites = round(float((yield Sum(np.full(len(job.local_sites), float(name in job.methods))))))
    if 0 < sites < job.mesh.n:
        raise InputError(
            f"{sites} of the {job.mesh.n} sites have a plug-in named {name}, and the others would run the "
            "built-in method; give it to all of them, or rename it"
        )
    if sites:
        job.spec = replace(job.spec, algorithm=f"own-{name}")
        job.methods = {job.spec.algorithm: job.methods[name]}
