"""The one gate that every request passes on its way out of a site."""

from typing import Any, TypeVar

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.context import Job
from gradmesh_core.methods.measures import extended
from gradmesh_core.protocol.requests import Check, Interlude, Request, Routine, intercept
from gradmesh_core.wording import listed

T = TypeVar("T")


def gated(routine: Routine[T], job: Job) -> Routine[T]:
    """The same routine, with each request held to the site's rules, and counted."""
    mesh = job.mesh
    clock = job.clock

    def let_through(request: Request) -> Routine[Any]:
        state = job.state
        if isinstance(request, Check):
            request.measures.update(rounds=state.meter.rounds, bytes=state.meter.bytes)
            if state.meter.times:
                request.measures["simulated_seconds"] = state.meter.times.seconds
            state.trace = extended(state.trace, request.measures)
            request.checkpoint = state
            return (yield request)
        if isinstance(request, Interlude):
            return (yield request)
        if objection := job.policy.objection(request, mesh):
            raise InputError(f"site {listed(job.local_sites)}: " + objection)
        answer = yield request
        state.meter.count(mesh, request, answer)
        if clock:
            state.meter.times = clock.after(state.meter.times or clock.start, request, answer)
        return answer

    return intercept(routine, object, let_through)
