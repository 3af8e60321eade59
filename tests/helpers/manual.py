"""Running the manual's commands as they are typed there."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from federation import free_port
from support import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_as_typed(script, folder, **variables):
    """On free ports. The services that it starts are stopped at its end. Returns what it printed."""
    script = script.replace(":7400", f":{free_port()}").replace(":7480", f":{free_port()}")
    shell = subprocess.Popen(
        ["bash", "-ec", script + "\nkill $(jobs -p); wait"],
        cwd=folder,
        env=os.environ | variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        output, _ = shell.communicate(timeout=180)
    finally:
        if shell.returncode != 0:
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0
    return output
