"""A fit and a study of the four hospitals, on default standing agents, with a delay between every two hosts.

    python benchmarks/latency.py [--round-trip MS] [--runs N]

It needs root, iproute2, vde-switch and vde-wirefilter. Each party is in a network namespace of its own.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))

from federation import HEART_ANSWER, HEART_JOB, until
from namespaces import Network, start_hospitals

FORMULA = ["submit", "--formula", "I(num > 0) ~ age + sex + C(cp) + thalach + exang", "--pad"]
JOBS = {
    "the default fit": ["submit", *HEART_JOB],
    "describe": ["describe"],
    "a formula": FORMULA,
    "the same, with ten folds": [*FORMULA, "--cv", "10"],
    "a spline and a product": [
        "submit",
        "--formula",
        "I(num > 0) ~ bs(age, df=4) + sex*exang + site",
        "--pad",
    ],
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--round-trip", metavar="MS", type=float, default=40)
    parser.add_argument("--runs", metavar="N", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as network:
        operate = start_hospitals(network)
        for host in network.hosts.values():
            network.delay(host, args.round_trip / 4)  # a round trip crosses two hosts' wires, twice each
        until(lambda: operate("doctor").returncode == 0, what="the delayed links")
        trips = [float(trip) for trip in re.findall(r"round trip (\S+) ms", operate("doctor").stdout)]
        print(f"round trips on {len(trips)} links, as doctor measures them: {min(trips)} to {max(trips)} ms")
        for name, command in JOBS.items():
            runs = [timed(operate, command) for _ in range(args.runs)]
            result = runs[0]
            if name == "the default fit":
                assert all(
                    abs(result["coefficients"][key] - value) < 1e-6 for key, value in HEART_ANSWER.items()
                )
            job, whole = (statistics.median(run[key] for run in runs) for key in ("seconds", "whole"))
            print(f"{name:24}{result['rounds']:4} rounds  {job:5.2f} s; the whole command {whole:5.2f} s")


def timed(operate, command):
    began = time.monotonic()
    done = operate(*command, "--agents", "4", "--json")
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout) | {"whole": time.monotonic() - began}


if __name__ == "__main__":
    main()
