"""What is said of a fitted Cox model: its likelihood against the null model's, and its proportional hazards.

The test is Grambsch and Therneau's score test, for adding x·g(t) to the model. Here g is the rank of an
event's time within its site, from −½ to ½, so no time leaves the site.

Hessians weighted by g could be subtracted to that of a few risk sets. So under the sites' rules, the score's
variance is the paper's own approximation, in which every event has the mean Hessian.
"""

from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct, structs

from gradmesh_core.arrays import Array
from gradmesh_core.disclosure import carriers
from gradmesh_core.jobs.context import Job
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
POINTWISE = ("log_likelihood", "deviance", "aic", "residual_df")
WITHHELD = (
    "proportional hazards are not checked: with so few events, or such times, the test could show a row"
)


class Checked(Struct, tag=True, frozen=True):
    statistics: dict[str, Any]
    warnings: list[str]


def examine_cox(job: Job, problem: Problem, x: Array, inference: Inference) -> Routine[Inference]:
    """The same inference, with a Cox model's statistics. It takes one Sum, and another under rules."""
    f = problem.f
    assert isinstance(f, CoxModel)
    strata = f.design.strata
    k = problem.min_count
    g = {node: ranks(stratum.sets, k) for node, stratum in strata.items()}
    is_withheld = k > 1 and (yield from _could_show_a_row(job, f, x, g, k))
    null_loss = 0.0
    moments = np.zeros(3)  # of g over the events: Σ1, Σg and Σg²
    score = np.zeros(len(x))
    information = np.zeros((3 if k == 1 else 1, len(x), len(x)))  # weighted likewise
    for node, stratum in strata.items():
        sets = stratum.sets
        X = stratum.X / f.sizes
        risks = stratum.risks(x)
        means = risks.means(X)
        own = g[node] * (not is_withheld)
        null_loss += stratum.follow_up.null_risks().loss
        moments += [sets.term_weights @ own[sets.term_times] ** power for power in range(3)]
        score += risks.timed_residuals(own) @ X
        information += [risks.information(X, means, own**power) for power in range(len(information))]
    parts = [np.array([null_loss]), moments[None], score[None], *map(triangle, information)]
    summarise = partial(_summarise, problem, inference.statistics["log_likelihood"])
    checked: Checked = yield Sum(*parts, then=summarise, reply=Checked, wide=True)
    # What the sandwich adds stays, and what only a pointwise loss has goes.
    others = {name: value for name, value in inference.statistics.items() if name not in POINTWISE}
    warnings = [*inference.warnings, *checked.warnings, *[WITHHELD] * is_withheld]
    return structs.replace(inference, statistics=checked.statistics | others, warnings=warnings)


def _could_show_a_row(job: Job, f: CoxModel, x: Array, g: dict[int, Array], k: int) -> Routine[bool]:
    """Whether the test's score could, alone or less any multiple of the gradient."""
    risks = {node: stratum.risks(x) for node, stratum in f.design.strata.items()}
    residuals = [np.array([own.residuals, own.timed_residuals(g[node])]) for node, own in risks.items()]
    tally = carriers.tally(residuals, [job.local_nodes[node] == job.mesh.root for node in risks], totals=2)
    return (yield Sum(tally[None], then=partial(carriers.are_too_few, k=k, totals=2), wide=True))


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


def _summarise(problem: Problem, log_likelihood: float, *totals: Array) -> Checked:
    null_loss, moments, score, *packed = totals
    size = len(score)
    ratio = max(2 * (log_likelihood + float(null_loss)), 0.0)
    statistics = {
        "events": round(float(moments[0])),
        "log_likelihood": log_likelihood,
        "aic": 2 * size - 2 * log_likelihood,
        "lr_chi2": ratio,
        "lr_df": size,
        "lr_p": _upper_tail(ratio, size),
    }
    plain, *weighted = map(square, packed)
    mixed, timed = weighted or [plain * moment / moments[0] for moment in moments[1:]]
    variance = timed - mixed @ np.linalg.pinv(plain, hermitian=True) @ mixed
    assert isinstance(problem.f, CoxModel) and problem.encoding is not None
    basis = problem.f.design.scaling.basis
    apart = np.eye(size) if basis is None else np.linalg.inv(basis)  # makes each column of the combined ones

    def test(columns: list[int]) -> dict[str, float] | None:
        span = np.linalg.qr(apart[:, columns])[0]
        spreads, directions = np.linalg.eigh(span.T @ variance @ span)
        known = spreads > NO_INFORMATION * np.trace(span.T @ plain @ span)
        chi2 = float(np.sum((score @ span @ directions[:, known]) ** 2 / spreads[known]))
        df = int(known.sum())
        return {"chi2": chi2, "df": df, "p": _upper_tail(chi2, df)} if df else None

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
