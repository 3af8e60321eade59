"""The default fit of the four hospitals, with a delay between every two hosts.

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
        seconds = []
        for _ in range(args.runs):
            began = time.monotonic()
            done = operate("submit", "--agents", "4", *HEART_JOB, "--json")
            if done.returncode:
                sys.exit(done.stderr)
            whole = time.monotonic() - began
            result = json.loads(done.stdout)
            error = max(abs(result["coefficients"][name] - value) for name, value in HEART_ANSWER.items())
            seconds.append(result["seconds"])
            print(
                f"{result['algorithm']}: {result['rounds']} rounds in {result['seconds']:.2f} s "
                f"(all of `submit`: {whole:.2f} s); {error:.0e} from the pooled coefficients"
            )
        print(f"median training time: {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
