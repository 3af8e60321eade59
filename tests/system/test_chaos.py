"""Seeded faults on real processes. Whatever happens, a job ends with the bits of an undisturbed run."""

import random
import time
from collections import Counter
from functools import cache

import pytest

from faults import HEART, Rig, bits
from faults import rig as rig
from federation import hospitals

SITES = ["cleveland", "hungarian", "switzerland"]
# Each runs for 21 checks or more, and saves at every one. No schedule here lets that many pass its traps.
GOSSIP = {"iterations": 200, "check_every": 10}
JOBS = {
    "gt": GOSSIP | {"topology": "path"},
    "gt-saga": GOSSIP | {"topology": "directed-ring"},
    "gt-sarah": GOSSIP,
    "newton": {"iterations": 21, "topology": "path"},
    "lbfgs": {"iterations": 21},
}
MOST_SKIPPED = {"prepare": 0, "set-up": 15, "round": 50, "sum": 5, "checkpoint": 2}


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("chaos")) as rig:
        # The path and the one-way ring need this. Their senders still mask wherever a listener has two.
        rig.add_all({name: hospitals()[name] for name in SITES}, "--no-masked-only")
        rig.run(SITES, HEART)  # later jobs compare their rows with this one's, which takes rounds of its own
        yield rig


def submit(rig, algorithm):
    return rig.submit(SITES, HEART, JOBS[algorithm], algorithm=algorithm, tol=0, checkpoint_every=0)


@cache
def undisturbed(rig, algorithm):
    return bits(rig.wait(submit(rig, algorithm)))


def survive(rig, algorithm, schedule, rng, pauses=(0.2,)):
    """Each (phase, fault, victim) strikes while a site is held in that phase: the victim, if it is a site."""
    expected = undisturbed(rig, algorithm)
    held = [victim if victim in SITES else rng.choice(SITES) for _, _, victim in schedule]
    traps = [
        (site, phase, rng.randint(0, MOST_SKIPPED[phase]))
        for site, (phase, *_) in zip(held, schedule, strict=True)
    ]
    rig.arm(*traps.pop(0))
    job = submit(rig, algorithm)
    for site, (_, fault, victim) in zip(held, schedule, strict=True):
        rig.sprung(site)
        victim = rng.choice([name for name in SITES if name != site]) if victim == "another" else victim
        if fault == "kill":
            rig.kill(victim)
        elif fault == "stop":
            rig.freeze(victim)
        else:
            for relay in rig.control.values() if victim == "hub" else rig.inward.values():
                relay.cut()
        if traps:
            rig.arm(*traps.pop(0))
        if victim != site or fault == "cut":
            rig.thaw(site)
        if fault == "kill":
            rig.start(victim)
        elif fault == "stop":
            time.sleep(rng.choice(pauses))
            rig.thaw(victim)
    assert bits(rig.wait(job)) == expected, (algorithm, schedule)
    return job


# fmt: off
SHORT_SET = {
    "gt": [("set-up", "cut", "hungarian"), ("checkpoint", "stop", "hub"), ("round", "kill", "hungarian"),
           ("round", "cut", "cleveland")],
    "gt-saga": [("round", "cut", "switzerland"), ("sum", "stop", "another"),
                ("checkpoint", "kill", "cleveland"), ("prepare", "cut", "hub")],
    "gt-sarah": [("set-up", "kill", "hub"), ("round", "stop", "cleveland"), ("sum", "cut", "hungarian"),
                 ("checkpoint", "kill", "another")],
    "newton": [("checkpoint", "cut", "hub"), ("sum", "cut", "cleveland"), ("sum", "kill", "hungarian")],
    "lbfgs": [("checkpoint", "stop", "switzerland"), ("checkpoint", "cut", "cleveland"),
              ("sum", "kill", "cleveland"), ("set-up", "stop", "another")],
}
# fmt: on


@pytest.mark.parametrize("algorithm", JOBS)
def test_faults_change_no_bit(rig, algorithm):
    job = survive(rig, algorithm, SHORT_SET[algorithm], random.Random(algorithm))
    assert any(text.startswith("all sites went back to") for text in rig.events(job))


def test_row_17_random_delays_change_no_bit(rig):
    expected = undisturbed(rig, "gt-sarah")
    for relay in rig.relays():
        relay.most_delay = 0.002
    assert bits(rig.wait(submit(rig, "gt-sarah"))) == expected


def draw(rng, algorithm, length):
    """Set-up happens at a job's start, and again after a site's death."""
    schedule, setting_up = [], True
    for _ in range(length):
        phases = ["sum", "checkpoint", *["round"] * algorithm.startswith("gt")]
        phase = rng.choice(["prepare", "set-up", "set-up", *phases] if setting_up else phases)
        fault, victim = (
            rng.choice(["kill", "kill", "stop", "cut"]),
            rng.choice([*SITES, "another", "hub", "hub"]),
        )
        schedule.append((phase, fault, victim))
        setting_up = fault == "kill" and victim != "hub"
    return schedule


@pytest.mark.soak
def test_a_hundred_faults_change_no_bit(rig):
    """One freeze in three outlasts the keepalive, so that the frozen service loses all its connections."""
    rng, survived = random.Random(100), Counter()
    for algorithm in [*JOBS] * 5:
        schedule = draw(rng, algorithm, 4)
        survive(rig, algorithm, schedule, rng, pauses=(0.2, 1, 13))
        survived.update(word for phase, fault, victim in schedule for word in ("all", phase, fault, victim))
    print("survived:", dict(survived))
    assert survived["all"] == 100
