"""Jobs that run side by side still compare their rows with each other's."""

import numpy as np

from faults import Rig
from federation import until

SITES = ["a", "b", "c"]


def test_of_two_jobs_that_start_together_on_rows_that_differ_by_one_the_second_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    files = {name: tmp_path / f"{name}.csv" for name in SITES}
    for file in files.values():
        rows = np.column_stack([rng.uniform(size=60), rng.integers(2, size=60)])
        np.savetxt(file, rows, "%.4g", ",", header="x,y", comments="")

    def has_read_its_data(job):
        return all((rig.state(name) / "jobs" / job / "start").exists() for name in SITES)

    with Rig(tmp_path) as rig:
        rig.add_all(files)
        for relay in rig.inward.values():
            relay.open = False
        first = rig.submit(SITES, target="y")
        until(lambda: has_read_its_data(first))
        with files["b"].open("a") as file:
            file.write("0.5,1\n")
        second = rig.submit(SITES, target="y")
        until(lambda: has_read_its_data(second))
        for relay in rig.inward.values():
            relay.open = True
        assert rig.wait(first).status == "converged"
        assert f"job {first}" in str(rig.failure(second))
