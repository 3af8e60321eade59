"""A node's own estimate v of its gradient at x. ∇f is the full local gradient, ∇f_s that of a sample."""

from abc import ABC, abstractmethod
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.methods.gossip.oracle import Oracle
from gradmesh_core.objectives.base import Objective, Sample

S = TypeVar("S")


class Estimator(ABC, Generic[S]):
    """`init` makes the first estimate, and `update` each later one."""

    samples = True  # it draws minibatches or measurements
    noisy = False  # its variance never vanishes
    needs_rows = False  # it cannot take an online objective
    has_table = False  # it stores something for every row
    settings: tuple[str, ...] = ("batch",)  # the options that it uses

    def cost(self, shard: float, batch: float, inner: int) -> float:
        """The mean work of an estimate, from that of a full gradient and of a sample's."""
        return batch if self.samples else shard

    @abstractmethod
    def init(self, grad: Oracle, x: Array) -> tuple[Array, S]: ...

    @abstractmethod
    def update(self, s: S, grad: Oracle, x: Array) -> Array: ...


class Full(Estimator[None]):
    """v = ∇f(x)"""

    samples = False
    settings = ()

    def init(self, grad: Oracle, x: Array) -> tuple[Array, None]:
        return grad(x), None

    def update(self, s: None, grad: Oracle, x: Array) -> Array:
        return grad(x)


class Stochastic(Estimator[None]):
    """v = ∇f_s(x), from a minibatch or a noisy measurement."""

    noisy = True

    def init(self, grad: Oracle, x: Array) -> tuple[Array, None]:
        return grad(x, grad.draw()), None

    def update(self, s: None, grad: Oracle, x: Array) -> Array:
        return grad(x, grad.draw())


class Unweighted(Stochastic):
    """The same for a site's plain mean loss, without the weight n·mᵢ/N that fᵢ gives it."""

    def init(self, grad: Oracle, x: Array) -> tuple[Array, None]:
        return self.update(None, grad, x), None

    def update(self, s: None, grad: Oracle, x: Array) -> Array:
        penalty = grad.objective.penalty.added_to(np.zeros_like(x), x)
        return (grad(x, grad.draw()) - penalty) / grad.weights + penalty


class SagaState(Struct, tag=True):
    table: Array  # each row's `factors`: for a linear model, one score derivative
    table_mean: Array


class Saga(Estimator[SagaState]):
    """v = ∇f_s(x) − table[s] + mean(table); only then table[s] = ∇f_s(x). Defazio et al., 2014.

    The penalty's gradient is exact, so it stays out of the table.
    """

    needs_rows = True
    has_table = True

    def init(self, grad: Oracle, x: Array) -> tuple[Array, SagaState]:
        f = grad.objective
        s = SagaState(_filled_table(f, x), f.loss_gradient(x))
        grad.state.gradients += grad.shard_cost
        return f.penalty.added_to(s.table_mean, x), s

    def update(self, s: SagaState, grad: Oracle, x: Array) -> Array:
        f = grad.objective
        sample = grad.draw()
        assert f.rows is not None
        rows = _first_rows(f.rows) + sample.rows
        fresh = f.factors(x, sample)
        change = f.expand(fresh - s.table[rows], sample)
        v = f.penalty.added_to(change + s.table_mean, x)
        s.table[rows] = fresh
        share = np.minimum(grad.sampler.batch / f.rows, 1)[:, None].astype(x.dtype)
        s.table_mean = s.table_mean + change * share
        grad.state.gradients += grad.batch_cost
        return v


def _first_rows(rows: Array) -> Array:
    """Where each node's rows begin in the table."""
    return (np.cumsum(rows) - rows)[:, None]


def _filled_table(f: Objective, x: Array) -> Array:
    assert f.rows is not None
    table = np.empty((f.rows.sum(), f.factor_size), x.dtype)
    longest = int(f.rows.max())
    for first in range(0, longest, 1024):
        rows = np.arange(first, min(first + 1024, longest)) % f.rows[:, None]
        table[_first_rows(f.rows) + rows] = f.factors(x, Sample(0, rows, np.ones(rows.shape)))
    return table


class InnerLoop(Estimator[S]):
    """It takes a full gradient every T estimates, and two on one sample for each of the others."""

    needs_rows = True
    settings = ("batch", "inner")

    def cost(self, shard: float, batch: float, inner: int) -> float:
        return (shard + 2 * batch * (inner - 1)) / inner


class SvrgState(Struct, tag=True):
    snapshot: Array
    snapshot_gradient: Array


class Svrg(InnerLoop[SvrgState]):
    """v = ∇f_s(x) − ∇f_s(snapshot) + ∇f(snapshot), with a new snapshot every T. Johnson and Zhang, 2013."""

    def init(self, grad: Oracle, x: Array) -> tuple[Array, SvrgState]:
        v = grad(x)
        return v, SvrgState(x, v)

    def update(self, s: SvrgState, grad: Oracle, x: Array) -> Array:
        if grad.starts_inner_loop:
            s.snapshot = x
            s.snapshot_gradient = grad(x)
            return s.snapshot_gradient
        sample = grad.draw()
        return grad(x, sample) - grad(s.snapshot, sample) + s.snapshot_gradient


class RecursiveState(Struct, tag=True):
    """The last point, and the estimate there."""

    x: Array
    v: Array


class Sarah(InnerLoop[RecursiveState]):
    """v⁺ = v + ∇f_s(x⁺) − ∇f_s(x), on the same rows; the full gradient every T. Nguyen et al., 2017."""

    def init(self, grad: Oracle, x: Array) -> tuple[Array, RecursiveState]:
        v = grad(x)
        return v, RecursiveState(x, v)

    def update(self, s: RecursiveState, grad: Oracle, x: Array) -> Array:
        if grad.starts_inner_loop:
            s.v = grad(x)
        else:
            sample = grad.draw()
            s.v = s.v + grad(x, sample) - grad(s.x, sample)
        s.x = x
        return s.v


class Hybrid(Estimator[RecursiveState]):
    """v⁺ = ∇f_s(x⁺) + (1 − β)(v − ∇f_s(x)), on the same sample. arXiv 2102.06752.

    A finite sum starts from its full gradient.
    """

    noisy = True
    settings = ("batch", "beta")

    def cost(self, shard: float, batch: float, inner: int) -> float:
        return 2 * batch

    def init(self, grad: Oracle, x: Array) -> tuple[Array, RecursiveState]:
        sample = grad.draw()
        v = grad(x, sample if sample.rows is None else None)
        return v, RecursiveState(x, v)

    def update(self, s: RecursiveState, grad: Oracle, x: Array) -> Array:
        sample = grad.draw()
        s.v = grad(x, sample) + (1 - grad.beta) * (s.v - grad(s.x, sample))
        s.x = x
        return s.v


EstimatorState: TypeAlias = SagaState | SvrgState | RecursiveState | None
