"""the resident memory of a standing agent's two processes (Linux), at its peak and while it trains"""

import re
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.harness import HERE, gradmesh, ratio

sys.path.append(str(HERE.parent / "tests" / "helpers"))
from federation import Standing


def run(folder: Path) -> None:
    peak, _ = measure(folder / "npz", jobs.npz_files(folder), *jobs.tracking(3000))
    ratio("reference job from .npz, peak MB", peak, 90, at_most=True)
    files = [jobs.csv_file(folder / f"{site}.csv", *jobs.gaussian(1000, 100, site)) for site in range(8)]
    peak, _ = measure(folder / "csv", files, "--target", "y", *jobs.tracking(3000))
    ratio("reference job from CSV, peak MB", peak, 140, at_most=True)

    files = [jobs.csv_file(folder / f"{site}.csv", *jobs.gaussian(250_000, 50, site)) for site in range(4)]
    peak, training = measure(folder / "tall", files, "--target", "y", "--tol", 0, "--iterations", 30)
    ratio("a 102 MB matrix from CSV, peak MB", peak, 140 + 3 * 102, at_most=True)
    ratio("a 102 MB matrix from CSV, MB while training", training, 140 + 1.5 * 102, at_most=True)

    for rows in (50_000, 200_000):
        rng = np.random.default_rng(0)
        files = [
            jobs.libsvm_file(folder / f"{site}.svm", rng.integers(10**6, size=(rows, 50)), site)
            for site in range(4)
        ]
        job = ["--algorithm", "lbfgs", "--tol", 0, "--iterations", 50]
        peak, _ = measure(folder / f"wide-{rows}", files, *job)
        ratio(f"50 of lbfgs, a million features, {rows:,} rows a site, peak MB", peak, 600, at_most=True)


def measure(folder: Path, files: list[Path], *job: Any) -> tuple[float, float]:
    """The largest agent's peak, and the most that any held once it had passed a check."""
    folder.mkdir()
    with Standing(folder) as federation:
        agents = {f"site-{site}": file for site, file in enumerate(files)}
        federation.add_all(agents, "--parameters-per-row", "100")

        def most(field: str) -> float:
            pairs = ((federation.processes[name], federation.process(name)) for name in agents)
            return max(megabytes(parent.pid, field) + megabytes(child.pid, field) for parent, child in pairs)

        training = 0.0
        outcome = []
        arguments = "submit", *federation.operator, "--agents", len(files), *job
        submitting = threading.Thread(target=lambda: outcome.append(gradmesh(*arguments)))
        submitting.start()
        while submitting.is_alive():
            submitting.join(0.2)
            if any(job.state == "running" and job.measures.values for job in federation.status().jobs):
                training = max(training, most("VmRSS"))
        assert outcome[0]["status"] == "completed"
        return most("VmHWM"), training


def megabytes(pid: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
