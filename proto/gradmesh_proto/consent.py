"""What an operator signs, so that a site need not take the orchestrator's word for who asks for what."""

import hashlib
import json
from collections.abc import Collection, Sequence
from typing import Any, Self, TypeVar

import msgspec

from gradmesh_core.errors import NetworkError
from gradmesh_core.jobs.spec import Spec
from gradmesh_proto.security.identity import Identity, Principal
from gradmesh_proto.service import objection
from gradmesh_proto.v1.control_pb2 import Signed


class Terms(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="purpose"):
    """Each kind has its own purpose, so no signature can pass for one of another kind."""

    time: float  # of signing, by the operator's clock


class VisitTerms(Terms, frozen=True, tag="doctor"):
    pass


class JobTerms(Terms, frozen=True, tag="job"):
    job: str
    options: dict[str, Any]  # those that differ from their defaults, but for the graph
    graph: str  # its name, or else a digest, as a graph's edges may be too many to send to every site
    agents: int
    sites: list[str]  # empty if any `agents` sites will do

    @classmethod
    def of(cls, job: str, spec: Spec, agents: int, sites: Sequence[str], time: float) -> Self:
        options = spec.changes()
        graph = graph_name(options.pop("topology", "auto"))
        return cls(time, job, options, graph, agents or len(sites), list(sites))

    def allows(self, sites: list[str]) -> bool:
        """Whether the job may run at these sites, in this order."""
        if self.sites:
            return sites == self.sites
        return len(sites) == self.agents and sites == sorted(set(sites))


def graph_name(topology: Any) -> str:
    if isinstance(topology, str):
        return topology
    return "custom, SHA-256 " + hashlib.sha256(json.dumps(topology).encode()).hexdigest()


T = TypeVar("T", bound=Terms)


def sign(operator: Identity, terms: Terms) -> Signed:
    text = json.dumps(msgspec.to_builtins(terms)).encode()
    return Signed(terms=text, certificate=operator.certificate, signature=operator.sign(text))


def verify(own: Identity, signed: Signed, kind: type[T], revoked: Collection[int]) -> tuple[Principal, T]:
    """The operator who signed, whose certificate is of our authority and in force; and what was signed."""
    if not signed.signature:
        raise NetworkError("the request has no operator's signature")
    operator = own.verify(signed.certificate, signed.terms, signed.signature)
    if cause := objection(operator, "operator", revoked):
        raise NetworkError(cause)
    try:
        return operator, read_terms(signed.terms, kind)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise NetworkError(f"{operator.name} signed a request of another kind") from None


def read_terms(text: bytes, kind: type[T]) -> T:
    return msgspec.convert(json.loads(text), kind)
