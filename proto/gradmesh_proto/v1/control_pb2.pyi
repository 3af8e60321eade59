from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetJobStateRequest(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...

class GetJobStateResponse(_message.Message):
    __slots__ = ("running",)
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    running: bool
    def __init__(self, running: bool = ...) -> None: ...

class JoinRequest(_message.Message):
    __slots__ = ("hello", "ready", "report", "outcome", "diagnosis", "decision")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSIS_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    ready: Ready
    report: Report
    outcome: Outcome
    diagnosis: Diagnosis
    decision: Decision
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., ready: _Optional[_Union[Ready, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., outcome: _Optional[_Union[Outcome, _Mapping]] = ..., diagnosis: _Optional[_Union[Diagnosis, _Mapping]] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ...) -> None: ...

class JoinResponse(_message.Message):
    __slots__ = ("welcome", "prepare", "start", "end", "probe", "ask")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    PREPARE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    ASK_FIELD_NUMBER: _ClassVar[int]
    welcome: Welcome
    prepare: Prepare
    start: Start
    end: End
    probe: Probe
    ask: Ask
    def __init__(self, welcome: _Optional[_Union[Welcome, _Mapping]] = ..., prepare: _Optional[_Union[Prepare, _Mapping]] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., end: _Optional[_Union[End, _Mapping]] = ..., probe: _Optional[_Union[Probe, _Mapping]] = ..., ask: _Optional[_Union[Ask, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol", "version", "instance", "host", "port", "stored_jobs", "approves", "runs", "slots")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    STORED_JOBS_FIELD_NUMBER: _ClassVar[int]
    APPROVES_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    version: str
    instance: str
    host: str
    port: int
    stored_jobs: _containers.RepeatedScalarFieldContainer[str]
    approves: bool
    runs: _containers.RepeatedCompositeFieldContainer[RunState]
    slots: int
    def __init__(self, protocol: _Optional[int] = ..., version: _Optional[str] = ..., instance: _Optional[str] = ..., host: _Optional[str] = ..., port: _Optional[int] = ..., stored_jobs: _Optional[_Iterable[str]] = ..., approves: bool = ..., runs: _Optional[_Iterable[_Union[RunState, _Mapping]]] = ..., slots: _Optional[int] = ...) -> None: ...

class RunState(_message.Message):
    __slots__ = ("job", "epoch", "started")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    job: str
    epoch: int
    started: bool
    def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., started: bool = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("revocations",)
    REVOCATIONS_FIELD_NUMBER: _ClassVar[int]
    revocations: bytes
    def __init__(self, revocations: _Optional[bytes] = ...) -> None: ...

class Signed(_message.Message):
    __slots__ = ("terms", "certificate", "signature")
    TERMS_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    terms: bytes
    certificate: bytes
    signature: bytes
    def __init__(self, terms: _Optional[bytes] = ..., certificate: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("job", "signed", "sites")
    JOB_FIELD_NUMBER: _ClassVar[int]
    SIGNED_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    job: str
    signed: Signed
    sites: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, job: _Optional[str] = ..., signed: _Optional[_Union[Signed, _Mapping]] = ..., sites: _Optional[_Iterable[str]] = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("job", "approved", "error", "error_parts", "exit_code")
    JOB_FIELD_NUMBER: _ClassVar[int]
    APPROVED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ERROR_PARTS_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    job: str
    approved: bool
    error: str
    error_parts: str
    exit_code: int
    def __init__(self, job: _Optional[str] = ..., approved: bool = ..., error: _Optional[str] = ..., error_parts: _Optional[str] = ..., exit_code: _Optional[int] = ...) -> None: ...

class Prepare(_message.Message):
    __slots__ = ("job", "epoch", "operator", "spec", "mesh", "place", "addresses", "signed", "turns", "commitment")
    class AddressesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    MESH_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    SIGNED_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    job: str
    epoch: int
    operator: str
    spec: str
    mesh: str
    place: str
    addresses: _containers.ScalarMap[str, str]
    signed: Signed
    turns: bytes
    commitment: bytes
    def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., operator: _Optional[str] = ..., spec: _Optional[str] = ..., mesh: _Optional[str] = ..., place: _Optional[str] = ..., addresses: _Optional[_Mapping[str, str]] = ..., signed: _Optional[_Union[Signed, _Mapping]] = ..., turns: _Optional[bytes] = ..., commitment: _Optional[bytes] = ...) -> None: ...

class MaskOffer(_message.Message):
    __slots__ = ("key", "certificate", "signature")
    KEY_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    certificate: bytes
    signature: bytes
    def __init__(self, key: _Optional[bytes] = ..., certificate: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Ready(_message.Message):
    __slots__ = ("job", "epoch", "checkpoints", "offer", "rows", "commitment")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    OFFER_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    job: str
    epoch: int
    checkpoints: _containers.RepeatedScalarFieldContainer[int]
    offer: MaskOffer
    rows: int
    commitment: bytes
    def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., checkpoints: _Optional[_Iterable[int]] = ..., offer: _Optional[_Union[MaskOffer, _Mapping]] = ..., rows: _Optional[int] = ..., commitment: _Optional[bytes] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("job", "epoch", "checkpoint", "offers")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    job: str
    epoch: int
    checkpoint: int
    offers: _containers.RepeatedCompositeFieldContainer[MaskOffer]
    def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., checkpoint: _Optional[int] = ..., offers: _Optional[_Iterable[_Union[MaskOffer, _Mapping]]] = ...) -> None: ...

class End(_message.Message):
    __slots__ = ("job", "status", "resumable")
    JOB_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    RESUMABLE_FIELD_NUMBER: _ClassVar[int]
    job: str
    status: str
    resumable: bool
    def __init__(self, job: _Optional[str] = ..., status: _Optional[str] = ..., resumable: bool = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("job", "epoch", "iteration", "rounds_total", "compute_seconds_total", "wait_seconds_total", "sent_bytes_total", "received_bytes_total", "checkpoints_total", "reconnects_total", "rows", "waiting_for", "waiting_seconds", "links", "checks", "run_rounds", "run_compute_seconds", "run_wait_seconds")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_TOTAL_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_SECONDS_TOTAL_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_TOTAL_FIELD_NUMBER: _ClassVar[int]
    SENT_BYTES_TOTAL_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_TOTAL_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_TOTAL_FIELD_NUMBER: _ClassVar[int]
    RECONNECTS_TOTAL_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    WAITING_SECONDS_FIELD_NUMBER: _ClassVar[int]
    LINKS_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    RUN_ROUNDS_FIELD_NUMBER: _ClassVar[int]
    RUN_COMPUTE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RUN_WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    job: str
    epoch: int
    iteration: int
    rounds_total: int
    compute_seconds_total: float
    wait_seconds_total: float
    sent_bytes_total: int
    received_bytes_total: int
    checkpoints_total: int
    reconnects_total: int
    rows: int
    waiting_for: str
    waiting_seconds: float
    links: _containers.RepeatedCompositeFieldContainer[LinkReport]
    checks: _containers.RepeatedCompositeFieldContainer[Measures]
    run_rounds: int
    run_compute_seconds: float
    run_wait_seconds: float
    def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., iteration: _Optional[int] = ..., rounds_total: _Optional[int] = ..., compute_seconds_total: _Optional[float] = ..., wait_seconds_total: _Optional[float] = ..., sent_bytes_total: _Optional[int] = ..., received_bytes_total: _Optional[int] = ..., checkpoints_total: _Optional[int] = ..., reconnects_total: _Optional[int] = ..., rows: _Optional[int] = ..., waiting_for: _Optional[str] = ..., waiting_seconds: _Optional[float] = ..., links: _Optional[_Iterable[_Union[LinkReport, _Mapping]]] = ..., checks: _Optional[_Iterable[_Union[Measures, _Mapping]]] = ..., run_rounds: _Optional[int] = ..., run_compute_seconds: _Optional[float] = ..., run_wait_seconds: _Optional[float] = ...) -> None: ...

class LinkReport(_message.Message):
    __slots__ = ("neighbour", "up", "sent_bytes", "received_bytes", "fault")
    NEIGHBOUR_FIELD_NUMBER: _ClassVar[int]
    UP_FIELD_NUMBER: _ClassVar[int]
    SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    neighbour: str
    up: bool
    sent_bytes: int
    received_bytes: int
    fault: str
    def __init__(self, neighbour: _Optional[str] = ..., up: bool = ..., sent_bytes: _Optional[int] = ..., received_bytes: _Optional[int] = ..., fault: _Optional[str] = ...) -> None: ...

class Measures(_message.Message):
    __slots__ = ("values",)
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, float]
    def __init__(self, values: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("job", "epoch", "offset", "result", "more", "error", "exit_code", "resumable", "error_parts", "out_of_memory")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    RESUMABLE_FIELD_NUMBER: _ClassVar[int]
    ERROR_PARTS_FIELD_NUMBER: _ClassVar[int]
    OUT_OF_MEMORY_FIELD_NUMBER: _ClassVar[int]
    job: str
    epoch: int
    offset: int
    result: bytes
    more: bool
    error: str
    exit_code: int
    resumable: bool
    error_parts: str
    out_of_memory: bool
    def __init__(self, job: _Optional[str] = ..., epoch: _Optional[int] = ..., offset: _Optional[int] = ..., result: _Optional[bytes] = ..., more: bool = ..., error: _Optional[str] = ..., exit_code: _Optional[int] = ..., resumable: bool = ..., error_parts: _Optional[str] = ..., out_of_memory: bool = ...) -> None: ...

class Probe(_message.Message):
    __slots__ = ("id", "addresses", "signed")
    class AddressesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    SIGNED_FIELD_NUMBER: _ClassVar[int]
    id: str
    addresses: _containers.ScalarMap[str, str]
    signed: Signed
    def __init__(self, id: _Optional[str] = ..., addresses: _Optional[_Mapping[str, str]] = ..., signed: _Optional[_Union[Signed, _Mapping]] = ...) -> None: ...

class Diagnosis(_message.Message):
    __slots__ = ("id", "site", "clock", "reached", "rows", "columns", "fault")
    class Reach(_message.Message):
        __slots__ = ("site", "round_trip_seconds", "fault")
        SITE_FIELD_NUMBER: _ClassVar[int]
        ROUND_TRIP_SECONDS_FIELD_NUMBER: _ClassVar[int]
        FAULT_FIELD_NUMBER: _ClassVar[int]
        site: str
        round_trip_seconds: float
        fault: str
        def __init__(self, site: _Optional[str] = ..., round_trip_seconds: _Optional[float] = ..., fault: _Optional[str] = ...) -> None: ...
    class Column(_message.Message):
        __slots__ = ("name", "kind", "flaw", "values", "distinct", "zero_one")
        NAME_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        FLAW_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        DISTINCT_FIELD_NUMBER: _ClassVar[int]
        ZERO_ONE_FIELD_NUMBER: _ClassVar[int]
        name: str
        kind: str
        flaw: str
        values: _containers.RepeatedScalarFieldContainer[str]
        distinct: int
        zero_one: bool
        def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., flaw: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ..., distinct: _Optional[int] = ..., zero_one: bool = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    REACHED_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    id: str
    site: str
    clock: float
    reached: _containers.RepeatedCompositeFieldContainer[Diagnosis.Reach]
    rows: int
    columns: _containers.RepeatedCompositeFieldContainer[Diagnosis.Column]
    fault: str
    def __init__(self, id: _Optional[str] = ..., site: _Optional[str] = ..., clock: _Optional[float] = ..., reached: _Optional[_Iterable[_Union[Diagnosis.Reach, _Mapping]]] = ..., rows: _Optional[int] = ..., columns: _Optional[_Iterable[_Union[Diagnosis.Column, _Mapping]]] = ..., fault: _Optional[str] = ...) -> None: ...
