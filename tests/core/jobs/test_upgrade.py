"""Checkpoints that the first release wrote in mid-run, for every method, lead to the answer that it gave."""

import pytest
from numpy.testing import assert_allclose

from gradmesh_core.graphs import build
from gradmesh_core.jobs import kinds
from gradmesh_core.jobs.spec import Spec
from gradmesh_core.protocol.requests import Mix
from gradmesh_core.simulator import drive
from gradmesh_proto import codec
from small_jobs import Logistic
from support import ROOT

RUNS = codec.unpack((ROOT / "tests/stored/runs-1.packed").read_bytes())


def heavy(s, node):
    if s.k == 0:
        s.previous = s.x
    x = (yield Mix(s.x - node.step * node.gradient(s.x))) + 0.3 * (s.x - s.previous)
    s.previous, s.x = s.x, x


@pytest.mark.parametrize("run", RUNS, ids=lambda run: "-".join(map(str, list(run["options"].values())[6:])))
def test_a_checkpoint_of_version_1_resumes(run):
    sites = Logistic().sites
    network = build(list(sites), "ring")
    checks = []
    job = kinds.run(
        Spec.of(run["options"]), network.mesh, sites, methods={"heavy": heavy}, saved=run["state"]
    )
    result = drive(job, network.operator(), checks.append)
    assert len(checks) == len(run["history"]) - 3  # it did not start again
    assert_allclose(result.parameters, run["parameters"], rtol=1e-10)
    assert_allclose(result.trace["objective"], run["history"][:, 5], rtol=1e-10)
