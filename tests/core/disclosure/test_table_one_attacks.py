"""Attacks on Table 1: by its reader, by a site that subtracts its own rows, and by the root."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from gradmesh.inputs.options import job_spec
from gradmesh_core.disclosure.cells import hold_back
from gradmesh_core.disclosure.quantiles import Sought, pooled_quantiles
from gradmesh_core.protocol.requests import Done, advance
from parties import NO_RULES, Parties, without_rule_on_definitions
from pooled import run

K = 5
LEVELS = ["a", "b", "c", None]
ARMS = ["x", "y"]


def standing(frames, rules=True, **options):
    parties = Parties() if rules else Parties(NO_RULES)
    return parties.run(frames, **job_spec({"kind": "describe", "min_count": 1, **options}).changes())


def random_table(seed):
    """Counts by site, arm and level, many of them small."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.choice([0.1, 1, 3, 15], (3 + seed % 5, 2, 4), p=[0.2, 0.2, 0.1, 0.5]))
    counts[:, :, seed % 3] += 6
    if seed % 4 == 0:
        counts[0, 0] = 0  # a site with one arm
    return counts


def frames_of(counts):
    cells = pd.DataFrame(itertools.product(ARMS, LEVELS), columns=["arm", "kind"])
    return {f"s{i}": cells.loc[cells.index.repeat(own.ravel())] for i, own in enumerate(counts)}


def mask(shape, site=slice(None), arm=slice(None), level=slice(None)):
    cells = np.zeros(shape)
    cells[site, arm, level] = 1
    return cells.ravel()


def printed(content, shape):
    """Every count and range in the result, as (cells, low, high)."""

    def where(scope, name):
        return (
            {"site": int(name[1:])} if scope == "site" else {"arm": ARMS.index(name)} if name in ARMS else {}
        )

    facts = [(mask(shape, **where(part.scope, part.name)), part.rows, part.rows) for part in content.parts]
    for each in content.levels:
        cells = mask(shape, **where(each.scope, each.part), level=LEVELS.index(each.level))
        facts.append((cells, each.low, each.high))
        filled = next(own.count for own in content.summaries if own.part == each.part)
        assert each.percent is None or each.percent == 100 * each.count / filled  # so it adds nothing
    for each in content.summaries:
        facts.append(
            (mask(shape, **where(each.scope, each.part), level=3), each.missing_low, each.missing_high)
        )
    return [fact for fact in facts if fact[1] is not None]


def solved(counts, min_count):
    """The small counts that linear programming fixes, for the reader or for any one site."""
    content = run(
        frames_of(counts), kind="describe", by="arm", levels={"kind": LEVELS[:3]}, min_count=min_count
    ).content
    cells, low, high = map(np.array, zip(*printed(content, counts.shape), strict=True))
    truth = counts.ravel()
    assert (low <= cells @ truth).all()
    assert (cells @ truth <= high).all()
    system = {"A_ub": np.vstack([cells, -cells]), "b_ub": np.concatenate([high, -low])}
    sites = range(len(counts))
    parts = [{}, *({"site": site} for site in sites), *({"arm": arm} for arm in range(2))]
    found = []
    for observer in (None, *sites):
        own = np.zeros(truth.size) if observer is None else mask(counts.shape, site=observer)
        bounds = [(count, count) if is_own else (0, None) for count, is_own in zip(truth, own, strict=True)]
        for part, level in itertools.product(parts, range(4)):
            target = mask(counts.shape, **part, level=level) * (1 - own)
            if 0 < target @ truth < K:
                least, most = (sign * linprog(sign * target, bounds=bounds, **system).fun for sign in (1, -1))
                found += [(observer, part, level)] * (most - least < 0.999)
    return found


@pytest.mark.parametrize("seed", range(10))
def test_no_small_cell_can_be_solved_for(seed):
    assert solved(random_table(seed), K) == []


def test_a_crowd_gives_no_total_that_is_small_outside_one_site():
    rare = np.array([1, 2, 0, 1, 4])
    counts = np.zeros((5, 2, 4), dtype=int)
    counts[:, :, 0] = 20
    counts[:, 0, 2] = rare
    assert solved(counts, K) == []


def test_the_solver_finds_small_cells_with_the_rule_off():
    assert solved(random_table(1), 1)


def test_whoever_knows_the_rule_still_has_two_candidates_for_each_small_cell():
    alike = {}
    for counts in itertools.product(range(22), repeat=3):
        if sum(counts) <= 21:
            held = hold_back(np.array(counts), K)
            alike.setdefault(np.array(held[:3]).tobytes(), []).append(counts)
    for candidates in alike.values():
        for values in map(set, zip(*candidates, strict=True)):
            assert len(values) > 1 or not 0 < min(values) < K, candidates


