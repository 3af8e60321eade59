"""The scales of a model whose rows have case weights or offsets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.setup import Agreement
from gradmesh_core.data.shard import Shard
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.objectives.design import Scaling
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.protocol.wire import LARGEST_TOTAL, SMALLEST_TOTAL


class Weighed(NamedTuple):
    agreed: Agreement
    mean_weight: float = 1.0
    offset_centre: float = 0.0

    def scaled(self, scaling: Scaling) -> Scaling:
        """The same scaling, for the weights and offsets too."""
        return replace(scaling, mean_weight=self.mean_weight, offset_centre=self.offset_centre)


def weigh(agreed: Agreement, shards: list[Shard]) -> Routine[Weighed]:
    """The means and deviations as if each row were there once for each of its cases.

    So a penalty on standardised columns means the same as it does on the cases. It takes one Sum, and none
    if the rows have no weights or offsets.
    """
    encoding = agreed.encoding
    if not {"weight", "offset"} & shards[0].train.roles.keys():
        return Weighed(agreed)
    # In least squares, an offset is just taken off the target.
    moves_target = family_named(encoding.family).constant_curvature
    others = np.zeros((3, 3))
    columns = np.zeros((2, encoding.columns))
    for shard in shards:
        table = shard.train
        weights = table.roles.get("weight", np.ones(table.rows))
        offsets = table.roles.get("offset", np.zeros(table.rows))
        y = encoding.targets(table) - offsets * moves_target - agreed.target_mean
        values = np.column_stack([np.ones(table.rows), offsets, y])
        others += values.T * weights @ values
        if "weight" in table.roles:
            columns += _powers(table, agreed)
    others, columns = yield Sum(others[None], columns[None], wide=True)
    cases = float(others[0, 0])
    if not (np.abs(np.append(others, columns)).max() < LARGEST_TOTAL and cases > SMALLEST_TOTAL):
        raise InputError("the case weights or offsets are too large or small to add up safely; rescale them")
    _, offset, target = (others[0] / cases).tolist()
    first, second = columns / cases
    variance = second - first**2
    if not encoding.labels:
        deviation = max(float(others[2, 2]) / cases - target**2, 0.0) ** 0.5
        agreed = replace(agreed, target_mean=agreed.target_mean + target, target_deviation=deviation)
    deviations = np.sqrt(np.where(variance > 1e-12 * second, variance, agreed.deviation**2))
    return Weighed(
        replace(agreed, mean=agreed.mean + first, deviation=deviations),
        mean_weight=cases / sum(agreed.rows),
        offset_centre=offset if encoding.intercept and not moves_target else 0.0,
    )


def _powers(table: Table, agreed: Agreement) -> Array:
    """Σwd and Σwd² for each column, where d is a cell's distance from the unweighted mean."""
    weights = table.roles["weight"]
    mean = agreed.mean
    if agreed.encoding.suits_sparse(table):
        X = agreed.encoding.sparse(table)
        first = weights @ X - weights.sum() * mean
        return np.array([first, weights @ X.power(2) - 2 * mean * first - weights.sum() * mean**2])
    total = np.zeros((2, len(mean)))
    for rows, X in agreed.encoding.dense_chunks(table):
        total += weights[rows] @ (X - mean), weights[rows] @ (X - mean) ** 2
    return total
