"""A neighbour rebuilds patients from a job's gossip when the protections are off, and cannot by default."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import expit

from federation import hospitals
from gradmesh_core.data.readers import read
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.policy import STANDING
from gradmesh_core.methods.gossip.sampling import Sampler
from parties import NO_RULES, Parties

JOB = {"target": "num", "positive": "1,2,3,4", "algorithm": "gt-dsgd"}
SWISS = 2  # opposite the neighbour, site 0, on a ring


def patients(result, sites):
    """Each site's rows as the model sees them, after the 1 of the intercept."""
    encoding = result.model.encoding
    return [np.vstack([X for _, X in encoding.dense_chunks(read(path))]) for path in sites.values()]


def iterates(kept):
    """The nodes' mean x before each iteration. On a complete graph it is every node's own."""
    after = np.mean(kept.mixed[1::2], axis=1)
    return np.vstack([np.zeros(after.shape[1]), after[:-1]])


def rebuilt(gradients, kept, sites, senders, last, hints=()):
    """How many rows least squares gives to within 0.5 in every cell, from the gradient that `senders` sum.

    Late in a run each row's gradient hardly changes, and the job's seed says which rows each batch holds.
    Several senders' rows are fixed only up to a shift for each, so `hints` gives away each one's total.
    """
    result = kept.result
    rows = patients(result, sites)
    counts = np.array([site["rows"] for site in result.sites])
    batch = result.settings["batch"]
    iterations = range(len(gradients) - last, len(gradients))
    drawn = []
    for j in senders:
        sampler = Sampler(SimpleNamespace(rows=counts[[j]], start=np.zeros(1)), [j], 0, batch, None)
        drawn.append([np.bincount(sampler(k).rows[0], minlength=counts[j]) for k in iterations])
    totals = block_diag(*(np.sum(own, axis=0) for own in drawn))[: len(hints)]
    known = np.vstack([gradients[-last:], *(hint[-last:].sum(axis=0) for hint in hints)])
    solved = np.linalg.lstsq(np.vstack([np.hstack(drawn), totals]), known)[0]
    is_case = solved[:, 0] < 0
    for _ in range(0 if hints else 20):  # again, with each row's residual at each iteration
        scores = iterates(kept)[-last:] @ (solved / solved[:, :1]).T
        solved = np.linalg.lstsq(drawn[0] * (expit(scores) - is_case), known)[0]
    pooled = np.vstack(rows)[:, 1:]
    guesses = solved[:, 1:] / solved[:, :1] * pooled.std(axis=0) + pooled.mean(axis=0)
    truth = np.vstack([rows[j] for j in senders])[:, 1:]
    return int((np.abs(guesses[:, None] - truth).max(axis=2) < 0.5).any(axis=0).sum())


def gradients_on_a_complete_graph(kept, senders):
    """A sender's first message is y + v − v⁻, and everyone knows y, the mean of the last such messages."""
    heard = np.array(kept.mixed[::2])
    y = np.vstack([np.zeros(heard.shape[2]), heard.mean(axis=1)[:-1]])
    x = iterates(kept)
    ridge = kept.result.job["options"]["l2"] * x * (np.arange(x.shape[1]) > 0)
    return np.cumsum(heard[:, senders].sum(axis=1) - len(senders) * y, axis=0) - len(senders) * ridge


def rebuilt_through_masks(kept, sites, neighbour, last):
    others = [j for j in range(4) if j != neighbour]
    hints = [gradients_on_a_complete_graph(kept, [j]) for j in others]
    return rebuilt(gradients_on_a_complete_graph(kept, others), kept, sites, others, last, hints)


