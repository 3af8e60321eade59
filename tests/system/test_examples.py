"""The examples and the snippets of docs/python.md and docs/experiments.md, run as a reader would run them."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from federation import gradmesh, hospitals
from support import ROOT, data


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def example(name, *arguments):
    return python(ROOT / "examples" / name, *arguments)


def test_hospitals():
    assert float(re.search(r"AUC ([\d.]+)", example("hospitals.py", *hospitals().values()))[1]) > 0.85


def test_exact_diffusion_ends_where_tracking_does_in_under_25_lines():
    printed = example("exact_diffusion.py", *hospitals().values())
    own, tracking = re.findall(r"converged: .* objective (.*)>", printed)
    assert own == tracking
    assert len((ROOT / "examples/exact_diffusion.py").read_text().splitlines()) < 25


def test_huber_regression_shrugs_off_wild_targets(tmp_path):
    x = np.linspace(-2, 2, 200)
    table = np.c_[x, 1 + 3 * x + 1000 * (np.arange(200) % 50 == 25)]
    for name, rows in zip("ab", np.split(table, [60]), strict=True):
        np.savetxt(tmp_path / name, rows, delimiter=",", header="x,y")
    weights = example("custom_objective.py", tmp_path / "a", tmp_path / "b").split()[-2:]
    assert list(map(float, weights)) == pytest.approx([1, 3], abs=0.05)


def test_a_papers_figure_takes_under_80_lines(tmp_path):
    script = ROOT / "examples/paper_figure.py"
    assert len(script.read_text().splitlines()) < 80
    # The new method, which is the first line, saves bytes and time at the cost of rounds.
    (tmp_path / "look.py").write_text(
        f"{script.read_text()}\n"
        "assert {row['status'] for row in runs.rows} == {'completed'}\n"
        "for panel in panels:\n"
        "    assert (len(panel.lines), len(panel.collections)) == (4, 4)\n"
        "    print(*(min(x for x, y in line.get_xydata() if y < 2e-4) for line in panel.lines))\n"
    )
    printed = python("look.py", "figure.png", cwd=tmp_path).splitlines()
    by_rounds, by_bytes, by_seconds = np.loadtxt(printed[-3:]).argmin(axis=1)
    assert by_rounds != by_bytes == by_seconds == 0
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def signs_accuracy(seed):
    right, total = re.search(r"(\d+) of (\d+)", example("signs.py", data("traffic-signs"), seed)).groups()
    return int(right) / int(total)


def test_cars_learn_the_signs():
    assert signs_accuracy(0) >= 0.97


@pytest.mark.soak
def test_cars_learn_the_signs_on_other_splits():
    assert np.mean([signs_accuracy(seed) for seed in range(1, 10)]) >= 0.97


def run_snippets(name, folder):
    page = (ROOT / "docs" / name).read_text()
    for path in hospitals().values():
        (folder / path.name).symlink_to(path)
    (folder / "page.py").write_text("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    return page, python("page.py", cwd=folder)


def test_the_snippets_run(tmp_path):
    assert "\nconverged" in run_snippets("python.md", tmp_path)[1]


def test_the_experiments_run_and_the_command_gives_the_same_table(tmp_path):
    page, _ = run_snippets("experiments.md", tmp_path)
    table = (tmp_path / "runs.csv").read_text()
    (tmp_path / "runs.csv").unlink()

    command = re.search(r"(?s)gradmesh sweep processed\S+ (.*?)```", page)[1].replace("\\\n", "")
    assert gradmesh("sweep", *hospitals().values(), *shlex.split(command), cwd=tmp_path).returncode == 0
    assert (tmp_path / "runs.csv").read_text() == table
