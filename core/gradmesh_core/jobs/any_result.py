"""The result of a job whose kind is not known beforehand."""

from typing import Any, TypeAlias

from gradmesh_core.jobs.findings import Findings
from gradmesh_core.jobs.result import Result

AnyResult: TypeAlias = Result | Findings


def from_record(record: dict[str, Any]) -> AnyResult:
    return (Findings if "kind" in record else Result).from_record(record)
