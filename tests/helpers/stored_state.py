"""`python tests/helpers/stored_state.py FOLDER` keeps the state of a federation that was killed in mid-job.

Run it once for each new version of the checkpoint or the orchestrator's format, and commit the folder.
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from faults import Rig
from federation import TWO_SITES
from gradmesh_orchestrator.store import Store

SITES = ["north", "south"]
JOB = {"target": "y", "algorithm": "gt-saga", "check_every": 20, "checkpoint_every": 0}


def keep(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for name in SITES:
        x = rng.integers(0, 10, (60, 2))
        rows = np.column_stack([x, x @ [2, -1] + rng.normal(size=60)])
        np.savetxt(folder / f"{name}.csv", rows, "%.3g", ",", header="a,b,y", comments="")
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
        rig.add_all({name: folder / f"{name}.csv" for name in SITES}, *TWO_SITES)
        rig.run(SITES, target="y")
        rig.caught("north", "round", 2 * 25, SITES, JOB)
        for name in rig.processes:
            rig.kill(name)
        for name in SITES:
            shutil.copytree(rig.state(name) / "jobs", folder / f"{name}-state" / "jobs")
        (folder / "hub-state").mkdir()
        with closing(Store(rig.state("hub"))) as store:
            # The authority is not kept, so the half-done job can resume only as an unsigned one.
            store.save(replace(store.unfinished()[0], signed="", commitments={}))
        with closing(sqlite3.connect(rig.state("hub") / "orchestrator.sqlite")) as database:
            database.execute("VACUUM INTO ?", [str(folder / "hub-state" / "orchestrator.sqlite")])


if __name__ == "__main__":
    keep(Path(sys.argv[1]).resolve())
