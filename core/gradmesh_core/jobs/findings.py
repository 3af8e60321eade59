"""What a job that fits no model gives back, such as Table 1 or survival curves."""

import hashlib
from dataclasses import dataclass, field, fields
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, Protocol, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from gradmesh_core import VERSION
from gradmesh_core.arrays import Array
from gradmesh_core.data.flow import Flow
from gradmesh_core.jobs.cohort import Cohort
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.exhibits import Chart, Sheet
from gradmesh_core.jobs.outcome import Outcome, strict_json
from gradmesh_core.jobs.result_checks import OfAnyJob, check_content
from gradmesh_core.jobs.spec import STUDIES
from gradmesh_core.protocol.records import as_record


class Content(Protocol):
    """What one kind of job found: a Struct of JSON values, with None for an unknown or hidden number."""

    def sheets(self) -> list[Sheet]:
        """The same as tables, for a terminal, the report and the dashboard."""

    def charts(self) -> list[Chart]: ...

    def methods(self) -> str:
        """A sentence or two for a paper, on how it was computed."""


def study_named(kind: str) -> ModuleType:
    """The module `jobs/KIND`, which has `run`, the job; and `CONTENT`, the type of what it finds."""
    if kind not in STUDIES:
        raise ValueError(f"there is no kind of job {kind!r:.60}")
    return import_module(f"{__package__}.{kind}")


def model_mark(parameters: ArrayLike) -> str:
    """By which findings say which model they scored."""
    return hashlib.sha256(np.asarray(parameters, "<f8").tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Findings(Outcome):
    FORMAT: ClassVar[str] = "gradmesh findings"
    VERSION: ClassVar[int] = 2
    CHECKSUM_SINCE: ClassVar[int] = 2
    status: ClassVar[str] = "completed"
    error: ClassVar[None] = None
    trace: ClassVar[dict[str, Array]] = {}

    kind: str
    content: Any  # a Content
    sites: list[dict[str, Any]]
    flow: Flow
    rounds: int
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    job: dict[str, Any] = field(default_factory=dict)  # its id, date, version, options and any model's mark
    seconds: float = 0.0

    @classmethod
    def of(
        cls, job: Job, cohort: Cohort, content: Content, notes: list[str], warnings: list[str]
    ) -> "Findings":
        """At the end of a job. Only the root's is used."""
        scored = {"model": model_mark(job.spec.model["parameters"])} if job.spec.model else {}
        return cls(
            kind=job.spec.kind,
            content=content,
            sites=cohort.sites(job.mesh.names),
            flow=cohort.flow(),
            rounds=job.state.meter.rounds,
            notes=notes,
            warnings=[*cohort.warnings, *warnings],
            job={"version": VERSION, "options": job.spec.as_options(), **scored},
        )

    @property
    def rows(self) -> int:
        return self.flow.used

    def to_json(self) -> dict[str, Any]:
        """As `--json` prints it: the content's fields beside those that every job has."""
        record = self.to_record()
        content = record.pop("content")
        return {"status": self.status, "rows": self.rows, **record, **content}

    def to_record(self) -> dict[str, Any]:
        record = {item.name: getattr(self, item.name) for item in fields(Findings)}
        return strict_json(msgspec.to_builtins(record, enc_hook=str))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        content = as_record(record["content"], study_named(record["kind"]).CONTENT)
        return cls(**vars(as_record(record | {"content": content}, Findings)))

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        as_record(document["record"], OfAnyJob)
        findings = cls.from_record(document["record"])
        check_content(findings.content)
        return findings
