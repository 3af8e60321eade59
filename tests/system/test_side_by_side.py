"""A short job does not wait for a long one, and the long one's bits do not change."""

import sys

import numpy as np
import pytest

from faults import FOR_EVER, Rig, bits
from faults import rig as rig
from federation import gradmesh, until

SITES = ["a", "b", "c"]
NEWTON = {"target": "y"}
CHECKS = {"check_every": 10, "checkpoint_every": 0}
LONG = {
    "gossip": NEWTON | CHECKS | {"algorithm": "gt-saga", "tol": 0, "iterations": 400},
    "network": NEWTON | CHECKS | {"hidden": [8], "compress": "lowrank:2", "iterations": 200},
}
# An orchestrator whose trials end at an iteration, and not after a minute.
BRIEF_TRIALS = """
from gradmesh.cli import main
from gradmesh_orchestrator import turns
turns.trial_is_over = lambda running: running.job.measures.get("iteration", 0) >= 30
main()
"""


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("side-by-side")) as rig:
        command = rig.commands["hub"]
        rig.commands["hub"] = [sys.executable, "-c", BRIEF_TRIALS, *command[command.index("orchestrator") :]]
        rig.restart("hub")
        files = {name: rig.folder / f"{name}.csv" for name in SITES}
        for site, file in enumerate(files.values()):
            X = np.random.default_rng(site).normal(size=(400, 3))
            rows = np.column_stack([X, X[:, 0] + X[:, 1] * X[:, 2] > 0])
            np.savetxt(file, rows, "%.6f", ",", header="u,v,w,y", comments="")
        rig.add_all(files)
        # A job spends rounds on comparing its rows with all earlier ones, so each kind runs once beforehand.
        rig.table = rig.run(SITES, kind="describe")
        rig.newton = rig.run(SITES, NEWTON)
        rig.expected = {name: rig.run(SITES, options) for name, options in LONG.items()}
        yield rig


def delay_links(rig, seconds):
    """So that a job of a few hundred iterations lasts as long as the test needs."""
    for relay in rig.inward.values():
        relay.most_delay = seconds


@pytest.mark.parametrize("kind", LONG)
def test_table_one_and_a_newton_fit_end_while_a_long_job_trains_to_the_same_bits(rig, kind):
    delay_links(rig, 0.05)
    long = rig.training(rig.submit(SITES, LONG[kind]))
    table = rig.submit(SITES, kind="describe")
    newton = rig.submit(SITES, NEWTON)
    assert rig.wait(table).content == rig.table.content
    assert rig.wait(newton).coefficients == rig.newton.coefficients
    assert rig.job(long).state == "running"
    delay_links(rig, 0)
    assert bits(rig.wait(long)) == bits(rig.expected[kind])
    assert not any("went back" in text for text in rig.events(long))


def test_table_one_does_not_wait_for_the_next_check(rig):
    long = rig.submit(SITES, NEWTON, FOR_EVER, check_every=10**9)
    until(lambda: rig.job(long).measures.values, what="its first check")
    assert "1,200" in gradmesh("describe", *rig.operator, "--agents", 3, check=True).stdout
    assert rig.job(long).state == "running"


@pytest.mark.parametrize("kind", LONG)
def test_a_second_long_job_is_paused_and_goes_on_to_the_same_bits(rig, kind):
    night = rig.training(rig.submit(SITES, NEWTON, FOR_EVER))
    delay_links(rig, 0.03)
    second = rig.submit(SITES, LONG[kind])
    until(lambda: rig.job(second).state == "paused", what="the pause")
    delay_links(rig, 0)
    rig.restart("hub")
    until(lambda: rig.job(second).message == f"goes on after job {night}", what="the sites to return")
    assert "paused" in gradmesh("status", *rig.operator, second).stdout
    rig.connection.cancel(night)
    assert bits(rig.wait(second)) == bits(rig.expected[kind])
    (rollback,) = [text for text in rig.events(second) if "went back" in text]
    assert int(rollback.split()[-1]) >= 20
