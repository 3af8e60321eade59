"""Training a network. It runs for its budget, and claims no convergence."""

from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.plan import Plan
from gradmesh_core.jobs.resuming import keeping_buffers, resume
from gradmesh_core.jobs.training import Trained
from gradmesh_core.methods.networks.loop import NetworkPlan, NetworkState, NetworkTraining
from gradmesh_core.protocol.requests import Routine


def train_network(job: Job, plan: Plan, method: NetworkPlan) -> Routine[Trained]:
    notes = yield from resume(job, plan)
    loop = NetworkTraining(method, plan.problem.f, job.local_nodes, plan.problem.rows)
    s = job.state.training = job.state.training or loop.init()
    assert isinstance(s, NetworkState)
    yield from keeping_buffers(job, plan.problem.f, loop.run(s))
    if s.best and (k := s.best.measures["iteration"]) < s.k:
        notes.append(f"the model is that of iteration {k:,.0f}, where the validation loss was least")
    return Trained(s, notes=notes)
