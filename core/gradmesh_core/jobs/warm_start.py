"""Starting from an earlier model.

A job names that model by a digest, and each site takes the numbers from its own copy. Weights of an
operator's choosing could be made so that one row alone moves a unit, and the result would show that row.
"""

import hashlib
import json

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.model import Model
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.result import Result
from gradmesh_core.objectives.supervised import Supervised
from gradmesh_core.protocol.requests import Gather, Routine, Sum
from gradmesh_core.wording import listed, option

LAYOUT_DIGITS = 16  # of a model's name; the others stand for its numbers


def numbers_of(result: Result) -> Array:
    """The parameters, and then any buffers."""
    return np.concatenate([result.parameters, [] if result.buffers is None else result.buffers], dtype=float)


def name_of(result: Result) -> str:
    numbers = numbers_of(result)
    return _layout(result.model, len(numbers)) + hashlib.sha256(numbers.data).hexdigest()[LAYOUT_DIGITS:]


def start_from(name: str, job: Job, problem: Problem) -> None:
    f = problem.f
    numbers = job.models.get(name)
    if numbers is None:
        fault = f"site {listed(job.local_sites)}: it has no copy of the model in " + option("init")
        raise InputError(fault + "; a site starts only from the newest networks that it helped to train")
    model = Model(problem.encoding, list(job.spec.hidden), numbers) if problem.encoding else None
    buffers = f.buffers
    if not name.startswith(_layout(model, len(f.start) + (0 if buffers is None else buffers.shape[1]))):
        differs = "other columns, levels, classes or widths" if model else "another size"
        raise InputError("the model in " + option("init") + f" has {differs} than this job's")
    if model and isinstance(f, Supervised):
        f.start = model.scaled(f.design.scaling)
        return
    start, saved_buffers = np.split(numbers, [len(f.start)])
    f.start = start.astype(f.start.dtype)
    if buffers is not None:
        f.set_buffers(np.broadcast_to(saved_buffers, buffers.shape))


def keep_for_later(job: Job, result: Result) -> Routine[None]:
    """Under the root's name for it, as another processor's copy may differ in the last bits."""
    local = len(job.local_sites)
    names = yield Gather([name_of(result)] * local, list, item=str, reply=list[str])
    job.models[names[job.mesh.root]] = numbers_of(result)
    yield Sum(np.zeros(local))  # so that the job ends only when every site has its copy


def _layout(model: Model | None, size: int) -> str:
    meaning = model and [model.encoding.names(), model.classes, model.encoding.family, model.hidden]
    return hashlib.sha256(json.dumps([size, meaning]).encode()).hexdigest()[:LAYOUT_DIGITS]
