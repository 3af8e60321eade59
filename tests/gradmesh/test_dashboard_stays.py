"""`fit --dashboard` on a terminal keeps the page up, however the job ends."""

import json
import os
import pty
import re
import signal
import subprocess

import pytest

from federation import GRADMESH, HEART_JOB, hospitals
from fetching import get

pytestmark = pytest.mark.processes


@pytest.mark.parametrize(
    ("options", "state", "said", "code"),
    [
        ([], "converged", "converged", 0),
        (["--algorithm", "gt", "--step", "1e5"], "diverged", "give a smaller --step", 3),
        (["--drop", "absent"], "failed", "no site has a column", 2),
    ],
)
def test_the_page_stays_until_ctrl_c_and_the_exit_code_is_the_jobs(options, state, said, code):
    ours, terminal = pty.openpty()
    command = [*GRADMESH, "fit", *hospitals().values(), *HEART_JOB, "--dashboard", "--quiet", *options]
    with (
        open(ours, errors="replace") as screen,
        subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as fit,
    ):
        os.close(terminal)
        try:
            shown = ""
            while not (link := re.search(r"stays at http://(\S+)/\?token=(\S+) until", shown)):
                shown += screen.readline()  # raises if the command has exited
            assert said in shown
            address, token = link.groups()
            now = get(address, "/data/now", Authorization=f"Bearer {token}").body
            assert [job["state"] for job in json.loads(now)["jobs"]] == [state]
        finally:
            fit.send_signal(signal.SIGINT)
        assert fit.wait(60) == code
