"""Attacks on `evaluate` and cross-validation. Each reads a row with its rule off, and fails with it on."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import heart
import pooled
from gradmesh.inputs.options import job_spec
from gradmesh_core.disclosure import folds, scores
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.stored_model import to_option
from gradmesh_core.objectives.supervised import square
from parties import Parties, without_rule_on_definitions

FORMULA = "disease ~ age + sex + C(cp) + thalach"


def run(parties, frames, **options):
    return parties.run(frames, **job_spec(options).changes())


def clinics(rows=100):
    rng = np.random.default_rng(0)
    frames = {}
    for i, name in enumerate("abcde"):
        columns = {"x": rng.normal(size=rows), "income": rng.normal(50, 10, rows)}
        frames[name] = pd.DataFrame(
            columns | {"ill": rng.integers(0, 2, rows), "rare": np.arange(rows) < 6 + i}
        )
    return {name: frame.astype(float) for name, frame in frames.items()}


def crafted(frames, expression):
    """A logistic model whose score is this expression."""
    others = {name: frame.assign(x=frame.x[::-1].to_numpy()) for name, frame in frames.items()}
    model = to_option(pooled.run(others, formula="ill ~ I(x + income)"))
    model["encoding"]["derivation"]["definitions"][-1]["value"] = job_spec({"where": expression}).where
    return model | {"parameters": [0.0, 1.0]}


def evaluate(frames, model, parties=None, **options):
    return run(parties or Parties(), frames, kind="evaluate", model=model, **options).result


def without(module, name, replacement):
    return mock.patch.object(module, name, replacement)


@pytest.mark.parametrize("others", ["0", "(2 if x > 0 else -2)"])
def test_a_model_made_for_one_row_reads_nothing_of_it(others):
    frames = clinics()
    site = frames["c"]
    victim = site.iloc[17]
    model = crafted(frames, f"income / 100 if abs(x - {victim.x}) < 1e-9 else {others}")

    def guesses(found):
        """The incomes that fit the site's mean prediction, for each way to share out the other rows."""
        own = found.content.by_site["c"]
        high = np.arange(own.rows) if "x" in others else np.zeros(1)
        level = 1 / (1 + np.exp(-2 * ("x" in others)))
        p = own.expected * own.rows - high * level - (own.rows - 1 - high) * (1 - level)
        p = p[(p > 0) & (p < 1)]
        return 100 * np.log(p / (1 - p))

    with pytest.raises(InputError, match="sets too few rows apart"):
        evaluate(frames, model)
    with without_rule_on_definitions():
        with without(scores, "standing_apart", lambda columns, k: []):
            assert np.abs(guesses(evaluate(frames, model)) - victim.income).min() < 1e-6
        found = evaluate(frames, model)
    assert not (np.abs(guesses(found) - victim.income) < 0.1).any()
    assert "left out 5 rows (c: 5)" in found.warnings[0]


def test_a_model_may_not_read_the_outcome():
    frames = clinics()
    with pytest.raises(InputError, match="predictors hold its target"):
        evaluate(frames, crafted(frames, "ill + x"))
    with pytest.raises(InputError, match="predictors hold its target"):
        evaluate(frames, crafted(frames, "income"), define=["income = ill"])


def test_a_site_with_one_event_is_hidden_and_the_pooled_scores_do_not_give_it_back():
    frames = clinics()
    frames["b"]["ill"] = (np.arange(100) == 3).astype(float)
    model = crafted(frames, "x")

    def events_of_the_hidden(content):
        shown = [own for name, own in content.by_site.items() if not own.hidden and name != "b"]
        return content.pooled.observed * content.pooled.rows - sum(own.observed * own.rows for own in shown)

    with without(scores, "sites_to_hide", lambda is_thin, *rest: is_thin):
        assert events_of_the_hidden(evaluate(frames, model).content) == pytest.approx(1)
    content = evaluate(frames, model).content
    hidden = [name for name, own in content.by_site.items() if own.hidden]
    assert "b" in hidden
    assert len(hidden) == 3
    assert content.by_site["b"].auc is content.by_site["b"].brier is None
    for insider in hidden:
        assert events_of_the_hidden(content) - frames[insider].ill.sum() > 5


def test_two_cohorts_that_differ_by_one_row_at_a_site_do_not_give_its_outcome():
    frames = clinics()
    model = crafted(frames, "x")
    victim = frames["c"].iloc[0]
    where = f"abs(x - {victim.x}) > 1e-9 and (site == 'c' or x < 1)"

    def both(**options):
        parties = Parties()
        jobs = evaluate(frames, model, parties), evaluate(frames, model, parties, where=where, **options)
        return [job.content.by_site["c"] for job in jobs]

    with without(scores, "is_near_earlier", lambda *given: False):
        first, second = both()
    assert first.expected * 100 - second.expected * 99 == pytest.approx(1 / (1 + np.exp(-victim.x)))
    assert both()[1].hidden
    assert both(pad=True)[1].rows == 94


def test_bins_hold_k_rows_beside_the_roots():
    frames = clinics()
    seen = run(Parties(), frames, kind="evaluate", model=crafted(frames, "x"))
    rows_in_bins = seen.totals[-1][0]
    assert len(rows_in_bins) > 20
    assert rows_in_bins.min() >= 5


