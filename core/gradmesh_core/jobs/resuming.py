"""What a job's checkpoint holds beside its method's state, and how a job takes one up."""

from dataclasses import replace
from functools import partial

from gradmesh_core.jobs.choice import choose_as_begun
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.plan import Plan
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.upgrade import belongs, from_version_1
from gradmesh_core.methods.gossip.loop import GossipState
from gradmesh_core.objectives.base import Objective
from gradmesh_core.protocol.records import State
from gradmesh_core.protocol.requests import Check, Routine, intercept


def as_begun(job: Job, problem: Problem) -> Problem:
    """A job that is half done keeps its method."""
    saved = job.saved
    if saved is None or not (isinstance(saved, State) or isinstance(saved.training, GossipState)):
        return problem
    if not problem.choice.optimizer:
        return problem
    return replace(problem, choice=choose_as_begun(job.spec, len(problem.f.start), problem.rows))


def resume(job: Job, plan: Plan) -> Routine[list[str]]:
    """Take up the job's checkpoint, if it has one. Returns notes."""
    saved = job.saved
    job.saved = None
    if isinstance(saved, State):
        if not (yield from belongs(saved, plan, len(job.local_sites))):
            return ["training began again, as this release prepares the data differently from the last"]
        saved = from_version_1(saved, plan)
    if saved is not None:
        job.state = saved
        if saved.buffers is not None:
            plan.problem.f.set_buffers(saved.buffers)
    return []


def keeping_buffers(job: Job, f: Objective, run: Routine[None]) -> Routine[None]:
    return run if f.buffers is None else intercept(run, Check, partial(_with_buffers, job, f))


def _with_buffers(job: Job, f: Objective, check: Check) -> Routine[None]:
    job.state.buffers = f.buffers
    yield check
