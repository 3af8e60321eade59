"""The stopping rule alone, on scripted readings."""

import math
from dataclasses import replace

import pytest

from gradmesh_core.methods.gossip.stopping import MAX_BACK_OFFS, Reading, StoppingRule

RULE = StoppingRule(
    iterations=100_000, tol=1e-8, exact=True, noisy=False, mixes=True, adaptive=True, may_give_up=True,
    memory=10, scale=1.0, eps=2e-16,
)  # fmt: skip


def verdicts(readings, every=10, **changes):
    """Each reading is (objective, error, motion). The run starts at an objective of 1."""
    rule = replace(RULE, **changes)
    history = rule.init(1.0)
    checks = enumerate([(1.0, 1.0, 0.0), *readings])
    return [rule.update(history, Reading(every * i, *reading, momentum=0.0)) for i, reading in checks][1:]


def test_a_run_that_falls_goes_on_until_it_is_accurate():
    assert verdicts([(0.5, 0.1, 0.1), (0.6, 0.01, 0.1), (0.4, 1e-9, 0)]) == ["better", "go", "converged"]


@pytest.mark.parametrize("objective", [2.5, math.nan, math.inf])
def test_a_blow_up_restarts_our_own_step_only_so_often(objective):
    assert verdicts([(objective, 1, 1)] * (MAX_BACK_OFFS + 1)) == ["restart"] * MAX_BACK_OFFS + ["diverged"]


def test_the_users_step_may_rise_a_while_but_must_not_end_high():
    assert verdicts([(50, 1, 1)] * 2, adaptive=False, iterations=20) == ["go", "diverged"]
    assert (
        verdicts([(50, 1, 1)] * 2, adaptive=False, iterations=20, mixes=False, exact=False)[-1] == "completed"
    )


def test_a_swing_halves_our_step_and_ends_the_users():
    swing = [(0.5, 0.1, 0.1)] * 28
    assert verdicts(swing).index("slow_down") == 5
    assert verdicts(swing, adaptive=False).index("diverged") == 26
    assert set(verdicts(swing, noisy=True, exact=False)) == {"better", "go"}


def test_a_run_at_rest_short_of_its_tolerance_has_not_converged():
    assert verdicts([(0.5, 1e-7, 0)] * 27, adaptive=False)[-2:] == ["go", "not_converged"]


@pytest.mark.parametrize(("changes", "status"), [({}, "not_converged"), ({"tol": 0}, "completed")])
def test_the_budgets_end(changes, status):
    assert verdicts([(0.5, 0.1, 0.1)], iterations=10, **changes) == [status]


def test_a_long_run_that_gave_back_its_gain_has_diverged():
    readings = [(0.1, 0.01, 0.1), (0.5, 0.2, 0.1)]
    assert verdicts(readings, every=200, iterations=400, tol=0) == ["better", "diverged"]


def test_a_slow_run_is_given_up_only_if_the_budget_is_ours():
    slow = [(0.5 - i / 100, 0.1 - i / 1000, 0.1) for i in range(4)]
    assert verdicts(slow, every=1000) == ["better"] * 3 + ["not_converged"]
    assert verdicts(slow, every=1000, may_give_up=False) == ["better"] * 4
