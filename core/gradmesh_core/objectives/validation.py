"""The scores of a user's objective on rows that it does not train on."""

import math
import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from msgspec import Struct

from gradmesh_core.arrays import Array
from gradmesh_core.errors import InputError, at_site
from gradmesh_core.objectives.user_code import plug_in
from gradmesh_core.wording import listed

MAX_METRICS = 16
METRIC_NAME = re.compile(r"[A-Za-z0-9_]{1,40}")


class Validation(Struct, frozen=True):
    """What one site has to validate with, or all together."""

    rows: int = 0
    metrics: tuple[str, ...] = ()

    @property
    def scores(self) -> tuple[str, ...]:
        return ("loss", *self.metrics) if self.rows else ()


def metric_names(metrics: Iterable[Any]) -> tuple[str, ...]:
    """In one order for all sites. They become the names of a trace's columns, so they are plain."""
    names = set(metrics)
    plain = all(isinstance(name, str) and METRIC_NAME.fullmatch(name) for name in names)
    if not plain or isinstance(metrics, str) or "loss" in names or len(names) > MAX_METRICS:
        raise InputError(
            f"`metrics` takes up to {MAX_METRICS} names other than loss, "
            "each of 1 to 40 letters, digits and underscores"
        )
    return tuple(sorted(names))


def describe_validation(name: str, site: Any) -> Validation:
    if not hasattr(site, "validation_rows"):
        return Validation()
    with at_site(name):
        rows = site.validation_rows
        if not (isinstance(rows, Integral) and int(rows) >= 0):
            raise InputError("the objective's validation_rows must be a whole number, 0 or more")
        if rows and not hasattr(site, "validate"):
            raise InputError("the objective has validation_rows, but no validate")
        return Validation(int(rows), metric_names(getattr(site, "metrics", ())))


def agree_on_validation(names: list[str], sites: list[Validation]) -> Validation:
    """A site with no validation rows need not name the metrics."""
    having = {name: site for name, site in zip(names, sites, strict=True) if site.rows or site.metrics}
    if not having:
        return Validation()
    first_name, first = next(iter(having.items()))
    for name, site in having.items():
        if differing := sorted(set(site.metrics) ^ set(first.metrics)):
            fault = f"only one of sites {first_name} and {name} has the metric {listed(differing)}"
            raise InputError(f"{fault}; give every site the same metrics")
    rows = sum(site.rows for site in sites)
    if not rows:
        raise InputError("metrics are taken on validation rows, but no site has any; give some a validation")
    return Validation(rows, metric_names(first.metrics))


def validation_totals(name: str, site: Any, x: Array, scores: tuple[str, ...]) -> Array:
    """Each score, added up over the site's validation rows."""
    rows = getattr(site, "validation_rows", 0)
    if not rows:
        return np.zeros(len(scores))
    x = x.view()
    x.flags.writeable = False
    with plug_in(f"site {name}: validation"):
        means = {score: float(mean) for score, mean in site.validate(x).items()}
    if means.keys() != set(scores):
        raise InputError(f"site {name}: validate must give a dict of just {', '.join(scores)}")
    # A masked sum with one NaN is NaN throughout, so a metric's 0/0 would pass for divergence.
    broken = [score for score in scores if not math.isfinite(means[score])]
    if broken and math.isfinite(means["loss"]):
        raise InputError(f"site {name}: the metric {broken[0]} is NaN or infinite; define it for every batch")
    return rows * np.array([means[score] for score in scores])
