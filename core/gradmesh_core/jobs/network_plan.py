"""The choices for training a network, of which a user need give only the passes over the rows."""

import math

from gradmesh_core.errors import at_site
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.methods.measures import FORWARD_COST
from gradmesh_core.methods.networks.compression import Compressor, Int8, LowRank
from gradmesh_core.methods.networks.loop import NetworkPlan, check_cost
from gradmesh_core.methods.networks.optimisers import OPTIMISERS
from gradmesh_core.methods.networks.tensors import Tensors
from gradmesh_core.wording import listed

EPOCHS = 10
# Where sites differ, a large batch at one point beats many small steps, and it takes far fewer rounds.
STEPS_AN_EPOCH = 48
FEWEST_STEPS = 96
DEFAULT_STEPS = 240  # at the least, where no budget is given
SMALLEST_BATCH = 16
LARGEST_BATCH = 512
WIDE = 128
RANK = 16
MOMENTUM = 0.9
LAGGING_MOMENTUM = 0.8  # low rank holds part of each gradient back, which is momentum too
WARMUP = 0.1
WEIGHT_DECAY = 0.01
CLIP = 1.0
WARM_SLACK = 0.1  # a trained model may have almost no loss on its first batch, by chance
CHECKS = 12
LAST_PASS_SHARE = 0.04  # of the training's work, up to which a model of a table is measured on all rows
CHECK_SHARE = 0.08  # of the training's work, that checks may take


def network_plan(job: Job, problem: Problem) -> NetworkPlan:
    spec = job.spec
    f = problem.f
    rows = problem.rows
    name = problem.choice.optimizer
    assert name is not None
    kind = OPTIMISERS[name]
    tensors = Tensors(f.shapes)
    batch, iterations = _budget(spec, rows, problem.min_count)
    if problem.encoding:
        with at_site(listed(job.local_sites)):
            job.policy.check_batch(batch)
    compress = problem.choice.compress
    compress = f"lowrank:{RANK}" if compress == "lowrank" else compress
    work = iterations * sum(min(batch, count) for count in rows) / len(rows)
    last_pass = FORWARD_COST * sum(rows) / len(rows)
    last_pass *= bool(problem.encoding) and last_pass <= LAST_PASS_SHARE * work
    checks = min(CHECKS, max(int((CHECK_SHARE * work - last_pass) / (check_cost(f, rows) or 1e-9)) - 1, 1))
    step = spec.step if isinstance(spec.step, float) else kind.default_step * _narrowness(tensors)
    compressor = _compressor(compress, tensors, len(rows))
    lags = isinstance(compressor, LowRank) and compressor.factored
    momentum = _given(spec.momentum, LAGGING_MOMENTUM if lags else MOMENTUM)
    warmup = _given(spec.warmup, WARMUP)
    chosen = {"optimizer": name, "compress": compress, "momentum": momentum, "warmup": warmup}
    return NetworkPlan(
        optimiser=kind(tensors, momentum),
        compressor=compressor,
        seed=job.sample_seed,
        batch=batch,
        iterations=iterations,
        step=step,
        warmup=int(warmup * iterations),
        weight_decay=_given(spec.weight_decay, WEIGHT_DECAY),
        clip=_given(spec.clip, CLIP),
        check_every=spec.check_every or math.ceil(iterations / checks),
        last_pass=last_pass,
        slack=WARM_SLACK if spec.init else 0.0,
        chosen=chosen,
    )


def _narrowness(tensors: Tensors) -> float:
    """Weights are about 1/√width in size, so those of a narrow network have further to go."""
    width = max(map(max, tensors.shapes))
    return min(max(math.sqrt(WIDE / width), 1), 4)


def _given(value: float | None, default: float) -> float:
    return default if value is None else value


def _budget(spec: Spec, rows: list[int], min_count: int) -> tuple[int, int]:
    """The batch, and the iterations."""
    mean_rows = sum(rows) / len(rows)
    epochs = spec.epochs or max(EPOCHS, DEFAULT_STEPS * SMALLEST_BATCH / mean_rows)
    steps = spec.iterations or max(STEPS_AN_EPOCH * epochs, FEWEST_STEPS)
    wanted = min(max(math.ceil(epochs * mean_rows / steps), SMALLEST_BATCH), LARGEST_BATCH)
    batch = min(spec.batch or max(wanted, min_count), max(rows))
    return batch, spec.iterations or iterations_for(epochs, batch, rows)


def iterations_for(epochs: float, batch: int, rows: list[int]) -> int:
    """In which the sites' batches add up to so many passes over all the rows."""
    return max(round(epochs * sum(rows) / sum(min(batch, count) for count in rows)), 1)


def _compressor(name: str, tensors: Tensors, n: int) -> Compressor | None:
    kind, _, rank = name.partition(":")
    if kind == "lowrank":
        return LowRank(tensors, n, int(rank))
    return Int8(tensors, n) if kind == "int8" else None
