"""Simulated seconds against those of real agents, on jobs that slow links bound.

    python -m benchmarks.clock [JOB ...]

It needs root and iproute2. Each agent is in a network namespace of its own, with masks and mutual TLS.
It fails if a simulated time is more than 25% from the real one.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gradmesh
from benchmarks.harness import GRADMESH
from benchmarks.wires import ENVIRONMENT, SlowNetwork
from gradmesh_core.jobs.link_options import at_sites, bit_rate, by_site, seconds
from gradmesh_core.jobs.split import numbered_sites

SITES = numbered_sites(4)
ROWS = 300  # at each site
COLUMNS = 60
TOLERANCE = 0.25


class Job(NamedTuple):
    latency: str
    bandwidth: str
    options: dict


def gossip(topology, iterations, **options):
    return {"algorithm": "gt", "topology": topology, "iterations": iterations, "tol": 0} | options


def large(topology, iterations, dimension):
    return gossip(topology, iterations, objective="pl", dimension=dimension, step=0.01)


TABLE = {"target": "y"}
JOBS = {
    "gt-latency": Job("40ms", "100M", gossip("ring", 40, **TABLE)),
    "gt-bandwidth": Job("2ms", "4M", large("ring", 20, 2000)),
    "gt-all-reduce": Job("2ms", "4M", large("complete", 20, 4000)),
    "gt-topk": Job("2ms", "1M", large("ring", 20, 2000) | {"compress": "topk:0.1"}),
    "gt-one-peer": Job("10ms", "4M", large("one-peer", 30, 2000)),
    "gt-far-site": Job("5ms,site-2=50ms", "100M", gossip("ring", 40, **TABLE)),
    "gt-thin-site": Job("5ms", "100M,site-2=4M", large("ring", 20, 2000)),
    "lbfgs-latency": Job("40ms", "100M", TABLE | {"algorithm": "lbfgs", "topology": "path"}),
    "newton-bandwidth": Job("2ms", "1M", TABLE | {"algorithm": "newton", "topology": "path"}),
    "newton-slow-site": Job("5ms,site-4=50ms", "100M,site-4=1M", TABLE | {"algorithm": "newton"}),
}


def write_tables(folder):
    random = np.random.default_rng(0)
    truth = random.normal(size=COLUMNS) / COLUMNS**0.5
    header = ",".join([*(f"x{column}" for column in range(COLUMNS)), "y"])
    tables = {site: folder / f"{site}.csv" for site in SITES}
    for path in tables.values():
        X = random.normal(size=(ROWS, COLUMNS))
        y = X @ truth + random.logistic(size=ROWS) > 0
        np.savetxt(path, np.c_[X, y], "%.4f", ",", header=header, comments="")
    return tables


def start_agents(network, tables):
    """Returns a function from a job's options to its result."""
    hub = network.hub
    for name, site in zip(SITES, network.sites, strict=True):
        site.file("/root/rows.csv").write_bytes(tables[name].read_bytes())
    # The simulator has no site's rules, which would add rounds to set-up and refuse a ring of four.
    own = ["--data", "/root/rows.csv", "--min-count", 1, "--no-masked-only"]
    operator = network.start_federation((name, own, {}) for name in SITES)
    submit = [*GRADMESH, "submit", *operator, "--agents", len(SITES)]

    def run(options):
        flags = [f"--{name}={value}" for name, value in options.items()]
        return json.loads(hub.run([*submit, *flags, "--json", "--quiet"], ENVIRONMENT).stdout)

    return run


def simulate(job, tables):
    sites = {"nodes": len(SITES)} if "objective" in job.options else {"shards": tables}
    return gradmesh.simulate(**sites, **job.options, latency=job.latency, bandwidth=job.bandwidth)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", metavar="JOB", nargs="*", help=f"{', '.join(JOBS)} (default: all)")
    names = parser.parse_args().names or JOBS
    if unknown := set(names) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}; choose from {', '.join(JOBS)}")
    missed = []
    with (
        tempfile.TemporaryDirectory() as folder,
        SlowNetwork(Path(folder), [], len(SITES), throttle_hub=False) as network,
    ):
        tables = write_tables(Path(folder))
        run = start_agents(network, tables)
        print(f"{'job':18}{'latency':17}{'bandwidth':16}simulated s  real s  difference  load")
        for name in names:
            job = JOBS[name]
            network.set_links(
                at_sites("latency", by_site(seconds)(job.latency), SITES, 0),
                at_sites("bandwidth", by_site(bit_rate)(job.bandwidth), SITES, 0),
            )
            real = run(job.options)["seconds"]
            simulated = simulate(job, tables).simulated_seconds
            difference = simulated / real - 1
            print(
                f"{name:18}{job.latency:17}{job.bandwidth:16}{simulated:11.2f}{real:8.2f}{difference:+12.0%}"
                f"{os.getloadavg()[0]:6.1f}",
                flush=True,
            )
            if abs(difference) > TOLERANCE:
                missed.append(name)
    if missed:
        sys.exit(f"more than {TOLERANCE:.0%} apart: {', '.join(missed)}")


if __name__ == "__main__":
    main()
