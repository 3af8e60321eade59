"""The root, a site or an operator reads a row out of totals when the rules are off, and cannot by default."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from gradmesh_core.data import setup
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.policy import STANDING
from gradmesh_core.objectives.supervised import square
from gradmesh_core.protocol.requests import Sum
from parties import NO_RULES, Parties

SECRET = ["s1", "s2", "s3", "s4", "s5"]  # the cells that a party is after
VICTIM = 7  # a row of the site c; a is the root


def frames(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    found = {name: pd.DataFrame(rng.normal(size=(rows, 7)), columns=[*SECRET, "u", "v"]) for name in "abc"}
    return {name: frame.assign(y=frame.s1 + rng.normal(size=rows)) for name, frame in found.items()}


def is_victim(guess, sites):
    return bool(np.abs(guess - sites["c"].loc[VICTIM, SECRET].to_numpy(float)).max() < 0.2)


@pytest.fixture
def agreements(monkeypatch):
    """The means and deviations of each set-up, which every site is told."""
    told = []
    measure = setup.measure

    def watched(*arguments):
        told.append((yield from measure(*arguments)))
        return told[-1]

    monkeypatch.setattr(setup, "measure", watched)
    return told


def guesses_along(direction, kept, agreements):
    """Each row that the root can get as G·d, from any Gram matrix G or the difference of two."""
    for agreed in agreements:
        names = agreed.encoding.names()
        if not set(direction) <= set(names):
            continue
        p = len(names)
        grams = [square(total) for total in kept.totals if np.shape(total) == (p * (p + 1) // 2,)]
        sketches = [square(total) for total in kept.totals if np.shape(total) == ((p + 2) * (p + 3) // 2,)]
        grams += [np.delete(np.delete(gram, [1, -1], 0), [1, -1], 1) for gram in sketches]
        raw = np.diag(np.append(1, agreed.deviation[1:]))  # from standardised columns to their own scales
        raw[:, 0] = agreed.mean
        weights = np.array([direction.get(name, 0) for name in names])
        for gram in [*grams, *(a / a[0, 0] - b / b[0, 0] for a in grams for b in grams if a is not b)]:
            row = raw @ gram @ raw.T @ weights
            yield row[[names.index(name) for name in SECRET]] / (row[0] or np.nan)


def guesses_from_means(agreements):
    """Each row that any site can get from the means of two sets of rows."""
    sums = [
        (sum(a.rows), sum(a.rows) * a.mean[[a.encoding.names().index(n) for n in SECRET]]) for a in agreements
    ]
    return [(more - fewer) / (m - n) for m, more in sums for n, fewer in sums if m > n]


def outlier(sites):
    sites["c"].loc[VICTIM, "u"] = 1e5
    return {"u": 1}


def constant_but_for_one(sites):
    for frame in sites.values():
        frame["u"] = 3.0
    sites["c"].loc[VICTIM, "u"] = 4.0
    return {"u": 1, "(intercept)": -3}


def twins_but_for_one(sites):
    for frame in sites.values():
        frame["v"] = frame.u
    sites["c"].loc[VICTIM, "v"] += 0.01
    return {"u": -1, "v": 1}


def twins_except_at_the_root(sites):
    direction = twins_but_for_one(sites)
    sites["a"]["v"] += np.linspace(-1, 1, len(sites["a"]))
    return direction


def level_that_the_root_has_too(sites):
    for frame in sites.values():
        frame["ward"] = "general"
    sites["a"].loc[:20, "ward"] = "special"
    sites["c"].loc[VICTIM, "ward"] = "special"
    return {"ward=special": 1}


@pytest.mark.parametrize(
    "spoil",
    [outlier, constant_but_for_one, twins_but_for_one, twins_except_at_the_root, level_that_the_root_has_too],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_row_that_carries_a_direction_alone(agreements, spoil, seed):
    sites = frames(seed)
    direction = spoil(sites)
    kept = Parties(NO_RULES).run(sites, target="y", as_is="*")
    assert any(is_victim(guess, sites) for guess in guesses_along(direction, kept, agreements))

    agreements.clear()
    kept = Parties(seed=seed).run(sites, target="y", as_is="*")
    guesses = [*guesses_along(direction, kept, agreements), *guesses_from_means(agreements)]
    assert not any(is_victim(guess, sites) for guess in guesses)
    assert [site["rows"] for site in kept.result.sites] == [120, 120, 115]
    assert "left out 5 rows (c: 5)" in kept.result.warnings[0]


def test_an_outlying_target_gives_its_row_through_the_gradient(agreements):
    sites = frames()
    sites["c"].loc[VICTIM, "y"] = 1e6

    def likeness(policy):
        agreements.clear()
        kept = Parties(policy).run(sites, target="y")
        agreed = agreements[-1]
        gradient = next(
            total for total in kept.totals if np.shape(total) == (8,) and total[1] % 1 and total[1] < 99
        )
        scaled = gradient[1:6] / np.linalg.norm(gradient[1:6])
        truth = (sites["c"].loc[VICTIM, SECRET].to_numpy(float) - agreed.mean[1:6]) / agreed.deviation[1:6]
        return abs(scaled @ truth) / np.linalg.norm(truth)

    assert likeness(NO_RULES) > 0.99 > 0.9 > likeness(STANDING)


def test_the_only_case_outside_the_root_is_in_the_gradient_so_the_job_is_refused(agreements):
    sites = {name: frame.assign(y=(frame.y > 0) * (name == "a")) for name, frame in frames().items()}
    sites["c"].loc[VICTIM, "y"] = True
    kept = Parties(NO_RULES).run(sites, target="y")
    agreed = agreements[0]
    gradient, hessian = (next(t for t in kept.totals if np.shape(t) == (size,)) for size in (8, 36))
    case = 2 * square(hessian)[0] - gradient  # at the start, Σx/4 and Σx/2 − Σ of the cases
    assert is_victim((case / case[0] * agreed.deviation + agreed.mean)[1:6], sites)
    with pytest.raises(InputError, match="outside one site, y sets too few rows apart"):
        Parties().run(sites, target="y")


def test_of_two_sites_each_has_the_others_totals(agreements):
    sites = frames()
    two = {"a": sites["a"], "c": sites["c"].loc[[VICTIM]]}
    Parties(NO_RULES).run(two, target="y")
    assert is_victim(agreements[0].mean[1:6] * 121 - sites["a"][SECRET].sum().to_numpy(), sites)
    with pytest.raises(InputError, match="3 sites or more"):
        Parties().run({name: sites[name] for name in "ac"}, target="y")


def test_a_saturated_model_gives_an_operator_each_rows_target():
    rng = np.random.default_rng(0)
    sites = {name: (rng.normal(size=(7, 20)), rng.normal(size=7)) for name in "abc"}
    w = Parties(NO_RULES).run(sites).result.parameters
    X, y = sites["c"]
    assert_allclose(w[0] + X @ w[1:], y, atol=1e-6)
    with pytest.raises(InputError, match=r"21 parameters on 21 rows.*--parameters-per-row"):
        Parties().run(sites)


def test_the_aucs_bins_list_scores_and_labels_unless_each_holds_k_rows(monkeypatch):
    sites = {name: frame.assign(y=frame.y > 0) for name, frame in frames(rows=400).items()}
    summed = []

    def run(policy):
        kept = Parties(policy).run(sites, target="y", holdout=0.25)
        return kept.result.holdout, summed[-1][3:].reshape(2, -1)

    answer = Sum.answer
    monkeypatch.setattr(
        Sum, "answer", lambda self, totals, peak: summed.append(totals[0]) or answer(self, totals, peak)
    )
    assert (run(NO_RULES)[1].sum(axis=0) == 1).sum() > 150
    found, bins = run(STANDING)
    assert bins.sum(axis=0).min() >= 5 and bins.sum() == found["rows"] == 300 and bins.shape[1] > 30
    ranks = np.arange(bins.shape[1])
    assert found["auc"] == pytest.approx(
        roc_auc_score(np.repeat([0, 1], len(ranks)), [*ranks, *ranks], sample_weight=bins.ravel())
    )
    pooled = pd.concat(sites.values())
    assert found["auc"] == pytest.approx(roc_auc_score(pooled.y, pooled.s1), abs=0.06)


def test_no_note_has_a_count_under_k():
    sites = frames()
    for frame in sites.values():
        frame["ward"] = ["east", "west"] * 60
    sites["b"].loc[[1, 2], "ward"] = "north"
    sites["b"].loc[3, "u"] = sites["c"].loc[4, "y"] = np.nan
    for options in ({}, {"l2": 0.1}):
        exact, hidden = (
            " ".join(Parties(p).run(sites, target="y", **options).result.notes) for p in (NO_RULES, STANDING)
        )
        assert "in 2 rows" in exact and "1 row with no target" in exact
        assert hidden.count("under 5") >= 3 and not set("1234") & set(hidden)


def with_a_row_added(sites):
    return [(sites | {"c": sites["c"].drop(VICTIM)}, {}), (sites, {})]


def with_and_without_an_incomplete_row(sites):
    sites["c"].loc[VICTIM, "u"] = np.nan
    return [(sites, {"missing": "impute"}), (sites, {"missing": "drop"})]


def with_one_cell_called_missing(sites):
    sites["c"].loc[VICTIM, "u"] = 2.5
    return [(sites, {}), (sites, {"na": "2.5"})]


@pytest.mark.parametrize(
    "jobs", [with_a_row_added, with_and_without_an_incomplete_row, with_one_cell_called_missing]
)
def test_two_jobs_that_differ_by_a_row(agreements, jobs):
    sites = frames()
    (before, first), (after, second) = jobs(sites)
    parties = Parties(NO_RULES)
    parties.run(before, target="y", **first)
    parties.run(after, target="y", **second)
    assert any(is_victim(guess, sites) for guess in guesses_from_means(agreements))

    agreements.clear()
    parties = Parties()
    parties.run(before, target="y", **first)
    with pytest.raises(InputError, match=r"differ by only a few from those of job job-1.*--pad"):
        parties.run(after, target="y", **second)
    padded, again = (parties.run(after, target="y", pad=True, **second).result for _ in range(2))
    assert not any(is_victim(guess, sites) for guess in guesses_from_means(agreements))
    assert "too like those of job job-1" in padded.warnings[0] and 360 - 12 < padded.rows < 360
    assert padded.coefficients == again.coefficients  # asking again shows nothing new


def test_the_roots_own_new_rows_hide_no_one_elses():
    sites = frames()
    parties = Parties()
    parties.run({"a": sites["a"][:100], "b": sites["b"], "c": sites["c"].drop(VICTIM)}, target="y")
    with pytest.raises(InputError, match="differ by only a few"):
        parties.run(sites, target="y")


def test_the_counts_before_and_after_the_incomplete_rows_go_do_not_subtract_to_one():
    sites = frames()
    rng = np.random.default_rng(0)
    for frame in sites.values():
        frame[SECRET] = rng.choice(["p", "q", "r"], (120, 5))
    sites["c"].loc[VICTIM, "u"] = np.nan

    def levels_read(policy):
        before, after = (
            total for total in Parties(policy).run(sites, target="y").totals if np.shape(total) == (31,)
        )
        return (before - after)[2:27].reshape(5, 5)[:, :3].tolist()

    hers = [[float(level == cell) for level in "pqr"] for cell in sites["c"].loc[VICTIM, SECRET]]
    assert levels_read(NO_RULES) == hers
    assert np.max(levels_read(STANDING)) < 0


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_rows_all_stay_and_jobs_may_repeat_or_grow(seed):
    sites = frames(seed, rows=40)
    parties = Parties(seed=seed)
    parties.run({name: frame[:30] for name, frame in sites.items()}, target="y")
    for order in (slice(None), slice(None, None, -1)):
        result = parties.run(
            {name: frame.iloc[order, order] for name, frame in sites.items()}, target="y"
        ).result
    pooled = pd.concat(sites.values())
    fit = sm.OLS(pooled.y, sm.add_constant(pooled.drop(columns="y"))).fit()
    assert result.rows == 120 and not result.warnings
    assert_allclose([result.coefficients[name] for name in SECRET], fit.params[SECRET], rtol=1e-8)


def test_a_holdout_is_the_sites_secret_and_the_same_each_time():
    sites = frames()
    lenient = replace(STANDING, min_count=1)
    public, secret, again, other = (
        Parties(*given).run(sites, target="y", holdout=0.2).result.holdout["rmse"]
        for given in ([NO_RULES], [lenient], [lenient], [lenient, 1])
    )
    assert secret == again and len({public, secret, other}) == 3
