"""An operator's connection to an orchestrator. It blocks, so it needs no event loop, and disturbs none."""

import json
import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import grpc

from gradmesh_core import VERSION
from gradmesh_core.errors import GradmeshError, InputError, NetworkError, error_for
from gradmesh_core.jobs.link_options import refuse_simulated_links
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto import channels, service
from gradmesh_proto.consent import JobTerms, VisitTerms, sign
from gradmesh_proto.pacing.blocking import PacedBlockingChannel
from gradmesh_proto.security.identity import Identity
from gradmesh_proto.v1 import operator_pb2 as pb
from gradmesh_proto.v1.operator_pb2_grpc import OperatorServiceStub

if TYPE_CHECKING:
    from gradmesh_core.jobs.any_result import AnyResult

Code = grpc.StatusCode
OnStatus = Callable[[pb.JobStatus], None]
PATIENCE = 5.0  # seconds for an orchestrator that is just starting
STALL = 60.0  # seconds for one that has been sent a job to confirm it
PAUSE = 0.2  # between tries
OUTAGES = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED, Code.UNKNOWN)


class Connection:
    def __init__(
        self,
        identity: Identity,
        address: str,
        *,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.identity = identity
        self.address = address
        self._clock = clock
        self._sleep = sleep
        self._channel = channels.dial_blocking(identity, address, "orchestrator")
        self.stub: Any = OperatorServiceStub(PacedBlockingChannel(self._channel))

    @classmethod
    def as_operator(cls, identity_file: Path, address: str) -> Self:
        channels.quiet()
        return cls(Identity.load(identity_file, "operator"), address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def submit(
        self, spec: Spec, agents: int = 0, sites: Sequence[str] = (), patience: float = PATIENCE
    ) -> str:
        """Sign and queue a job for this many agents, or for these sites in this order. Returns its id."""
        from gradmesh_core.jobs.uses import refuse_idle_options

        refuse_idle_options(spec)
        refuse_simulated_links(spec.changes())
        job = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
        options = json.dumps(spec.changes())
        signed = sign(
            self.identity, JobTerms.of(job, Spec.of(json.loads(options)), agents, sites, time.time())
        )
        request = pb.SubmitRequest(
            protocol=service.PROTOCOL,
            version=VERSION,
            job=job,
            spec=options,
            agents=agents,
            sites=sites,
            signed=signed,
        )
        self._reach(job, patience)
        self._hand_in(request, max(patience, STALL))
        return job

    def _reach(self, job: str, patience: float) -> None:
        """Hear from the orchestrator first, so that a failure to connect is known to have queued nothing."""
        request = pb.GetStatusRequest(job=job)
        with suppress(grpc.RpcError):  # this try fails at once if nothing listens, but waits out a stall
            self.stub.GetStatus(request, timeout=STALL)
            return
        self.ask(self.stub.GetStatus, request, patience)

    def _hand_in(self, request: pb.SubmitRequest, patience: float) -> None:
        """Once the job has been sent, only an answer tells whether it is queued."""
        doubt = f"job {request.job} may be queued; ask `gradmesh status {request.job}` before you submit anew"
        with self._translated_errors():
            try:
                self._repeat(self.stub.Submit, request, patience)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note(doubt)
                raise
            except grpc.RpcError as error:
                if error.code() not in OUTAGES:
                    raise
                raise NetworkError(f"the orchestrator at {self.address} stopped answering: {doubt}") from None

    def status(self, job: str | None = None) -> pb.GetStatusResponse:
        """The sites and the newest jobs; or that job alone, however old it is."""
        status = self.ask(self.stub.GetStatus, pb.GetStatusRequest(job=job))
        if job is not None and [entry.job for entry in status.jobs] != [job]:
            raise InputError(f"there is no job {job!r:.60}; `gradmesh status` lists the newest")
        return status

    def diagnose(self) -> list[Any]:
        """The Diagnosis of each site that answers."""
        request = pb.DiagnoseRequest(signed=sign(self.identity, VisitTerms(time.time())))
        with self._translated_errors():
            return [response.diagnosis for response in self.stub.Diagnose(request, timeout=150)]

    def cancel(self, job: str) -> None:
        self.ask(self.stub.Cancel, pb.CancelRequest(job=job))

    def resume(self, job: str) -> None:
        self.ask(self.stub.Resume, pb.ResumeRequest(job=job))

    def wait(self, job: str, watch: OnStatus | None = None, *, can_resume: bool = True) -> "AnyResult":
        """The job's result, once it ends; its error if it has none. It outlasts any outage.

        `can_resume` is false if the federation ends with this job, so that no error advises resuming it.
        """
        status = pb.JobStatus(job=job)
        while True:
            with self._translated_errors():
                try:
                    for response in self.stub.Watch(pb.WatchRequest(job=job)):
                        status = response.status
                        if watch:
                            watch(status)
                    if status.has_result:
                        return self._result(job)
                    if status.exit_code:
                        raise _failure(status, can_resume)
                except grpc.RpcError as error:
                    if error.code() not in OUTAGES:
                        raise
            status.message = f"waiting for the orchestrator at {self.address}; any training goes on"
            if watch:
                watch(status)
            self._sleep(PAUSE)

    def ask(self, call: Any, request: Any, patience: float = PATIENCE) -> Any:
        with self._translated_errors():
            return self._repeat(call, request, patience)

    def _repeat(self, call: Any, request: Any, patience: float) -> Any:
        """Every call is safe to repeat, so one that is cut off is made again."""
        deadline = self._clock() + patience
        while True:
            try:
                return call(request, timeout=deadline - self._clock(), wait_for_ready=True)
            except grpc.RpcError as error:
                if error.code() not in OUTAGES or self._clock() + PAUSE > deadline:
                    raise
            self._sleep(PAUSE)

    def _result(self, job: str) -> "AnyResult":
        from gradmesh_core.jobs import any_result
        from gradmesh_proto import codec

        packed = b"".join(response.piece for response in self.stub.GetResult(pb.GetResultRequest(job=job)))
        try:
            return any_result.from_record(codec.unpack(packed))
        except (GradmeshError, LookupError, TypeError, ValueError) as error:
            # It is from a newer release, or was spoiled before results had checksums.
            cause = service.one_line(str(error), 200)
            raise InputError(f"the stored result of job {job} cannot be read: {cause}") from None

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        """Turn gRPC's errors into ours."""
        try:
            yield
        except grpc.RpcError as error:
            details = service.one_line(error.details() or "")
            if error.code() in (Code.INVALID_ARGUMENT, Code.RESOURCE_EXHAUSTED):
                raise InputError(details) from None
            if error.code() not in OUTAGES:
                raise NetworkError(f"the orchestrator refused: {details}") from None
            cause = channels.explain(self.identity, self.address, "orchestrator")
            raise NetworkError(
                cause or f"the orchestrator at {self.address} did not answer; try again"
            ) from None


def _failure(status: pb.JobStatus, can_resume: bool) -> GradmeshError:
    message = service.unpack_message(status.error, status.error_parts)
    if can_resume:
        advice = status.message[len(status.error) :]  # operator.proto: `message` is `error`, then any advice
        message += service.one_line(advice)
    return error_for(status.exit_code, message)


def plain_status(status: pb.GetStatusResponse) -> dict[str, Any]:
    """The sites and jobs as JSON values."""

    def fields(message: Any) -> dict[str, Any]:
        return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}

    def job(message: pb.JobStatus) -> dict[str, Any]:
        entry = fields(message)
        del entry["error"], entry["error_parts"]  # `message` has the same text
        return entry | {
            "spec": json.loads(message.spec),
            "sites": list(message.sites),
            "measures": {
                name: value for name, value in message.measures.values.items() if math.isfinite(value)
            },
            "events": [fields(event) for event in message.events],
        }

    return {
        "version": status.version,
        "sites": list(map(fields, status.sites)),
        "jobs": list(map(job, status.jobs)),
        "counts": dict(sorted(status.counts.items())),
    }
