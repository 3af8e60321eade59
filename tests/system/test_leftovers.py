"""However `fit` ends, no process stays, and no row or key can be read from its temporary folder."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import gradmesh
from federation import GRADMESH, result_of, until

SECRET = 1234.5678
ENDLESS = ["--algorithm=gt", "--tol=0", "--iterations=100000000", "--quiet"]


@pytest.fixture
def job(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(1234, size=(60, 2))
    rows[0, 0] = SECRET
    np.savetxt(tmp_path / "all.csv", rows, "%.4f", ",", header="dose,outcome", comments="")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return ["fit", str(tmp_path / "all.csv"), "--nodes=3", "--target=outcome"]


@contextlib.contextmanager
def training(command, folder):
    """All the processes of a fit, once its sites have begun."""
    with subprocess.Popen(command) as fit:
        try:
            until(lambda: len(list(folder.glob("gradmesh-*/*/jobs/*/start"))) == 3)
            yield [psutil.Process(fit.pid), *psutil.Process(fit.pid).children(recursive=True)]
        finally:
            fit.kill()


def send(processes, sent):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(sent)


def have_ended(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def test_a_hangup_of_every_process_leaves_nothing(job, tmp_path):
    with training([*GRADMESH, *job, *ENDLESS], tmp_path / "tmp") as processes:
        send(processes, signal.SIGHUP)
        until(lambda: have_ended(processes))
    assert not list((tmp_path / "tmp").iterdir())


def test_killing_every_process_leaves_no_row_or_key_and_the_next_fit_clears_up(job, tmp_path):
    folder = tmp_path / "tmp"
    (folder / "gradmesh-mine").mkdir()
    (folder / "gradmesh-mine" / "lock").touch()
    with training([*GRADMESH, *job, *ENDLESS], folder) as processes:
        result_of(*job)
        assert len(list(folder.glob("gradmesh-*/*/source"))) == 3  # a live federation's folder is spared
        send(processes, signal.SIGSTOP)
        send(processes, signal.SIGKILL)
        until(lambda: have_ended(processes))
    left = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert left and b"PRIVATE KEY" not in left and np.float64(SECRET).tobytes() not in left
    result_of(*job)
    assert [path.name for path in folder.iterdir()] == ["gradmesh-mine"]


def fit_in_python(before, job, nodes):
    code = f"import gradmesh, os, resource\n{before}\n"
    code += f"print(gradmesh.fit([{job[1]!r}], nodes={nodes}, target='outcome', processes=1).rows)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=240)
    assert done.stdout == "60\n", done.stderr


def test_fit_works_in_a_process_with_over_1024_open_files(job):
    limit = "resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))"
    fit_in_python(f"{limit}; [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]", job, nodes=3)


def test_fit_takes_more_open_files_than_a_process_starts_with(job):
    fit_in_python("resource.setrlimit(resource.RLIMIT_NOFILE, (40, 2048))", job, nodes=10)


def test_an_objective_that_ends_its_process_fails_the_fit_at_once():
    class Fatal:
        rows = 1
        start = np.zeros(1)

        def value(self, x):
            os._exit(7)

        def gradient(self, x):
            os._exit(7)

    with pytest.raises(gradmesh.InputError, match="exited with 7 in this job"):
        gradmesh.fit([Fatal(), Fatal()])
