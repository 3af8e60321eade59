"""`gradmesh describe` on the four heart hospitals, as default standing agents."""

import pandas as pd
import pytest

from federation import Standing, gradmesh, result_of
from heart import hospitals, together

pytestmark = pytest.mark.processes


def test_an_analyst_finds_the_swiss_cholesterol_and_mends_it(tmp_path):
    frames = hospitals()
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    with Standing(tmp_path) as federation:
        federation.add_all({name: tmp_path / f"{name}.csv" for name in frames})
        command = ["describe", *federation.operator, "--agents", 4]
        first = gradmesh(*command, "--by", "disease")
        mended = result_of(*command, "--na", "chol=0", "--columns", "chol")
    assert first.returncode == 0, first.stderr
    assert "chol is 0 in all rows, or nearly all, at switzerland" in first.stdout + first.stderr
    assert "0.0 (0.0)" in first.stdout
    chol = together(frames).query("chol > 0").chol
    summaries = pd.DataFrame(mended["summaries"]).set_index("part")
    assert summaries.loc["All", ["count", "mean", "sd"]].tolist() == pytest.approx(
        [len(chol), chol.mean(), chol.std()], abs=1e-9
    )
    assert summaries.missing["switzerland"] == 123
