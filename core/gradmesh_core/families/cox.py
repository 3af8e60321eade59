"""Cox regression: a row's hazard is its site's own baseline times eˢ. The target is the event, 0 or 1.

Its loss ties a site's rows together, so it is in `objectives/risk_sets.py`.
"""

from typing import NoReturn

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.families.base import Family


class Cox(Family):
    ratio = "hazard ratio"
    classifies = True
    binary = True

    def loss(self, s: Array, y: Array) -> NoReturn:
        raise TypeError("a partial likelihood has no loss for one row")

    def curvature(self, s: Array) -> NoReturn:
        raise TypeError("a partial likelihood has no curvature for one row")

    def mean(self, s: Array) -> Array:
        """The hazard, relative to that of a row of the same site whose columns are all 0."""
        return np.exp(s)

    def cluster_factor(self, clusters: int, cases: float, free: int) -> float:
        """No correction, as in R and lifelines."""
        return 1.0

    def classes(self, labels: list[str], positive: list[str]) -> list[str]:
        return []

    def tally(self, s: Array, y: Array, centre: float) -> Array:
        return np.array([len(y), y.sum()])

    def scores(self, totals: Array, unit: float) -> dict[str, float]:
        return {"rows": int(totals[0]), "events": int(totals[1])}


FAMILY = Cox()
