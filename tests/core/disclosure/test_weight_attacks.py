"""Weights, offsets and robust errors let the root read a row when the rules are off, and not by default."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import heart
from gradmesh.inputs.options import job_spec
from gradmesh_core.data import setup
from gradmesh_core.data.setup import measure
from gradmesh_core.errors import InputError
from gradmesh_core.jobs import problem
from gradmesh_core.jobs.policy import STANDING
from gradmesh_core.jobs.weighing import weigh
from gradmesh_core.objectives.supervised import square
from parties import NO_RULES, Parties, Transcript

SECRET = ["s1", "s2", "s3", "s4", "s5"]
VICTIM = 7  # a row of the site c; a is the root


def frames(seed):
    rng = np.random.default_rng(seed)
    sites = {name: pd.DataFrame(rng.normal(size=(120, 5)), columns=SECRET) for name in "abc"}
    for frame in sites.values():
        frame["flag"] = (frame.index < 60) * 1.0
        frame["y"] = rng.poisson(2, 120)
        frame["role"] = rng.uniform(1, 2, 120)
    return sites


def huge_weight(sites):
    sites["c"].loc[VICTIM, "role"] = 1e9
    return {"case_weights": "role"}


def huge_exposure(sites):
    huge_weight(sites)
    return {"exposure": "role"}


def no_rate_but_for_one(sites):
    for frame in sites.values():
        frame["role"] = -30.0
    sites["c"].loc[VICTIM, "role"] = 0.0
    return {"offset": "role"}


def heaviest_of_its_level(sites):
    for frame in sites.values():
        frame["role"] *= np.where(frame.flag, 1e-5, 1)
    sites["c"].loc[VICTIM, "role"] = 1.5
    return {"case_weights": "role"}


def most_exposed_of_its_level(sites):
    heaviest_of_its_level(sites)
    return {"exposure": "role"}


def only_event_of_its_level(sites):
    for frame in sites.values():
        frame["y"] = (frame.y > 1) * (1 - frame.flag)
    sites["c"].loc[VICTIM, "y"] = 1
    return {"family": "logistic", "se": "robust"}


def reads_victim(sites, policy, options, monkeypatch):
    """Whether any summed matrix G gives the row as G·d, where d picks the intercept or the flag."""
    told = []  # the means and deviations that every site is told
    seen = []

    def watched(measure, agreement_in):
        def routine(*arguments):
            found = yield from measure(*arguments)
            told.append(agreement_in(found))
            return found

        return routine

    monkeypatch.setattr(setup, "measure", watched(measure, lambda agreed: agreed))
    monkeypatch.setattr(problem, "weigh", watched(weigh, lambda weighed: weighed.agreed))
    monkeypatch.setattr("parties.Transcript", lambda *parts: seen.append(Transcript(*parts)) or seen[-1])
    spec = job_spec({"formula": f"y ~ {' + '.join(SECRET)} + flag", "family": "poisson"} | options)
    with suppress(InputError):
        Parties(policy).run(sites, **spec.changes())
    packed = [row for total in seen[0].totals if np.ndim(total) in (1, 2) for row in np.atleast_2d(total)]
    grams = [square(row) for row in packed if len(row) == 28]
    sketches = [square(row) for row in packed if len(row) == 45]
    grams += [np.delete(np.delete(sketch, [1, -1], 0), [1, -1], 1) for sketch in sketches]
    for agreed in told:
        raw = np.diag(np.append(1, agreed.deviation[1:]))  # from standardised columns to their own scales
        raw[:, 0] = agreed.mean
        for gram in grams:
            for row in (raw @ gram @ raw.T)[[0, -1]]:
                guess = row[1:-1] / (row[0] or np.nan)
                if np.abs(guess - sites["c"].loc[VICTIM, SECRET].to_numpy(float)).max() < 0.2:
                    return True
    return False


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "spoil",
    [
        huge_weight, huge_exposure, no_rate_but_for_one, heaviest_of_its_level, most_exposed_of_its_level,
        only_event_of_its_level,
    ],
)  # fmt: skip
def test_no_row_dominates_a_total(spoil, seed, monkeypatch):
    sites = frames(seed)
    options = spoil(sites)
    assert reads_victim(sites, NO_RULES, options, monkeypatch)
    assert not reads_victim(sites, STANDING, options, monkeypatch)


def run(sites, policy=STANDING, **options):
    return Parties(policy).run(sites, **job_spec(options).changes())


def test_a_cluster_of_one_row_is_refused():
    """With the rest of its site's cluster it changes M in one plane, where the site's own gradient lies."""
    sites = frames(0)
    for frame in sites.values():
        frame["role"] = 0
    sites["c"].loc[VICTIM, "role"] = 1
    options = {"formula": f"y ~ {' + '.join(SECRET)}", "family": "poisson"}
    apart, whole = (run(sites, NO_RULES, se=f"cluster:{name}", **options) for name in ("role", "site"))
    split, joined = (square([t for t in kept.totals if np.shape(t) == (21,)][-2]) for kept in (apart, whole))
    plane = np.linalg.svd(split - joined)[0][:, :2]
    columns = pd.concat(sites.values())[SECRET]
    victim = np.append(1, (sites["c"].loc[VICTIM, SECRET] - columns.mean()) / columns.std(ddof=0)).astype(
        float
    )
    # The intercept's 1 and one known cell give the other four.
    assert plane @ np.linalg.solve(plane[:2], victim[:2]) == pytest.approx(victim)
    with pytest.raises(InputError, match="could show a row or a small cluster"):
        run(sites, se="cluster:role", **options)


def test_one_pair_among_single_rows_is_refused():
    """Less the M of robust errors, its M is made of that pair alone."""
    sites = {name: frame.assign(role=frame.index) for name, frame in frames(0).items()}
    options = {"formula": "y ~ s1 + s2", "family": "poisson", "se": "cluster:role"}
    assert run(sites, **options).result.statistics["clusters"] == 360
    sites["c"].loc[VICTIM, "role"] = 0
    with pytest.raises(InputError, match="could show a row or a small cluster"):
        run(sites, **options)


def test_weighted_minibatches_are_refused():
    with pytest.raises(InputError, match="stand out in a minibatch"):
        run(frames(0), formula="y ~ s1", family="poisson", exposure="role", algorithm="gt-saga")


@pytest.mark.parametrize(
    "options",
    [
        {"se": "robust"},
        {"se": "cluster:site"},
        {"se": "cluster:age"},
        {"define": ["w = age / 20"], "case_weights": "w", "se": "robust"},
        {
            "formula": "thalach ~ sex + C(cp)",
            "family": "negative-binomial",
            "exposure": "age",
            "se": "robust",
        },
    ],
    ids=str,
)
def test_default_hospitals_lose_no_row_to_these_rules(options):
    options = {"formula": "disease ~ age + sex + C(cp) + thalach"} | options
    guarded = run(heart.hospitals(), **options).result
    free = run(heart.hospitals(), NO_RULES, **options).result
    assert guarded.std_errors == pytest.approx(free.std_errors)
