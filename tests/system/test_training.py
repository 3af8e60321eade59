"""Training a network on real agents, with masks and TLS."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gradmesh
from faults import Rig, bits
from faults import rig as rig
from federation import result_of
from gradmesh_core.jobs.warm_start import name_of
from gradmesh_proto.v1 import link_pb2
from gradmesh_proto.v1.link_pb2 import Frame

SITES = ["a", "b", "c"]
JOB = {"target": "y", "hidden": [24, 24], "compress": "lowrank:2", "holdout": 0.2}
JOB |= {"iterations": 60, "check_every": 10, "checkpoint_every": 0}


def rows(site):
    X = np.random.default_rng(site).normal(site - 1, 2, size=(1200, 3))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("networks")) as rig:
        files = {name: rig.folder / f"{name}.csv" for name in SITES}
        for site, file in enumerate(files.values()):
            np.savetxt(file, np.column_stack(rows(site)), "%.6f", ",", header="u,v,w,y", comments="")
        rig.add_all(files)
        rig.run(SITES, JOB)  # every later job spends rounds on comparing its rows with these
        rig.expected = rig.run(SITES, JOB)
        yield rig


@pytest.mark.parametrize(
    "options", [{}, {"compress": "int8", "topology": "path"}, {"compress": "none"}], ids=str
)
def test_agents_train_as_the_simulator_does(options):
    job = {"hidden": [24, 24], "compress": "lowrank:2", "iterations": 12, "holdout": 0.2} | options
    shards = list(map(rows, range(3)))
    job["init"] = gradmesh.simulate(shards, **job)
    heard = []
    real = gradmesh.fit(shards, callback=heard.append, **job)
    simulated = gradmesh.simulate(shards, **job)
    assert_allclose(real.parameters, simulated.parameters, atol=1e-5)
    assert real.rounds == simulated.rounds
    assert heard[-1]["validation_loss"] == real.trace["validation_loss"][-1]


def test_a_killed_agent_resumes_to_the_same_bits(rig):
    job = rig.caught("b", "checkpoint", 3, SITES, JOB)
    rig.restart("b")
    assert bits(rig.wait(job)) == bits(rig.expected)
    assert any("all sites went back to iteration 20" in event for event in rig.events(job))
    assert rig.expected.holdout["accuracy"] > 0.9


def test_what_a_site_sends_of_its_gradient_is_uniform_noise(rig):
    rig.record("a")
    rig.run(SITES, JOB, compress="int8")
    heard = [(name, data) for name, data in rig.heard("a") if name.startswith("Exchange")]
    frames = [getattr(link_pb2, name).FromString(data).frame for name, data in heard]

    def p_value(kind):
        sent = b"".join(frame.payload for frame in frames if (frame.kind, frame.layout) == (kind, 2))
        assert len(sent) > 50_000
        return stats.chisquare(np.bincount(np.frombuffer(sent, np.uint8), minlength=256)).pvalue

    assert p_value(Frame.KIND_SUM) > 1e-6 > p_value(Frame.KIND_ANSWER)


def test_submit_starts_from_a_model_that_the_sites_trained_and_from_no_other(rig):
    rig.expected.save(file := rig.folder / "first.json")
    job = ["--target", "y", "--hidden", "24,24", "--holdout", "0.2", "--iterations", "1", "--step", "1e-12"]
    again = result_of("submit", *rig.operator, "--agents", 3, *job, "--init", file)
    assert again["holdout"] == pytest.approx(rig.expected.holdout)

    crafted = replace(rig.expected.model, parameters=rig.expected.parameters * 2)
    error = rig.failure(rig.submit(SITES, JOB, init=name_of(replace(rig.expected, model=crafted))))
    assert "it has no copy of the model in --init" in str(error)
