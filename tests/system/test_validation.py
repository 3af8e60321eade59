"""`evaluate` and cross-validation on standing agents with the default rules."""

import pytest

import heart
import pooled
from faults import Rig
from gradmesh.inputs.options import job_spec
from gradmesh_core.jobs.stored_model import to_option

FORMULA = "disease ~ age + sex + C(cp) + thalach"


def test_the_heart_hospitals_validate_a_model_and_a_crash_among_the_folds_changes_nothing(tmp_path):
    frames = heart.hospitals()
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    options = job_spec({"formula": FORMULA, "cv": 10, "checkpoint_every": 0}).changes()
    with Rig(tmp_path) as rig:
        rig.add_all({name: tmp_path / f"{name}.csv" for name in frames})
        whole = rig.run(frames, options)
        model = {"kind": "evaluate", "model": to_option(whole)}
        scores = rig.run(frames, model).content
        by_site = rig.run(frames, options, cv="site").cross_validation
        job = rig.caught("va", "sum", 26, frames, options)
        rig.restart("va")
        assert rig.wait(job).cross_validation == whole.cross_validation
    exact = pooled.run(frames, **model).content
    assert scores.pooled.auc == pytest.approx(exact.pooled.auc, abs=0.001)
    for name in frames:
        assert scores.by_site[name].auc == pytest.approx(exact.by_site[name].auc)
        assert by_site.by_site[name].auc == pytest.approx(exact.by_site[name].auc, abs=0.04)
