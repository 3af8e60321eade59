"""Whether sites are alike enough for batch norm.

A site normalises by its own batch, which erases whatever tells its rows from other sites'. The finished
model normalises all rows alike, so where sites differ it is not the model that was trained.
"""

import math
from functools import partial

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError
from gradmesh_core.objectives.base import Objective
from gradmesh_core.objectives.custom import Custom
from gradmesh_core.objectives.user_code import OnePass, plug_in
from gradmesh_core.protocol.requests import Routine, Sum

ROWS = 256  # that a site measures with
MAX_SKEW = 0.01  # on Fashion-MNIST, batch norm began to cost accuracy here


def check_batch_norm(f: Objective, x: Array, rows: list[int]) -> Routine[None]:
    """Stop if the inputs of a layer with batch norm differ between the sites, at the point x."""
    if not (isinstance(f, Custom) and f.has_sample_loss and len(rows) > 1):
        return
    moments = [_moments(name, site, x, f.seed) for name, site in zip(f.names, f.sites, strict=True)]
    counts = np.minimum(rows, ROWS)
    totals = [np.sum(layer, axis=0).reshape(1, -1) / counts.sum() for layer in zip(*moments, strict=True)]
    if not totals:
        return
    if (yield Sum(*totals, wide=True, then=partial(_largest_skew, counts), reply=float)) > MAX_SKEW:
        raise InputError(
            "batch norm would give a wrong model, as the sites' rows differ; use GroupNorm or LayerNorm, "
            "or if its layers are pretrained, call train() on the module and then eval() on them"
        )


def _moments(name: str, site: OnePass, x: Array, seed: int) -> list[Array]:
    """For each layer, what an analysis of variance needs: the mean, its square and the variance."""
    rows = np.random.default_rng([seed, 7]).choice(site.rows, min(site.rows, ROWS), replace=False)
    with plug_in(f"site {name}: the module, loss or dataset"):
        layers = site.batch_norm_inputs(x, rows)
    # A layer that these rows never reach has no values.
    layers = [values if len(values) else np.zeros((1, *values.shape[1:])) for values in layers]
    return [len(rows) * np.array([v.mean(axis=0), v.mean(axis=0) ** 2, v.var(axis=0)]) for v in layers]


def _largest_skew(counts: Array, *layers: Array) -> float:
    """The share of a layer's variance that lies between sites, as a mean over its channels.

    Sites that were dealt their rows at random show some too, so five deviations of that χ² are taken off.
    """
    freedom = len(counts) - 1
    chance = (freedom + 5 * math.sqrt(2 * freedom)) / counts.sum()
    return float(max(_skews(*layer.reshape(3, 2, -1)).max() for layer in layers) - chance)


def _skews(mean: Array, squared_mean: Array, within: Array) -> Array:
    """Of the rows' means, and of their mean squares."""
    between = squared_mean - mean**2
    varies = between + within > 1e-10 * squared_mean + 1e-14  # by more than rounding
    shares = np.divide(between, between + within, out=np.zeros_like(mean), where=varies)
    return shares.sum(axis=1) / np.maximum(varies.sum(axis=1), 1)
