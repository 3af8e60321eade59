"""The quick tier leaves out marked tests, and fails any other that starts a process."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT

SAMPLES = """
import multiprocessing, os, subprocess, sys
import pytest

def test_nothing():
    pass

def test_subprocess():
    subprocess.run([sys.executable, "-c", ""])

def test_shell():
    os.system("true")

@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker(method):
    worker = multiprocessing.get_context(method).Process(target=int)
    worker.start()
    worker.join()

@pytest.mark.processes
def test_marked():
    os.system("true")
"""


@pytest.mark.processes
@pytest.mark.parametrize(
    ("options", "summary"), [(["--quick"], "5 passed, 1 deselected, 4 errors"), ([], "6 passed in")]
)
def test_only_the_quick_tier_fails_a_test_that_starts_a_process(tmp_path, options, summary):
    shutil.copy(ROOT / "conftest.py", tmp_path)
    (tmp_path / "test_samples.py").write_text(SAMPLES)
    command = [sys.executable, "-m", "pytest", "-q", "--override-ini", "markers=processes", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert summary in done.stdout
