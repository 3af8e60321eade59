"""Dealing a fit's rows into folds."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.shard import Shard
from gradmesh_core.disclosure.differencing import RowMemory
from gradmesh_core.disclosure.fingerprints import seed_of
from gradmesh_core.disclosure.folds import Dealt, FoldGuard, count_deal
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.jobs.choice import NEWTON_SIZE
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.set_up import Prepared
from gradmesh_core.objectives.folds import Fold
from gradmesh_core.objectives.supervised import LinearModel
from gradmesh_core.protocol.requests import Routine
from gradmesh_core.wording import listed, option, rows_of


@dataclass(frozen=True)
class Folds:
    """Those that have rows."""

    names: list[str]
    held_out: list[dict[str, Shard]]  # of each fold, at the local sites that have any
    objectives: list[Fold]
    notes: list[str]


def deal(y: Array | None, rows: int, folds: int, first: int, rng: np.random.Generator) -> Array:
    """Each row's fold. Shuffled rows go round the folds in turn, one class after another."""
    order = rng.permutation(rows)
    if y is not None:
        order = order[np.argsort(y[order].astype(np.int16), kind="stable")]
    fold = np.empty(rows, dtype=int)
    fold[order] = (first + np.arange(rows)) % folds
    return fold


def make_folds(job: Job, problem: Problem) -> Routine[Folds]:
    prepared = problem.prepared
    assert prepared and job.spec.cv
    by_site = job.spec.cv == "site"
    rows = sum(problem.rows)
    count = job.mesh.n if by_site else int(job.spec.cv)
    if count > rows:
        raise InputError(option("cv") + f" {count} is more folds than there are rows; give fewer")
    if by_site:
        dealt = [np.full(problem.rows[node], node) for node in job.local_nodes]
        sizes = problem.rows
    else:
        dealt = [_dealt(job, problem, prepared, i, count) for i in range(len(job.local_sites))]
        sizes = np.bincount(np.arange(rows) % count).tolist()
    notes = []
    if problem.min_count > 1:
        sizes, moved = yield from _guard(job, problem, prepared, dealt, count)
        if moved:
            where = (
                "with another site's rows, and so were fitted when their own was" if by_site else "in a fold"
            )
            where += " left out" if by_site else " with others like them"
            notes.append(
                f"So that none can be read, {rows_of(moved, problem.min_count)} were held out {where}."
            )
    names = job.mesh.names if by_site else [f"fold {j + 1}" for j in range(count)]
    used = np.flatnonzero(sizes).tolist()
    if len(used) < 2:
        raise InputError("the sites' rules leave all rows in one fold; leave out " + option("cv"))
    held_out = [_where(prepared, [fold == j for fold in dealt]) for j in used]
    # A partial likelihood is a sum over sites, but not over rows.
    subtracts = prepared.agreed.encoding.family != "cox"
    objectives = []
    for j, shards in zip(used, held_out, strict=True):
        part = shards if subtracts else _where(prepared, [fold != j for fold in dealt])
        objectives.append(Fold(_objective(problem, part), subtracts, 1 - sizes[j] / rows))
    return Folds([names[j] for j in used], held_out, objectives, notes)


def _dealt(job: Job, problem: Problem, prepared: Prepared, i: int, count: int) -> Array:
    name = job.local_sites[i]
    node = job.local_nodes[i]
    shard = prepared.shards[name]
    encoding = prepared.agreed.encoding
    seed = [job.sample_seed, node, 2]
    if problem.min_count > 1:
        # Other rows, columns or folds get a whole new deal, as one that differed a little would subtract.
        prints = prepared.cohort.prints[name][shard.positions]
        seed += [seed_of(job.secret, prints), count, zlib.crc32(prepared.agreed.mean.tobytes())]
        if job.memories:
            with at_site(name):
                count_deal(job.memories[i], prints, job.spec.seed, count)
    y = encoding.targets(shard.train) if encoding.labels else None
    return deal(y, shard.train.rows, count, sum(problem.rows[:node]), np.random.default_rng(seed))


def _guard(
    job: Job, problem: Problem, prepared: Prepared, dealt: list[Array], count: int
) -> Routine[tuple[list[int], int]]:
    if prepared.agreed.encoding.columns > NEWTON_SIZE:
        fault = f" takes {NEWTON_SIZE:,} columns at most where sites have a " + option("min_count")
        raise InputError(option("cv") + fault + "; use " + option("holdout"))
    memories: Sequence[RowMemory | None] = job.memories or [None] * len(dealt)
    sites = [
        Dealt(node, shard.train, prepared.cohort.prints[name][shard.positions], memory, fold)
        for (name, shard), node, memory, fold in zip(
            prepared.shards.items(), job.local_nodes, memories, dealt, strict=True
        )
    ]
    by_site = job.spec.cv == "site"
    _check_sizes(job, problem, problem.rows if by_site else [sum(problem.rows) // count])
    guard = FoldGuard(sites, prepared.agreed, count, by_site, job.mesh.root, problem.min_count, job.secret)
    sizes, moved = yield from guard.run()
    _check_sizes(job, problem, sizes)
    return sizes, moved


def _check_sizes(job: Job, problem: Problem, sizes: list[int]) -> None:
    parameters = len(problem.f.start)
    smallest = min(filter(None, sizes))
    if parameters > job.policy.parameters_per_row * smallest:
        with at_site(listed(job.local_sites)):
            raise InputError(
                f"the totals of {parameters:,} parameters could hold a fold of {rows_of(smallest)} "
                "(--parameters-per-row); use a smaller model, or fewer folds in " + option("cv")
            )


def _where(prepared: Prepared, masks: list[Array]) -> dict[str, Shard]:
    shards = zip(prepared.shards.items(), masks, strict=True)
    return {name: shard.keeping(mask) for (name, shard), mask in shards if mask.any()}


def _objective(problem: Problem, shards: dict[str, Shard]) -> LinearModel | None:
    if not shards:
        return None
    assert problem.objective_on
    f = problem.objective_on(list(shards.values()))
    assert isinstance(f, LinearModel)
    return f
