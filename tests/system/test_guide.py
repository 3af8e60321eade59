"""The guide's commands, as typed; and the reference against the code."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from federation import HEART_ANSWER, hospitals
from gradmesh.cli import parser
from gradmesh_core.jobs.spec import Spec
from manual import blocks, run_as_typed
from pooled import pooled
from support import ROOT


def test_the_guide_fits_locally_and_then_twice_on_standing_agents(tmp_path):
    for name, file in hospitals().items():
        shutil.copy(file, tmp_path / f"{name}.csv")
    output = run_as_typed("\n".join(blocks("guide.md", "sh")), tmp_path)
    assert re.search(r"switzerland +idle", output)
    models = {path.stem: json.loads(path.read_text())["coefficients"] for path in tmp_path.glob("*.json")}
    assert models["model"] == pytest.approx(HEART_ANSWER, abs=1e-6)
    assert models["tracked"] == pytest.approx(HEART_ANSWER, abs=1e-6)
    rows = pd.concat(pd.read_csv(file, na_values="?", skipinitialspace=True) for file in hospitals().values())
    rows = rows.drop(columns=["num", "slope", "ca", "thal"]).dropna()
    y = rows.pop("thalach").to_numpy()
    np.testing.assert_allclose(list(models["pulse"].values()), pooled("linear", rows.to_numpy(), y))
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 200


def test_the_reference_has_every_command_and_job_option():
    reference = (ROOT / "docs/reference.md").read_text()
    assert all(f"`{name}" in reference for name in parser()._subparsers._group_actions[0].choices)
    assert [item.name for item in Spec.options() if item.metadata["help"] not in reference] == []


def test_every_link_between_the_docs_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