def gradients_across_a_ring_of_four(kept, step):
    """Site 2's, from site 0's own messages and the sums of those of sites 1 and 3: just what masks leave."""
    x_sides = x_far = y_far = v = 0
    found = []
    for first, second in zip(kept.mixed[::2], kept.mixed[1::2], strict=True):
        first_sides = first[1] + first[3]
        second_sides = second[1] + second[3]
        y_sides = (x_sides - second_sides) / step
        first_far = (3 * y_sides - first_sides) / 2 - first[0]
        v = v + first_far - y_far
        y_far = (first_far + first_sides) / 3
        second_far = x_far - step * y_far
        x_far = (second_far + second_sides) / 3
        x_sides = (second_sides + 2 * (second[0] + second_far)) / 3
        found.append(v)
    return np.array(found)


@pytest.fixture(scope="module")
def sites():
    return hospitals()


def test_with_no_masks_and_public_batches_a_neighbour_rebuilds_most_swiss_patients(sites):
    kept = Parties(NO_RULES).run(sites, **JOB)
    assert rebuilt(gradients_on_a_complete_graph(kept, [SWISS]), kept, sites, [SWISS], 600) > 80


def test_masks_alone_would_not_do(sites):
    kept = Parties(NO_RULES).run(sites, **JOB, step=1e-5, iterations=1000)
    assert rebuilt_through_masks(kept, sites, 0, 1000) > 300


@pytest.mark.parametrize("options", [{}, {"step": 1e-5}], ids=["default", "still"])
def test_by_default_no_site_rebuilds_anyone(sites, options):
    kept = Parties().run(sites, **JOB, **options)
    for neighbour in range(4):
        assert rebuilt_through_masks(kept, sites, neighbour, 1200) == 0
    # Nor would it with the masks off, as the batches are secret.
    assert rebuilt(gradients_on_a_complete_graph(kept, [SWISS]), kept, sites, [SWISS], 600) == 0


def test_a_ring_of_four_gives_the_opposite_site_away_through_the_masks_so_it_is_refused(sites):
    job = JOB | {"topology": "ring", "step": 1e-4, "iterations": 400}
    kept = Parties(NO_RULES).run(sites, **job)
    assert rebuilt(gradients_across_a_ring_of_four(kept, 1e-4), kept, sites, [SWISS], 400) > 100
    with pytest.raises(
        InputError, match=r"cleveland could isolate the gradient of switzerland.*--topology complete"
    ):
        Parties().run(sites, **job)
    kept = Parties(replace(STANDING, masked_only=False)).run(sites, **job)
    assert rebuilt(gradients_across_a_ring_of_four(kept, 1e-4), kept, sites, [SWISS], 400) == 0


def test_a_batch_of_one_is_a_row_so_the_resolved_batch_is_held_to_the_floor(sites):
    job = JOB | {"iterations": 10, "l2": 0, "missing": "impute"}
    kept = Parties(NO_RULES).run(sites, **job, batch=1)
    gradient = gradients_on_a_complete_graph(kept, [SWISS])[0]
    rows = patients(kept.result, sites)
    pooled = np.vstack(rows)[:, 1:]
    guess = gradient[1:] / gradient[0] * pooled.std(axis=0) + pooled.mean(axis=0)
    assert np.abs(rows[SWISS][:, 1:] - guess).max(axis=1).min() < 1e-6
    with pytest.raises(InputError, match="needs 5 rows to leave it"):
        Parties().run(sites, **job, batch=1)
    assert kept.result.settings["batch"] < Parties(NO_RULES).run(sites, **job).result.settings["batch"] < 20
    assert (
        Parties(replace(STANDING, min_count=20)).run(sites, **job, drop="sex,fbs").result.settings["batch"]
        == 20
    )


def test_sums_run_on_any_graph_and_chebyshev_only_where_it_shows_no_more(sites):
    job = {"target": "num", "positive": "1,2,3,4"}
    assert Parties().run(sites, **job, topology="star").result.status == "converged"
    rng = np.random.default_rng(0)
    eight = {f"s{i}": (rng.normal(size=(30, 2)), rng.normal(size=30)) for i in range(8)}
    assert Parties().run(eight, algorithm="gt", topology="ring", tol=0, iterations=5).result.iterations == 5
    with pytest.raises(InputError, match="plain mixing"):
        Parties().run(eight, algorithm="gt", topology="ring", mixing="chebyshev")
