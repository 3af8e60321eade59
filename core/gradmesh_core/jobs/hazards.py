"""What is said of a fitted Cox model: its likelihood against the null model's, and its proportional hazards.

The test is Grambsch and Therneau's score test, for adding x·g(t) to the model. Here g is the rank of an
event's time within its site, from −½ to ½, so no time leaves the site.
"""

from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct, structs

from gradmesh_core.arrays import Array
from gradmesh_core.jobs.inference import Inference
from gradmesh_core.jobs.problem import Problem
from gradmesh_core.objectives.cox import CoxModel
from gradmesh_core.objectives.risk_sets import RiskSets
from gradmesh_core.objectives.supervised import square, triangle
from gradmesh_core.protocol.requests import Routine, Sum
from gradmesh_core.wording import listed

CLEAR_FAILURE = 0.01  # the p-value under which hazards are said not to be proportional
MAX_STEPS = 1000  # of g, where the sites' rules make it rise in steps
NO_INFORMATION = 1e-10  # relative to the model's own


class Checked(Struct, tag=True, frozen=True):
    statistics: dict[str, Any]
    warnings: list[str]


def examine_cox(f: CoxModel, x: Array, inference: Inference, problem: Problem) -> Routine[Inference]:
    """The same inference, with a Cox model's statistics in place of a pointwise model's. It takes one Sum."""
    null_loss = 0.0
    events = 0.0
    score = np.zeros(len(x))
    information = np.zeros((3, len(x), len(x)))  # weighted by 1, g and g²
    for stratum in f.design.strata.values():
        X = stratum.X / f.sizes
        risks = stratum.risks(x)
        means = risks.means(X)
        g = ranks(stratum.sets, problem.min_count)
        null_loss += stratum.follow_up.null_risks().loss
        events += stratum.sets.observed.sum()
        score += risks.timed_residuals(g) @ X
        information += [risks.information(X, means, g**power) for power in range(3)]
    parts = [np.array([null_loss]), np.array([events]), score[None], *map(triangle, information)]
    summarise = partial(_summarise, f, problem, inference.statistics["log_likelihood"])
    checked: Checked = yield Sum(*parts, then=summarise, reply=Checked, wide=True)
    return structs.replace(
        inference, statistics=checked.statistics, warnings=[*inference.warnings, *checked.warnings]
    )


def ranks(sets: RiskSets, k: int) -> Array:
    """g at each event time. It is level over K events at least, so that it sets no fewer apart."""
    events = len(sets.events)
    edges = np.append(sets.first_terms, events)
    if k > 1:
        size = max(k, events // MAX_STEPS)
        kept = [0]
        while (
            kept[-1] + size <= events and (edge := edges[edges.searchsorted(kept[-1] + size)]) <= events - k
        ):
            kept.append(edge)
        edges = np.array([*kept, events])
    middles = (edges[:-1] + edges[1:]) / 2
    return 0.5 - middles[edges.searchsorted(sets.first_terms, side="right") - 1] / events


def _summarise(f: CoxModel, problem: Problem, log_likelihood: float, *totals: Array) -> Checked:
    null_loss, events, score, *packed = totals
    size = len(score)
    ratio = max(2 * (log_likelihood + float(null_loss)), 0.0)
    statistics = {
        "events": round(float(events)),
        "log_likelihood": log_likelihood,
        "aic": 2 * size - 2 * log_likelihood,
        "lr_chi2": ratio,
        "lr_df": size,
        "lr_p": _upper_tail(ratio, size),
    }
    plain, mixed, timed = map(square, packed)
    variance = timed - mixed @ np.linalg.pinv(plain, hermitian=True) @ mixed
    basis = f.design.scaling.basis
    apart = np.eye(size) if basis is None else np.linalg.inv(basis)  # makes each column of the combined ones

    def test(columns: list[int]) -> dict[str, float] | None:
        span = np.linalg.qr(apart[:, columns])[0]
        spreads, directions = np.linalg.eigh(span.T @ variance @ span)
        known = spreads > NO_INFORMATION * np.trace(span.T @ plain @ span)
        chi2 = float(np.sum((score @ span @ directions[:, known]) ** 2 / spreads[known]))
        df = int(known.sum())
        return {"chi2": chi2, "df": df, "p": _upper_tail(chi2, df)} if df else None

    assert problem.encoding is not None
    if not (overall := test(list(range(size)))):
        return Checked(statistics, [])
    terms = {name: found for name, columns in problem.encoding.terms().items() if (found := test(columns))}
    statistics |= {f"ph_{name}": value for name, value in overall.items()}
    statistics |= {f"ph_p[{name}]": found["p"] for name, found in terms.items()}
    return Checked(statistics, _warnings(overall["p"], {name: found["p"] for name, found in terms.items()}))


def _warnings(overall: float, terms: dict[str, float]) -> list[str]:
    """Among many terms one would fail by chance, so each has a share of the level."""
    clear = [name for name, p in terms.items() if p * len(terms) < CLEAR_FAILURE]
    if overall >= CLEAR_FAILURE and not clear:
        return []
    worst = clear or sorted(terms, key=terms.__getitem__)[:1]
    shown = listed([f"{name} (p = {terms[name]:.2g})" for name in worst] or ["the columns"])
    return [
        f"the hazards are not proportional (p = {overall:.2g} overall): the effect of {shown} changes "
        "with time, so its hazard ratio is an average over the follow-up"
    ]


def _upper_tail(chi2: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, chi2))