def incomes_read(seen, frames, column):
    """A column of a fold's Hessian holds the sum of the fold's rows in which that column is not 0."""
    rows = pd.concat(frames.values())
    columns = np.column_stack([rows.x**0, rows.income, rows[column]])
    mean = np.append(0, columns.mean(axis=0)[1:])
    undo = np.diag(np.append(1, columns.std(axis=0)[1:]))
    undo[:, 0] += mean
    others = np.vstack([columns[i * 100 : i * 100 + 100] for i in range(5) if i != seen.root])
    whole = others.T @ others
    read = []
    for total in seen.totals:
        if np.shape(total) == (6,):
            training = undo @ square(total) @ undo.T
            for trained in range(380, 421):  # the Hessian is that of a mean over the training rows
                fold = whole - training * trained / 5
                if abs(fold[0, 0] - round(fold[0, 0])) < 1e-6 and abs(fold[2, 0]) > 1e-6:
                    read.append(fold[2, 1] / fold[2, 0])
    return np.array(read)


def unguarded(guard):
    yield from ()
    return [100] * 5, 0


@pytest.mark.parametrize("cv", ["site", 5])
def test_a_row_alone_in_its_level_in_its_fold_is_not_read(cv):
    frames = clinics()
    for frame in frames.values() if cv == 5 else [frames["d"]]:
        frame["rare"] = (np.arange(100) < (5 if cv == 5 and frame is not frames["d"] else 1)).astype(float)
    for name in "be" if cv == 5 else "":
        frames[name]["rare"] = 0.0
    options = {"formula": "x ~ income + rare", "cv": cv}
    alone = pd.concat(frames.values()).query("rare == 1").income.to_numpy()

    def rows_read(seed):
        read = incomes_read(run(Parties(seed=seed), frames, **options), frames, "rare")
        return np.count_nonzero(np.abs(read[:, None] - alone) < 1e-5)

    with without(folds.FoldGuard, "run", unguarded):
        assert sum(map(rows_read, range(4)))
    assert not sum(map(rows_read, range(4)))


def test_a_row_alone_in_a_direction_at_its_site_is_not_read():
    frames = clinics()
    frames["d"]["income"] = 50.0
    frames["d"].loc[7, "income"] = 61.0
    victim = frames["d"].iloc[7]

    def x_read():
        seen = run(Parties(), frames, formula="ill ~ x + income", family="linear", cv="site")
        rows = pd.concat(frames.values())
        columns = np.column_stack([rows.x**0, rows.x, rows.income])
        undo = np.diag(np.append(1, columns.std(axis=0)[1:]))
        undo[1:, 0] = columns.mean(axis=0)[1:]
        others = np.delete(columns, np.s_[100 * seen.root : 100 * seen.root + 100], axis=0)
        trainings = [undo @ square(total) @ undo.T for total in seen.totals if np.shape(total) == (6,)]
        held_out = [others.T @ others - each * rows / 5 for each in trainings for rows in range(380, 421)]
        along = np.array([fold @ [-50, 0, 1] for fold in held_out])
        return np.isclose(along[:, :2], [11, 11 * victim.x], rtol=0, atol=1e-5).all(axis=1).any()

    with without(folds, "MAX_LEVERAGE", np.inf):
        assert x_read()
    assert not x_read()


def test_a_site_deals_the_same_rows_in_only_a_few_ways():
    parties = Parties()
    frames = clinics()
    for seed, cv in [(0, 5), (1, 5), (0, 4), (2, 3), (1, 5)]:
        assert run(parties, frames, formula="ill ~ x", cv=cv, seed=seed).result.cross_validation
    with pytest.raises(InputError, match="into folds in 4 ways"):
        run(parties, frames, formula="ill ~ x", cv=5, seed=3)


def test_folds_follow_the_sites_secrets():
    found = [run(Parties(seed=seed), clinics(), formula="ill ~ x", cv=5).result for seed in (0, 0, 1)]
    assert found[0].cross_validation == found[1].cross_validation != found[2].cross_validation


def test_folds_too_small_to_hide_their_rows_are_refused():
    with pytest.raises(InputError, match="could hold a fold of 5 rows"):
        run(Parties(), clinics(), formula="ill ~ x", cv=100)
    frames = {name: frame.assign(ill=frame.rare) for name, frame in clinics().items()}
    with pytest.raises(InputError, match="a fold would have under 5 rows of a value of ill"):
        run(Parties(), frames, formula="ill ~ x", cv=10)


def test_the_heart_hospitals_validate_a_model_under_the_default_rules():
    parties = Parties()
    frames = heart.hospitals()
    fit = run(parties, frames, formula=FORMULA).result
    jobs = [
        {"kind": "evaluate", "model": to_option(fit)},
        *({"formula": FORMULA, "cv": cv} for cv in (10, "site")),
    ]
    for options, near in zip(jobs, (0.001, 0.01, 0.002), strict=True):
        results = run(parties, frames, **options).result, pooled.run(frames, **options)
        ruled, exact = (getattr(each, "content", None) or each.cross_validation for each in results)
        assert ruled.pooled.rows == 865
        assert ruled.pooled.auc == pytest.approx(exact.pooled.auc, abs=near)
        assert all(own.auc for own in ruled.by_site.values())
        assert results[0].rounds <= 3 * fit.rounds
