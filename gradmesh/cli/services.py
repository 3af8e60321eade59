"""`gradmesh orchestrator` and `gradmesh agent`: the standing services."""

import argparse
import os
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradmesh.cli.arguments import Commands, add_connection, command, count, setting, typed
from gradmesh.local.cores import BLAS_THREADS
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.options import number, several, text

if TYPE_CHECKING:
    import ssl

    from gradmesh_agent.supervision.lifeline import Lifeline


def register(commands: Commands) -> None:
    parser = command(commands, "orchestrator", _orchestrator)
    add_connection(parser, "orchestrator")
    setting(parser, "--listen", "where agents and operators connect", metavar="H:P", required=True)
    _add_http(parser, "the dashboard, /metrics, /healthz and /readyz")
    setting(parser, "--state", "the folder for jobs and results", metavar="DIR", type=Path, required=True)
    setting(
        parser,
        "--revoked",
        "the revocation list (default: revoked.pem beside the identity)",
        metavar="PEM",
        type=Path,
    )

    parser = command(commands, "agent", _agent)
    add_connection(parser, "agent")
    data = "the site's rows, in a file or an SQL database; read again for every job"
    setting(parser, "--data", data, metavar="FILE|URL")
    query = "a SELECT, or a .sql file with one, that makes the site's table; a FILE is the table `data`"
    setting(parser, "--query", query, metavar="SQL")
    setting(parser, "--listen", "where neighbours connect", metavar="H:P")
    setting(parser, "--advertise", "the address that they dial, if it is not that one", metavar="H:P")
    setting(parser, "--dial-only", "accept no connections, in place of --listen", action="store_true")
    setting(
        parser,
        "--state",
        "the folder for checkpoints and the log of jobs",
        metavar="DIR",
        type=Path,
        required=True,
    )
    _add_http(parser, "/metrics, /healthz and /readyz")
    setting(parser, "--threads", "BLAS threads (default: 1)", metavar="N", type=count, default=1)
    plugin = "an objective or a method that jobs may name, as NAME=MODULE:OBJECT or NAME=FILE.py:OBJECT"
    setting(parser, "--plugin", plugin, metavar="NAME=...", action="append", default=[])
    rules = parser.add_argument_group("the site's rules, which no job can loosen")
    operators = "run only jobs that one of these operators signed (default: any operator's)"
    setting(rules, "--operators", operators, metavar="A,B", type=typed(several(text)))
    setting(rules, "--approve", "hold each job until `gradmesh approvals` approves it", action="store_true")
    setting(
        rules,
        "--min-count",
        "rows that a value needs before it may leave (default: 5)",
        metavar="K",
        type=count,
        default=5,
    )
    setting(
        rules, "--min-sites", "the fewest sites in a job (default: 3)", metavar="N", type=count, default=3
    )
    setting(
        rules,
        "--columns",
        "the only columns that jobs can see",
        metavar="A,B",
        type=typed(several(text)),
        default=(),
    )
    setting(
        rules,
        "--masked-only",
        "refuse gossip on a graph where one site could isolate another's gradient (default: on)",
        action=argparse.BooleanOptionalAction,
        default=True,
    )
    setting(
        rules,
        "--parameters-per-row",
        "the largest model of the sites' tables (default: 0.33)",
        metavar="X",
        type=typed(number(0, above=True)),
        default=0.33,
    )


def _add_http(parser: argparse.ArgumentParser, pages: str) -> None:
    setting(parser, "--http", f"where to serve {pages}", metavar="H:P")
    token = "the token that readers must give (default: one made in STATE/http-token)"
    setting(parser, "--token-file", token, metavar="FILE", type=Path)
    setting(parser, "--https-cert", "serve HTTPS, with this certificate chain", metavar="PEM", type=Path)
    setting(parser, "--https-key", "and this key", metavar="PEM", type=Path)


def _tls(args: argparse.Namespace) -> "ssl.SSLContext | None":
    if not (args.https_cert or args.https_key):
        return None
    if not (args.http and args.https_cert and args.https_key):
        raise InputError("for HTTPS, give all of --http H:P, --https-cert PEM and --https-key PEM")
    from gradmesh_proto.monitoring.access import read_certificate

    return read_certificate(args.https_cert, args.https_key)


