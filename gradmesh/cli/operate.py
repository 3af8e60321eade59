"""`gradmesh submit`, `status`, `result` and `cancel`: an operator's commands for a standing federation."""

import argparse
import json
from typing import TYPE_CHECKING

from gradmesh.cli import output
from gradmesh.cli.arguments import (
    Commands,
    add_connection,
    add_job_options,
    add_outputs,
    add_sites,
    command,
    job_options,
)
from gradmesh.present.progress import Progress
from gradmesh.present.status import UNFINISHED, jobs_table, sites_table
from gradmesh.present.text import say
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.spec import Spec

if TYPE_CHECKING:
    from gradmesh.remote.connection import Connection


def register(commands: Commands) -> None:
    submit = command(commands, "submit", _submit)
    status = command(commands, "status", _status)
    result = command(commands, "result", _result)
    cancel = command(commands, "cancel", _cancel)
    for parser in (submit, status, result, cancel):
        add_connection(parser, "operator")
    add_sites(submit)
    submit.add_argument(
        "--job", metavar="ID", help="or follow an earlier job, and resume it if a site was lost"
    )
    submit.add_argument("--detach", action="store_true", help="print the job's id, and do not wait")
    add_job_options(submit, local=False)
    add_outputs(submit)
    status.add_argument("job", metavar="JOB", nargs="?", help="list this job alone, however old it is")
    status.add_argument("--json", action="store_true", help="print JSON")
    result.add_argument("job", metavar="JOB", nargs="?", help="its id (default: the newest job)")
    add_outputs(result)
    cancel.add_argument(
        "job", metavar="JOB", nargs="?", help="its id (default: the only job that has not ended)"
    )


def connect(args: argparse.Namespace) -> "Connection":
    from gradmesh.remote.connection import Connection

    return Connection.as_operator(args.identity, args.orchestrator)


def _submit(args: argparse.Namespace) -> None:
    """Run a job on a standing federation, and wait for its result.

    Long jobs take turns, and short ones run beside them.
    Ctrl-C leaves the job running, and `--job ID` follows it again.

      gradmesh submit --identity alice.pem --orchestrator hub:7400 --agents 4 --target outcome
    """
    from gradmesh.inputs.options import job_spec

    output.check(args, [args.identity, args.config])
    spec = job_spec(job_options(args), args.config)
    if args.job and (args.agents or args.sites or spec.changes()):
        raise InputError("--job follows a job as it was submitted, so it takes no job options")
    if args.job:
        _refuse_detached_files(args)
        with connect(args) as connection:
            connection.resume(args.job)
            _follow_unless_detached(connection, args.job, spec, args)
    else:
        submit(spec, args)


def submit(spec: Spec, args: argparse.Namespace) -> None:
    """Queue a job of any kind, and deliver its result."""
    if not (args.agents or args.sites):
        raise InputError("give --agents N, the number of sites to wait for, or name the --sites")
    _refuse_detached_files(args)
    with connect(args) as connection:
        try:
            job = connection.submit(spec, args.agents or 0, args.sites or ())
        except KeyboardInterrupt as interrupt:
            for note in getattr(interrupt, "__notes__", ()):
                say(f"\n{note}")
            raise
        _follow_unless_detached(connection, job, spec, args)


def _refuse_detached_files(args: argparse.Namespace) -> None:
    if args.detach and (args.out or args.trace or args.plot):
        raise InputError("--detach writes no files; fetch them later with `gradmesh result`")


def _follow_unless_detached(connection: "Connection", job: str, spec: Spec, args: argparse.Namespace) -> None:
    if args.detach:
        print(json.dumps({"job": job}) if args.json else job)
        return
    if not args.quiet:
        say(f"job {job}")
    _follow(connection, job, spec, args)


def _follow(connection: "Connection", job: str, spec: Spec, args: argparse.Namespace) -> None:
    with Progress(spec, args.quiet) as progress:
        try:
            result = connection.wait(job, progress.show_status)
        except KeyboardInterrupt:
            say(f"\nthe job goes on; follow it with `submit --job {job}`, or stop it with `cancel {job}`")
            raise
        finally:
            # `main` prints this as the status, if --json was given and the wait ends in an error.
            args.ended_as = "cancelled" if progress.state == "cancelled" else "failed"
    output.deliver(result, args)


def _result(args: argparse.Namespace) -> None:
    """Fetch a job's result and model, waiting for the job if it has not ended."""
    output.check(args, [args.identity])
    with connect(args) as connection:
        jobs = connection.status(args.job).jobs
        if not jobs:
            raise InputError("no job has been submitted yet")
        _follow(connection, jobs[0].job, Spec(), args)


def _cancel(args: argparse.Namespace) -> None:
    """Stop a job at every site, and remove its checkpoints."""
    with connect(args) as connection:
        job = args.job or _only_unfinished_job(connection)
        connection.cancel(job)
    print(f"job {job} is cancelled")


def _only_unfinished_job(connection: "Connection") -> str:
    status = connection.status()
    count = sum(status.counts[state] for state in UNFINISHED)
    if count > 1:
        raise InputError(f"{count:,} jobs are queued or running; name the one to cancel")
    for entry in status.jobs:
        if entry.state in UNFINISHED:
            return entry.job
    raise InputError("no job is queued or running; name a failed one to remove its checkpoints")


def _status(args: argparse.Namespace) -> None:
    """List a standing federation's sites and its newest jobs."""
    from gradmesh.remote.connection import plain_status

    with connect(args) as connection:
        status = plain_status(connection.status(args.job))
    if args.json:
        print(json.dumps(status, allow_nan=False))
        return
    if args.job is None:
        print(sites_table(status["sites"]), end="\n\n")
    print(jobs_table(status["jobs"], status["counts"]))
