"""Every experiment tells the real method from a broken one, at one reduced size and the same thresholds."""

import math

import pytest

from gradmesh.reproduce.catalogue import EXPERIMENTS, Experiment
from gradmesh.reproduce.rows import generated_rows
from gradmesh.reproduce.runs import Runner, tuned

CONTROLS = [
    pytest.param(experiment, control, id=f"{name}-{position}")
    for name, experiment in EXPERIMENTS.items()
    for position, control in enumerate(experiment.controls)
]


def claims(experiment, control=None):
    rows = generated_rows(256, mu=0.1)  # a larger penalty keeps so few rows in the big-data regime
    return experiment.run(Runner(rows, small=True, control=control))[1]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_real_method_passes(name):
    found = claims(EXPERIMENTS[name])
    assert found
    assert [claim for claim in found if not claim.holds] == []


@pytest.mark.parametrize(("experiment", "control"), CONTROLS)
def test_the_control_fails_the_claims_that_it_is_aimed_at(experiment, control):
    aimed_at = [claim for claim in claims(experiment, control) if control.breaks in claim.text]
    assert aimed_at
    assert [claim for claim in aimed_at if not claim.fails] == []


def test_ignoring_the_shards_sizes_is_harmless_on_equal_shards():
    """So that control fails for the imbalance, and not for a slip in its recursion."""
    experiment = EXPERIMENTS["unequal"]
    (equal,) = (claim for claim in claims(experiment, *experiment.controls) if "on equal" in claim.text)
    assert equal.holds


def test_an_experiment_needs_a_control():
    with pytest.raises(TypeError, match="control"):
        Experiment(EXPERIMENTS["bound"].run)


@pytest.mark.parametrize("best", [1 / 8, 1, 16])
def test_tuning_finds_the_best_step_on_either_side(best):
    assert tuned(lambda factor: factor / best + best / factor) == 2


def test_tuning_passes_over_a_failed_run_and_reports_that_all_failed():
    assert tuned(lambda factor: math.nan if factor >= 1 else 1 / factor) == 2
    assert math.isnan(tuned(lambda factor: math.nan))
