"""the reference job, in iterations a second, with set-up, checks, masks and checkpoints counted"""

import os
import shutil
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import jobs
from benchmarks.harness import gradmesh, medians, mpi, ratio
from gradmesh.cli import parser
from gradmesh.cli.arguments import job_options
from gradmesh.local.launcher import LocalFederation
from gradmesh_core.jobs.spec import Spec

ITERATIONS = 5000
SHORT = 1500  # iterations, in which set-up weighs more


def run(folder: Path) -> None:
    files = jobs.npz_files(folder)
    points = []

    def ours(*options: Any) -> float:
        result = gradmesh("fit", *files, *jobs.tracking(ITERATIONS), *options)
        points.append(list(result["coefficients"].values()))
        return ITERATIONS / result["seconds"]

    def bare(processes: int, tuned: bool = True) -> float:
        found = jobs.bare(files, processes, ITERATIONS, tuned=tuned)
        points.append(found["point"])
        return ITERATIONS / found["seconds"]

    def peer(method: str) -> float:
        found = mpi(method, files, step=jobs.STEP, ridge=jobs.L2, iterations=ITERATIONS)
        points.append(np.mean(found["points"], axis=0))
        return ITERATIONS / found["seconds"]

    def with_dashboard(browser: bool) -> float:
        """The page is open, and drawn, before the job starts."""
        spec = Spec.of(job_options(parser().parse_args(["fit", *map(str, jobs.tracking(ITERATIONS))])))
        with LocalFederation() as federation, ExitStack() as stack:
            federation.start({file.stem: file for file in files}, http="127.0.0.1:0")
            url = str(federation.dashboard)
            ended = threading.Event()
            if browser:
                chromium = stack.enter_context(sync_playwright()).chromium
                page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.goto(url)
            federation.run(replace(spec, iterations=1000))
            if browser:  # loading the charts' script is no cost of staying open
                page.wait_for_selector(".js-plotly-plot")
                page.wait_for_timeout(3000)
            paths = ["metrics"] if browser else ["metrics", "data/now"]
            polling = stack.enter_context(ThreadPoolExecutor()).submit(poll, url, paths, ended)
            stack.callback(ended.set)
            seconds = federation.run(spec).seconds
        polling.result()
        return ITERATIONS / seconds

    contenders = {
        "gradmesh, default processes": ours,
        "gradmesh, one process an agent": lambda: ours("--processes", 8),
        "DISROPT": lambda: peer("disropt"),
        "bare exchange, one process a node": lambda: bare(8),
        "bare exchange, default processes": lambda: bare(min(8, os.cpu_count() or 1)),
        "hand-written MPI loop, TCP, no TLS": lambda: peer("loop"),
        "gradmesh, no checkpoints and two checks": lambda: ours(
            "--checkpoint-every", 1e6, "--check-every", 10**6
        ),
        "gradmesh, scraped, and polled as by a dashboard": lambda: with_dashboard(browser=False),
        "gradmesh, scraped, with Chromium on the same cores": lambda: with_dashboard(browser=True),
        "bare exchange, one process a node, default scheduling": lambda: bare(8, tuned=False),
    }
    default, separate, disropt, limit, _, _, unchecked, polled, browsed, untuned = medians(
        contenders, "/s"
    ).values()
    assert np.ptp(points, axis=0).max() < 1e-6, "the contenders did not solve the same problem"
    ratio("default processes, over DISROPT", default / disropt, 2)
    ratio("one process an agent, over DISROPT", separate / disropt, 1.5)
    ratio("one process an agent, over the bare exchange", separate / limit, 0.85)
    ratio("the same, where that has the default scheduling", separate / untuned, 0.85)
    ratio("cost of masked checks and checkpoints, %", 100 * (unchecked / default - 1), 10, at_most=True)
    ratio("cost of serving the dashboard and a scrape, %", 100 * (default / polled - 1), 5, at_most=True)
    ratio("the same, with the browser's own work, %", 100 * (default / browsed - 1), 5, at_most=True)
    short_run(files)


def short_run(files: list[Path]) -> None:
    def ours(*options: Any) -> float:
        return SHORT / gradmesh("fit", *files, *jobs.tracking(SHORT), *options)["seconds"]

    def peer() -> float:
        return SHORT / mpi("disropt", files, step=jobs.STEP, ridge=jobs.L2, iterations=SHORT)["seconds"]

    contenders = {
        f"gradmesh, default processes, {SHORT} iterations": ours,
        "gradmesh, one process an agent": lambda: ours("--processes", 8),
        "DISROPT": peer,
    }
    default, separate, disropt = medians(contenders, "/s").values()
    ratio("default processes, over DISROPT", default / disropt, 2)
    ratio("one process an agent, over DISROPT", separate / disropt, 1.5)


def poll(url: str, paths: list[str], ended: threading.Event) -> None:
    front, _, token = url.partition("?token=")
    headers = {"Authorization": f"Bearer {token}"}
    while not ended.wait(1):
        for path in paths:
            urllib.request.urlopen(urllib.request.Request(front + path, headers=headers)).read()
