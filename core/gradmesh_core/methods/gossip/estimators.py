"""A node's own estimate v of its gradient at x. ∇f is the full local gradient, ∇f_s that of a sample.

Each keeps what it must remember in the state `s`, where `s.calls` counts its earlier calls.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.objectives.base import Objective, Sample
from gradmesh_core.protocol.records import State


@dataclass
class Oracle:
    """The local gradients, with the estimators' settings and a count of the work done."""

    objective: Objective
    sampler: Sampler
    inner: int  # T
    beta: float
    shard_cost: float  # component gradients in a full gradient, as a mean over the nodes
    batch_cost: float  # and in a sample

    def draw(self, s: State) -> Sample:
        return self.sampler(s.first_draw + s.calls)

    def __call__(self, s: State, x: Array, sample: Sample | None = None) -> Array:
        s.spent += self.shard_cost if sample is None else self.batch_cost
        return self.objective.gradient(x, sample)


Estimator: TypeAlias = Callable[[State, Oracle, Array], Array]


def full(s: State, grad: Oracle, x: Array) -> Array:
    """v = ∇f(x)"""
    return grad(s, x)


def stochastic(s: State, grad: Oracle, x: Array) -> Array:
    """v = ∇f_s(x), from a minibatch or a noisy measurement."""
    return grad(s, x, grad.draw(s))


def saga(s: State, grad: Oracle, x: Array) -> Array:
    """v = ∇f_s(x) − table[s] + mean(table); only then table[s] = ∇f_s(x). Defazio et al., 2014.

    The table holds each row's `factors`: for a linear model, one score derivative. The penalty's
    gradient is exact, so it stays out of the table.
    """
    f = grad.objective
    assert f.rows is not None
    starts = (np.cumsum(f.rows) - f.rows)[:, None]
    if s.calls == 0:
        s.table, s.table_mean = _fill_table(f, x, starts), f.loss_gradient(x)
        s.spent += grad.shard_cost
        return f.penalty.added_to(s.table_mean, x)
    sample = grad.draw(s)
    fresh, rows = f.factors(x, sample), starts + sample.rows
    change = f.expand(fresh - s.table[rows], sample)
    v = f.penalty.added_to(change + s.table_mean, x)
    s.table[rows] = fresh
    s.table_mean = s.table_mean + change * np.minimum(grad.sampler.batch / f.rows, 1)[:, None].astype(x.dtype)
    s.spent += grad.batch_cost
    return v


def _fill_table(f: Objective, x: Array, starts: Array) -> Array:
    assert f.rows is not None
    table, longest = np.empty((f.rows.sum(), f.factor_size), x.dtype), int(f.rows.max())
    for first in range(0, longest, 1024):
        rows = np.arange(first, min(first + 1024, longest)) % f.rows[:, None]
        table[starts + rows] = f.factors(x, Sample(0, rows, np.ones(rows.shape)))
    return table


def svrg(s: State, grad: Oracle, x: Array) -> Array:
    """v = ∇f_s(x) − ∇f_s(snapshot) + ∇f(snapshot), with a new snapshot every T. Johnson and Zhang, 2013."""
    if s.calls % grad.inner == 0:
        s.snapshot, s.snapshot_gradient = x, grad(s, x)
        return s.snapshot_gradient
    sample = grad.draw(s)
    return grad(s, x, sample) - grad(s, s.snapshot, sample) + s.snapshot_gradient


def sarah(s: State, grad: Oracle, x: Array) -> Array:
    """v⁺ = v + ∇f_s(x⁺) − ∇f_s(x), on the same rows; the full gradient every T. Nguyen et al., 2017."""
    if s.calls % grad.inner == 0:
        v = grad(s, x)
    else:
        sample = grad.draw(s)
        v = s.last_v + grad(s, x, sample) - grad(s, s.last_x, sample)
    s.last_x, s.last_v = x, v
    return v


def hybrid(s: State, grad: Oracle, x: Array) -> Array:
    """v⁺ = ∇f_s(x⁺) + (1 − β)(v − ∇f_s(x)), on the same sample. arXiv 2102.06752.

    A finite sum starts from its full gradient.
    """
    sample = grad.draw(s)
    if s.calls == 0:
        v = grad(s, x, sample if sample.rows is None else None)
    else:
        v = grad(s, x, sample) + (1 - grad.beta) * (s.last_v - grad(s, s.last_x, sample))
    s.last_x, s.last_v = x, v
    return v
