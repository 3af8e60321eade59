"""The job that scores a stored model on the sites' rows. Cross-validation reports in the same way."""

from typing import TYPE_CHECKING, Any

from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.evaluate.content import Evaluation
from gradmesh_core.protocol.requests import Routine

if TYPE_CHECKING:
    from gradmesh_core.jobs.findings import Findings

CONTENT = Evaluation


def run(job: Job, sites: dict[str, Any]) -> Routine["Findings"]:
    from gradmesh_core.jobs.evaluate.validation import validate

    return validate(job, sites)
