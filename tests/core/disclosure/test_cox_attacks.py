"""What a crafted time or column makes of a Cox model's totals: a row, unless its rule is on."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from gradmesh.inputs.options import job_spec
from gradmesh_core.errors import InputError
from gradmesh_core.jobs.hazards import ranks
from gradmesh_core.objectives.risk_sets import RiskSets
from gradmesh_core.objectives.supervised import square
from parties import Parties, without_rule_on_definitions

SECRETS = [f"x{j}" for j in range(8)]
VICTIM = 7  # a censored row of site b, and the only one whose `key` is 1


def hospitals(rows=120):
    rng = np.random.default_rng(0)
    frames = {}
    for name in "abcd":
        frame = pd.DataFrame(rng.normal(size=(rows, len(SECRETS))), columns=SECRETS)
        frames[name] = frame.assign(
            event=1 - frame.index % 2,
            time=rng.exponential(size=rows) + 0.1,
            key=rng.uniform(2, 3, rows),
            rare=(frame.index % 10 == 7).astype(int),
            large=int(name in "bc"),
        )
        frames[name].loc[0, "time"] = 0.0  # an event, so that a time of 0 is at risk, but hardly
    frames["b"].loc[VICTIM, "key"] = 1
    return frames


def totals(frames, terms=(), **options):
    formula = "~ " + " + ".join([*terms, *SECRETS])
    spec = job_spec({"formula": formula, "time": "t", "event": "event", "iterations": 1, **options})
    with without_rule_on_definitions():
        return Parties().run(frames, **spec.changes())


def likeness(vectors, frames, among):
    """The best cosine with the victim's row, as it differs from the mean of these rows of its site."""
    own = frames["b"][SECRETS]
    row = ((own.loc[VICTIM] - own[among].mean()) / pd.concat(frames.values())[SECRETS].std()).to_numpy()
    return max(abs(v @ row) / np.linalg.norm(v) / np.linalg.norm(row) for v in vectors if v.any())


def first_columns(transcript):
    """Of each Hessian that the root saw, in a model with one more column before the secret ones."""
    size = len(SECRETS) + 1
    return [square(t)[0, 1:] for t in transcript.totals if np.shape(t) == (size * (size + 1) // 2,)]


def without_rule_on_carriers():
    return mock.patch("gradmesh_core.disclosure.carriers.are_too_few", return_value=False)


def without_rule_on_the_hessian():
    return mock.patch("gradmesh_core.disclosure.setup.find_lone_at_risk", lambda *_: iter(()))


def test_a_time_that_leaves_one_row_to_carry_the_gradient_is_refused():
    frames = hospitals()
    crafted = "t = event + (key == 1)"  # the events all tie, and cancel against one another
    with without_rule_on_carriers():
        seen = totals(frames, define=crafted).totals
    gradients = [total for total in seen if np.shape(total) == (len(SECRETS),)]
    assert likeness(gradients, frames, frames["b"].event == 1) > 0.999
    with pytest.raises(InputError, match="under 5 rows would carry the fit"):
        totals(frames, define=crafted)


@pytest.mark.parametrize("guarded", [False, True])
def test_the_check_of_proportional_hazards_is_withheld_if_it_would_show_a_row(guarded):
    """Only site b has a gradient. Its later events are at risk with the victim alone."""
    frames = hospitals(rows=2000)
    late = frames["b"].index % 200 == 0
    for name, frame in frames.items():
        frame["t"] = 1 + late + (frame.key == 1) if name == "b" else frame.event
    with nullcontext() if guarded else without_rule_on_carriers():
        transcript = totals(frames, iterations=100, as_is="t")
    *_, score = (total for total in transcript.totals if np.shape(total) == (len(SECRETS),))
    assert not score.any() if guarded else likeness([score], frames, late) > 0.9
    assert guarded == any("are not checked" in text for text in transcript.result.warnings)
    assert guarded != ("ph_p" in transcript.result.statistics)


CRAFTED = {
    "one row of a level is at risk": ("rare", "t = 1 - rare + (key == 1)", "z = 0"),
    "one row differs from its site": ("C(z)", "t = 1", "z = large - (key == 1)"),
    "the rest of a level leave early": ("rare", "t = time * (1 - rare) + 9 * (key == 1)", "z = 0"),
}


@pytest.mark.parametrize("attack", CRAFTED)
@pytest.mark.parametrize("guarded", [False, True])
def test_a_row_that_is_alone_in_the_hessian_is_left_out(attack, guarded):
    term, *define = CRAFTED[attack]
    frames = hospitals()
    with nullcontext() if guarded else without_rule_on_the_hessian():
        transcript = totals(frames, [term], define=define)
    columns = first_columns(transcript)
    found = likeness(columns, frames, frames["b"].index >= 0) if columns else 0.0
    assert found < 0.9 if guarded else found > 0.95
    assert guarded == any("the sites' rules left out" in text for text in transcript.result.warnings)


@pytest.mark.parametrize("seed", range(10))
def test_the_check_of_proportional_hazards_sets_no_few_events_apart(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(6, 80)
    sets = RiskSets(rng.integers(0, 20, rows), np.ones(rows), np.ones(rows))
    _, sharing = np.unique(ranks(sets, 5)[sets.term_times], return_counts=True)
    assert sharing.min() >= 5
    assert len(sharing) >= rows // 15
