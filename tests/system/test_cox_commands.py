"""A Cox model through the real commands and agents."""

import io

import numpy as np
import pandas as pd
import pytest

import followup
from federation import gradmesh
from gradmesh_core.jobs.result import Result


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore:::lifelines")
def test_fit_matches_lifelines_on_masked_sums_and_predict_gives_the_relative_hazard(tmp_path):
    frame = followup.gbsg2()
    files = []
    for name, rows in followup.sites(frame).items():
        files.append(tmp_path / f"{name}.csv")
        rows.to_csv(files[-1], index=False)
    done = gradmesh("fit", *files, "--time", "time", "--event", "event", "--out", tmp_path / "model.json")
    assert done.returncode == 0, done.stderr
    result = Result.load(tmp_path / "model.json")
    names = result.model.encoding.names()
    truth = followup.by_lifelines(frame)
    np.testing.assert_allclose(result.parameters, truth.params_[names], rtol=1e-6)
    np.testing.assert_allclose(result.std_errors, truth.standard_errors_[names], rtol=1e-6)

    predicted = pd.read_csv(io.StringIO(gradmesh("predict", tmp_path / "model.json", files[0]).stdout))
    rows = followup.with_indicators(frame)[frame.site == 0]
    np.testing.assert_allclose(
        predicted.relative_hazard, np.exp(rows[names] @ truth.params_[names]), rtol=1e-6
    )
