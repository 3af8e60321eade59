"""One site's rows with a model's scores, and the totals over them that add up across sites."""

import math
from dataclasses import dataclass, fields

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.table import Table
from gradmesh_core.errors import InputError
from gradmesh_core.families import family_named
from gradmesh_core.families.base import Classifier
from gradmesh_core.jobs.evaluate.ranks import concordant_pairs
from gradmesh_core.jobs.model import Model


@dataclass(frozen=True)
class Scored:
    """The last axis of each array is the rows'."""

    s: Array  # (c, m), with any offset
    y: Array
    weight: Array
    offset: Array
    time: Array
    fold: Array  # Cox's scores compare only within one fit
    prints: Array  # the rows' fingerprints, where rules bind

    @classmethod
    def of(cls, model: Model, table: Table, prints: Array | None = None, fold: int = 0) -> "Scored":
        zeros = np.zeros(table.rows)
        s = model.scores(table)
        if not (np.abs(s) < 1e20).all() or not (np.abs(model.means(s)) < 1e20).all():
            raise InputError("the model's predictions overflow; check the units of its columns")
        return cls(
            s,
            model.encoding.targets(table),
            table.roles.get("weight", zeros + 1),
            table.roles.get("offset", zeros),
            table.roles.get("time", zeros),
            zeros + fold,
            zeros.astype(np.uint64) if prints is None else prints,
        )

    @classmethod
    def none(cls, outputs: int) -> "Scored":
        empty = np.zeros(0)
        return cls(np.zeros((outputs, 0)), empty, empty, empty, empty, empty, empty.astype(np.uint64))

    @classmethod
    def joined(cls, parts: list["Scored"]) -> "Scored":
        return cls(*(np.concatenate([vars(part)[item.name] for part in parts], -1) for item in fields(cls)))

    @property
    def rows(self) -> int:
        return len(self.y)

    def keeping(self, stays: Array) -> "Scored":
        return self if stays.all() else Scored(*(array[..., stays] for array in vars(self).values()))


def tally(family_name: str, rows: Scored, centre: float) -> Array:
    """What `scores_of` needs. Squares are summed about `centre`."""
    s = rows.s
    y = rows.y
    w = rows.weight
    if family_name == "cox":
        folds = (rows.keeping(rows.fold == fold) for fold in np.unique(rows.fold))
        return sum((concordant_pairs(one.s[0], one.time, one.y, one.weight) for one in folds), np.zeros(2))
    family = family_named(family_name)
    totals = [w.sum()]
    if isinstance(family, Classifier):
        totals += [w @ (family.likeliest(s) == y), w @ family.loss(s, y[None])[0]]
    if len(s) == 1:
        mean = family.mean(s)[0]
        totals += [w @ (mean - centre), w @ (y - centre), w @ (y - centre) ** 2, w @ (y - mean) ** 2]
    return np.array(totals)


def scores_of(family_name: str, totals: Array, centre: float) -> dict[str, float]:
    if family_name == "cox":
        return {"concordance": float(totals[0] / totals[1])} if totals[1] else {}
    if not totals[0] > 0:
        return {}
    means = (totals[1:] / totals[0]).tolist()
    classifies = family_named(family_name).classifies
    found = {"accuracy": means.pop(0), "log_loss": means.pop(0)} if classifies else {}
    if not means:
        return found
    expected, observed, square, error = means
    found |= {"observed": centre + observed, "expected": centre + expected}
    if classifies:
        return found | {"brier": error}
    variance = square - observed**2
    return (
        found
        | {"rmse": math.sqrt(error)}
        | ({"r2": 1 - error / variance} if variance > 1e-14 * square else {})
    )
