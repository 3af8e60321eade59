"""`gradmesh doctor`."""

import argparse
import time
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from gradmesh.cli.arguments import Commands, add_connection, command, typed
from gradmesh_core import VERSION
from gradmesh_core.errors import InputError, NetworkError
from gradmesh_core.jobs.options import several, text
from gradmesh_core.wording import printable

# The kinds of finding. The last two are faults, and set the exit code.
OK = "ok"
NOTE = "note"
NETWORK = "network"
DATA = "data"
Finding = tuple[str, str]  # its kind and its text
RENEW_DAYS = 30
SKEW_SECONDS = 300


def register(commands: Commands) -> None:
    parser = command(commands, "doctor", _doctor)
    add_connection(parser, "operator")
    parser.add_argument(
        "--sites",
        metavar="A,B",
        type=typed(several(text)),
        default=(),
        help="the sites that should have joined",
    )


def _doctor(args: argparse.Namespace) -> None:
    """Check certificates, versions, links and columns, and name what is wrong.

    With an operator's identity it examines every site. With an agent's, it checks that
    identity and the way to the orchestrator. Exit 4 is a fault of the network or of a
    certificate, and exit 2 one of the data.
    """
    faults = []
    for kind, words in _findings(args, now=time.time()):
        if is_fault := kind in (NETWORK, DATA):
            faults.append((kind, words))
        print(f"{'FAULT' if is_fault else kind:6} {printable(words)}", flush=True)
    if faults:
        error = NetworkError if any(kind == NETWORK for kind, _ in faults) else InputError
        raise error(faults[0][1] + (f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""))


def _findings(args: argparse.Namespace, now: float) -> Iterator[Finding]:
    from gradmesh.remote.connection import Connection
    from gradmesh_proto import channels
    from gradmesh_proto.security.identity import Identity

    channels.quiet()
    identity = Identity.load(args.identity, None)
    yield certificate_finding(f"{identity.role} {identity.name}", identity.expires, now)
    if fault := channels.explain(identity, args.orchestrator, "orchestrator", patience=8):
        yield NETWORK, fault
        return
    yield OK, f"the orchestrator at {args.orchestrator} answers, and has a certificate of our authority"
    if identity.role == "agent" and (refusal := _refusal(identity, args.orchestrator)):
        yield NETWORK, f"the orchestrator refuses this agent: {refusal}"
    if identity.role != "operator":
        yield NOTE, "an operator's identity can also check the sites, their links and their columns"
        return
    with Connection(identity, args.orchestrator) as connection:
        status = connection.status()
        answers = {found.site: found for found in connection.diagnose()}
    for name in sorted(set(args.sites) - {site.name for site in status.sites}):
        yield (
            NETWORK,
            f"site {name} has not joined; its agent's log says why, as does `gradmesh doctor` there",
        )
    yield from _sites(status, answers, now)
    yield from _links({site.name: site.address for site in status.sites if site.name in answers}, answers)
    yield from _columns(answers)


def _refusal(identity: Any, address: str) -> str | None:
    """Open a control stream and say nothing: the orchestrator judges the certificate, and enrols no one."""
    import grpc

    from gradmesh_proto import channels
    from gradmesh_proto.v1.control_pb2_grpc import ControlServiceStub

    with channels.dial_blocking(identity, address, "orchestrator") as channel:
        call = ControlServiceStub(channel).Join(iter(()), timeout=10)
        return call.details() if call.code() == grpc.StatusCode.PERMISSION_DENIED else None


def certificate_finding(whose: str, expires: float, now: float) -> Finding:
    days = (expires - now) / 86400
    words = f"the certificate of {whose} has {days:.0f} days left"
    if days < RENEW_DAYS:
        return NOTE, f"{words}; renew it with `gradmesh certs issue --renew`"
    return OK, words


def _sites(status: Any, answers: dict[str, Any], now: float) -> Iterator[Finding]:
    if status.version != VERSION:
        yield NOTE, f"the orchestrator runs gradmesh {status.version}, and this is {VERSION}"
    if not status.sites:
        yield NETWORK, "no site has joined; look at each agent's log"
    for site in status.sites:
        if (found := answers.get(site.name)) is None:
            yield NETWORK, f"site {site.name} " + ("is lost" if site.state == "lost" else "did not answer")
            continue
        reach = f"listens at {site.address}" if site.address else "only dials out"
        rows = f", and has {found.rows:,} rows" if found.columns else ""
        yield OK, f"site {site.name} runs gradmesh {site.version}, {reach}{rows}"
        if site.approves:
            yield NOTE, f"site {site.name} approves each job, and so does not show its columns here"
        if site.version != status.version:
            yield NOTE, f"site {site.name} runs {site.version}, and the orchestrator {status.version}"
        if (expiry := certificate_finding(f"site {site.name}", site.expires, now))[0] != OK:
            yield expiry
        if abs(found.clock) > SKEW_SECONDS:
            yield NOTE, f"the clock of site {site.name} is {found.clock:+.0f} s from the orchestrator's"


def _links(addresses: dict[str, str], answers: dict[str, Any]) -> Iterator[Finding]:
    """A link works if either end can dial the other."""
    tried = {(name, reach.site): reach for name, found in answers.items() for reach in found.reached}
    for site, address in addresses.items():
        faults = [reach.fault for (_, dialled), reach in tried.items() if dialled == site]
        if faults and all(faults):
            advice = "open that port, give it an --advertise address that works, or make it --dial-only"
            yield NOTE, f"no site can dial {site} at {address}; {advice}"
    for one, other in combinations(addresses, 2):
        ways = {way: tried[way] for way in ((one, other), (other, one)) if way in tried}
        times = [reach.round_trip_seconds for reach in ways.values() if not reach.fault]
        causes = "; ".join(f"{a} to {b}: {reach.fault}" for (a, b), reach in ways.items() if reach.fault)
        if times:
            link = f"link {one} - {other}: round trip {1000 * min(times):.1f} ms"
            yield (NOTE, f"{link}, though only one end can dial ({causes})") if causes else (OK, link)
        elif causes:
            yield NETWORK, f"link {one} - {other} is down: {causes}"
        elif not (addresses[one] or addresses[other]):
            yield NOTE, f"{one} and {other} both only dial out, so no graph can link them; `auto` avoids it"
    if len(addresses) > 1 and not any(addresses.values()):
        yield NETWORK, "every site only dials out, so none can reach another; at least one must --listen"


def _columns(answers: dict[str, Any]) -> Iterator[Finding]:
    from gradmesh_core.data.faults import column_fault, match_columns
    from gradmesh_core.data.messages import ColumnDescription

    faults = [f"site {name}: {found.fault}" for name, found in answers.items() if found.fault]
    readable = {name: found.columns for name, found in answers.items() if found.columns}
    for name, columns in readable.items():
        faults += [f"site {name}: {c.flaw}" for c in columns if c.flaw]
    described = {
        name: [ColumnDescription(c.name, c.kind, list(c.values), [], c.distinct, c.zero_one) for c in columns]
        for name, columns in readable.items()
    }
    matched = match_columns(described)
    faults += filter(None, (column_fault(column, list(readable)) for column in matched))
    yield from ((DATA, fault) for fault in faults)
    if matched and not faults:
        yield OK, f"all {len(readable)} sites have the same {len(matched)} columns"