def _token(args: argparse.Namespace) -> str | None:
    if not (args.http and args.token_file):
        return None
    from gradmesh_proto.monitoring.access import read_token

    return read_token(args.token_file)


def _orchestrator(args: argparse.Namespace) -> None:
    """Run a standing orchestrator.

    It registers agents, hands out the graph and its weights, keeps jobs and results, and
    serves the dashboard. It takes no part in a round, and training goes on while it is down.
    Each option also comes from the variable in brackets.
    """
    from gradmesh_orchestrator.server import Settings, serve
    from gradmesh_proto.security.identity import Identity

    if args.revoked and not args.revoked.parent.is_dir():
        raise InputError(f"--revoked {args.revoked}: there is no such folder")
    identity = Identity.load(args.identity, "orchestrator")
    revoked = args.revoked or args.identity.with_name("revoked.pem")
    _serve(serve(Settings(identity, args.state, args.listen, args.http, _token(args), revoked, _tls(args))))


def _agent(args: argparse.Namespace) -> None:
    """Run a standing site, which serves job after job on its own data.

    It dials the orchestrator, and keeps one stream to each neighbour of the job in hand.
    Each option also comes from the variable in brackets.
    """
    from gradmesh_agent.supervision.lifeline import FIRST, ROLE, Lifeline

    if bool(args.listen) == args.dial_only or (args.dial_only and args.advertise):
        raise InputError("give either --listen H:P, or --dial-only for a site that accepts no connections")
    if args.operators == ():  # as from an unset shell variable, which must not admit everyone
        raise InputError("--operators names no one; give a name, or leave it out to admit any operator")
    if role := os.environ.pop(ROLE, None):
        lifeline = Lifeline()
        with lifeline.announcing_errors():
            _supervised_agent(args, lifeline, try_data=role == FIRST)
    else:
        from gradmesh.present.log import start_logging
        from gradmesh_agent.supervision.parent import Supervisor

        start_logging()
        sys.exit(Supervisor(sys.orig_argv[1:], args.identity, args.orchestrator, args.state).run())


def _supervised_agent(args: argparse.Namespace, lifeline: "Lifeline", try_data: bool) -> None:
    """A replacement does not try its data, as that may be what held or ended the last process."""
    # Before NumPy or a plug-in's library loads, so that no idle thread or its buffers ever exist.
    os.environ.update(dict.fromkeys(BLAS_THREADS, str(args.threads)))
    from gradmesh.inputs.plugins import load_plugins
    from gradmesh_agent.agent import Agent
    from gradmesh_agent.queries.source import source_of
    from gradmesh_agent.site import Site
    from gradmesh_agent.supervision.lifeline import STUCK
    from gradmesh_core.jobs.policy import Policy
    from gradmesh_core.jobs.spec import Spec
    from gradmesh_proto.security.identity import Identity

    tls = _tls(args)
    objectives, methods = load_plugins(args.plugin)
    if not args.data and not objectives:
        raise InputError("give --data FILE, the site's rows")
    if args.query is not None and objectives:
        raise InputError("a plug-in objective reads --data in its own way, so --query cannot apply to it")
    source = source_of(args.data, args.query) if args.data else None
    identity = Identity.load(args.identity, "agent")
    policy = Policy(args.min_count, args.min_sites, args.masked_only, args.parameters_per_row, standing=True)
    site = Site(lambda: source, policy, args.columns, objectives, methods)
    if try_data and not objectives:  # a plug-in's data may be anything
        with at_site(identity.name):
            site.open(Spec())  # a fault in the file or the query is found now, and not by the first job
    agent = Agent(
        identity,
        site,
        args.state,
        args.orchestrator,
        args.listen,
        args.advertise,
        operators=args.operators or (),
        approve=args.approve,
        on_stuck=lambda: lifeline.say(STUCK),
    )
    if args.http:
        from gradmesh_agent import monitor

        service = monitor.serve(agent, args.http, _token(args), tls)
    else:
        service = agent.serve()
    _serve(lifeline.attend(service, agent.started))


def _serve(service: Coroutine[Any, Any, None]) -> None:
    from gradmesh.present.log import start_logging
    from gradmesh_core.files import allow_many_open_files
    from gradmesh_proto import channels
    from gradmesh_proto.service import run_until_stopped

    channels.quiet()
    channels.use_batch_scheduling()
    allow_many_open_files()
    start_logging()
    run_until_stopped(service)
