"""From each site's scored rows to the pooled scores, and those of each site."""

import math
from functools import partial
from typing import Any

import numpy as np

from gradmesh_core.arrays import Array
from gradmesh_core.data.encoding import Encoding
from gradmesh_core.disclosure.bins import coarse_bins
from gradmesh_core.errors import InputError
from gradmesh_core.families.logistic import BINS
from gradmesh_core.jobs.context import Job
from gradmesh_core.jobs.evaluate import calibration
from gradmesh_core.jobs.evaluate.content import Evaluation, Scores
from gradmesh_core.jobs.evaluate.ranks import auc, auc_of_rows
from gradmesh_core.jobs.evaluate.rows import Scored, scores_of, tally
from gradmesh_core.jobs.evaluate.screening import Screened
from gradmesh_core.protocol.requests import Routine, Sum, together

NAMES = Scores.__struct_fields__[2:]
COARSE = 40  # bins at most for a target of numbers, as they serve only the chart


def score(
    job: Job, encoding: Encoding, sites: list[Scored], screened: Screened, k: int
) -> Routine[Evaluation]:
    """`sites` has each local site's rows, as `screen` left them."""
    family = encoding.family
    is_calibrated = family != "cox" and encoding.outputs == 1
    fitted: dict[str, float] = {}
    centre = 0.0
    by_bin = np.zeros((0, 0))
    if is_calibrated:
        fitted, centre, by_bin = yield from _calibrate(job, family, sites, sum(screened.rows), k)
    totals = [tally(family, rows, centre) for rows in sites]
    by_site = np.zeros((2, job.mesh.n, len(NAMES)))  # each score, and whether it is known
    for node, rows, total in zip(job.local_nodes, sites, totals, strict=True):
        if rows.rows and not screened.hidden[node]:
            own = scores_of(family, total, centre) | (_own_fit(family, rows) if is_calibrated else {})
            by_site[:, node] = [own.get(name, 0.0) for name in NAMES], [name in own for name in NAMES]
    conclude = partial(_conclude, job.mesh.names, family, screened, fitted, centre)
    total = np.sum(totals, axis=0)
    return (yield Sum(total[None], by_site[None], by_bin[None], wide=True, then=conclude, reply=Evaluation))


def _own_fit(family: str, rows: Scored) -> dict[str, float]:
    found = calibration.own_regression(calibration.regression_family(family), rows)
    return found | (auc_of_rows(rows.s[0], rows.y, rows.weight) if family == "logistic" else {})


def _calibrate(
    job: Job, name: str, sites: list[Scored], count: int, k: int
) -> Routine[tuple[dict[str, float], float, Array]]:
    """The pooled regression on the score; a value near the target's mean; and the local totals by bin."""
    family = calibration.regression_family(name)
    rows = Scored.joined(sites)
    both = np.vstack([rows.s, rows.s - rows.offset])
    moments = yield Sum(np.array([[both.sum(axis=1), np.square(both).sum(axis=1)]]), wide=True)
    means, squares = moments / count
    spreads = np.sqrt(np.maximum(squares - means**2, 0))  # they only set a scale, so few digits will do
    # Fine bins near the mean, and ever wider ones out to any score.
    z = (rows.s[0] - means[0]) / (spreads[0] or 1.0)
    bins = np.minimum((z / (2 + np.abs(z)) + 1) * (BINS / 2), BINS - 1).astype(int)
    routines: list[Routine[Any]] = [calibration.regression(family, rows, float(means[1]), float(spreads[1]))]
    if k > 1:
        # The root can take its own rows out of a bin, so they hide no one else's.
        nodes = np.repeat(job.local_nodes, [site.rows for site in sites])
        hiding = bins[(nodes != job.mesh.root) | (job.mesh.n == 1)]
        least = k if family.binary else max(k, count // COARSE)
        routines.append(coarse_bins(np.bincount(hiding, minlength=BINS), least, hasty=True))
    fitted, *coarse = yield from together(routines, Any)
    starts = coarse[0] if coarse else np.arange(BINS)
    centre = float(means[0]) if family.constant_curvature else 0.0
    return (
        fitted,
        centre,
        np.add.reduceat(calibration.binned(family, rows, bins, BINS, centre), starts, axis=1),
    )


def _conclude(
    names: list[str], family: str, screened: Screened, fitted: dict[str, float], centre: float, *totals: Array
) -> Evaluation:
    total, (values, known), by_bin = totals
    if not np.isfinite(total).all():
        raise InputError("the model's errors overflow; check the units of its columns and its target")
    own = [
        {name: row[j] for j, name in enumerate(NAMES) if has[j]}
        for row, has in zip(values, known, strict=True)
    ]
    pooled = scores_of(family, total, centre) | fitted
    tolerance = None
    if family == "logistic":
        ones = by_bin[2]
        zeros = np.maximum(by_bin[1] - ones, 0)
        pooled |= auc(zeros, ones)
        tolerance = float(zeros @ ones / (2 * zeros.sum() * ones.sum())) if "auc" in pooled else None
    if len(names) == 1 and own[0]:
        pooled = own[0]
        tolerance = None
    by_site = zip(names, screened.rows, screened.hidden, own, strict=True)
    return Evaluation(
        family,
        _scores(sum(screened.rows), False, pooled),
        {name: _scores(rows, hidden, found) for name, rows, hidden, found in by_site},
        calibration.groups_of(calibration.regression_family(family), by_bin, centre) if by_bin.size else [],
        tolerance,
        notes=screened.notes,
    )


def _scores(rows: int, hidden: bool, found: dict[str, float]) -> Scores:
    return Scores(
        rows, hidden, **{name: float(value) for name, value in found.items() if math.isfinite(value)}
    )