def clinics(change):
    rng = np.random.default_rng(0)
    frames = {
        name: pd.DataFrame({"x": rng.integers(100, 200, 80).astype(float), "arm": [0, 1] * 40})
        for name in "abcd"
    }
    change(frames["c"])
    return frames


def seen(kept):
    """All that the root decodes, and the result."""
    return [total.tolist() for total in kept.totals], kept.result.content


@pytest.mark.parametrize("rules", [True, False])
@pytest.mark.parametrize("column", ["1e6 * x * (x == 999)", "x * (x == 999)", "x + 1e6 * (x == 999)"])
def test_a_column_made_to_single_out_a_row_does_not_give_its_cell(column, rules):
    def result(secret):
        frames = clinics(lambda frame: None)
        for frame in frames.values():
            frame["secret"] = 1.0
        frames["c"].loc[3, ["x", "secret"]] = 999, secret
        frames["a"]["x"] += 0.5 * (frames["a"].index % 2)
        define = f"z = secret * ({column}) + x * (site == 'a')"
        with without_rule_on_definitions():
            return standing(frames, rules, define=define, columns="z", by="arm", as_is="*").result.content

    assert (result(1.25) == result(7.5)) == rules


@pytest.mark.parametrize("rules", [True, False])
def test_a_few_values_at_a_site_reach_neither_the_root_nor_the_table(rules):
    def with_values(*values):
        def change(frame):
            frame["x"] = np.nan
            frame.loc[: len(values) - 1, "x"] = values

        return seen(standing(clinics(change), rules, by="arm"))

    assert (with_values(150) == with_values(110, 170, 130)) == rules


@pytest.mark.parametrize("rules", [True, False])
def test_the_digits_of_a_mean_do_not_tell_how_few_cells_are_missing(rules):
    def change(frame):
        frame.loc[:2, "x"] = np.nan

    mean = next(
        each.mean for each in standing(clinics(change), rules).result.content.summaries if each.part == "c"
    )
    whole_sums = [
        missing for missing in range(1, K) if abs((total := mean * (80 - missing)) - round(total)) < 1e-6
    ]
    assert whole_sums == ([] if rules else [3])


@pytest.mark.parametrize("rules", [True, False])
def test_a_group_of_one_row_gives_away_nothing_of_it(rules):
    def change(frame):
        frame.loc[3, ["x", "arm"]] = 177, 2

    content = standing(clinics(change), rules, by="arm", levels={"arm": ["2"]}).result.content
    rows = {(part.scope, part.name): part.rows for part in content.parts}
    signs = {"all": 1, "group": -1, "site": 0}
    others = [each for each in content.summaries if each.part != "2"]
    rest = sum(signs[each.scope] * rows[each.scope, each.part] for each in others)
    assert rest == (K if rules else 1)
    assert (("group", "2") in rows) != rules


@pytest.mark.parametrize("rules", [True, False])
def test_a_group_in_which_one_row_has_a_value_gives_no_mean_and_nor_does_the_other(rules):
    frames = clinics(lambda frame: None)
    for frame in frames.values():
        frame["x"] *= frame.arm
    frames["c"].loc[0, "x"] = 177
    everyone, _, treated = standing(frames, rules, by="arm").result.content.summaries[:3]
    assert (treated.mean is None) == rules
    assert rules or 320 * everyone.mean - 160 * treated.mean == pytest.approx(177)


def test_no_figure_is_a_minimum_or_a_maximum():
    rng = np.random.default_rng(0)
    frames = {f"s{rows}": pd.DataFrame({"x": rng.lognormal(size=rows)}) for rows in (5, 9, 20, 21, 60)}
    summaries = standing(frames).result.content.summaries
    assert [each.part for each in summaries if each.median] == ["All", "s21", "s60"]
    for each in summaries[-2:]:
        values = np.sort(frames[each.part].x)
        assert values[K - 1] < each.q1 < each.q3 < values[-K]


@pytest.mark.parametrize("k", [1, K])
def test_the_search_for_quartiles_does_not_bracket_the_extremes(k):
    x = np.sort(np.random.default_rng(0).uniform(0, 100, 60))
    routine = pooled_quantiles([Sought(x, len(x), x.mean(), x.std(), [0.25, 0.5, 0.75])], k)
    counts = set()
    answer = None
    while not isinstance(request := advance(routine, answer), Done):
        counts.update(request.arrays[0][0])
        answer = request.answer([request.arrays[0][0]], 0.0)
    in_the_tails = {count for count in counts if 0 < count < 3 or count > len(x) - 3}
    assert bool(in_the_tails) == (k == 1)
