"""What the orchestrator remembers of a job."""

import base64
import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import msgspec

from gradmesh_core.errors import InputError
from gradmesh_proto.v1.control_pb2 import Signed

QUEUED = "queued"
RUNNING = "running"
PAUSED = "paused"  # it has begun, and has given its sites to another job
UNFINISHED = (QUEUED, RUNNING, PAUSED)


@dataclass
class Job:
    id: str
    operator: str
    spec: dict[str, Any]
    agents: int
    sites: list[str]  # in the order of their places; fixed once a site is asked, or the job starts
    submitted: float
    state: str = QUEUED
    epoch: int = 0
    closed: list[int] = field(default_factory=list)  # the places that took no connections at the first start
    topology: str = ""
    lam: float = 0.0
    message: str = ""  # why it failed, and how to resume it
    error: str = ""  # why it failed, alone; older records have only `message`
    error_parts: str = ""  # of `error`, packed
    exit_code: int = 0
    resumable: bool = False
    has_result: bool = False
    measures: dict[str, float] = field(default_factory=dict)  # of the latest check
    events: list[tuple[float, str, str]] = field(default_factory=list)  # time, kind and text
    signed: str = ""  # the operator's Signed message, in base64
    commitments: dict[str, str] = field(default_factory=dict)  # by site: its own, to its data, in hex
    long: bool = True  # it waits its turn at its sites: see `turns`
    on_trial: bool = False  # it runs before its turn
    crowded_by: list[str] = field(default_factory=list)  # the jobs beside which it ran out of memory
    lost: list[str] = field(default_factory=list)  # the sites whose latest event is their loss

    @property
    def ended(self) -> bool:
        return self.state not in UNFINISHED

    def signature(self) -> Signed:
        return Signed.FromString(base64.b64decode(self.signed))

    def to_record(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_record(cls, record: str | bytes) -> Self:
        # A diverged job's measures hold NaN or Infinity, which only Python's own JSON reads and writes.
        return msgspec.convert(json.loads(record), cls)

    @classmethod
    def damaged(cls, job_id: str) -> Self:
        """What stands in for a job whose record was lost."""
        cause = f"the record of job {job_id} was damaged on the orchestrator's disk; submit the job anew"
        code = InputError.exit_code
        return cls(job_id, "", {}, 0, [], 0.0, "failed", message=cause, error=cause, exit_code=code)
