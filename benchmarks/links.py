"""Five passes over Fashion-MNIST, sorted by label over 8 sites, behind 100 Mbit links with 40 ms round trips.

    python -m benchmarks.links [CONTENDER ...] [--results FOLDER]

It needs root, iproute2 and Debian's dataset-fashion-mnist. Each contender's figures go to a file of its
own, and the table has all that are there: `--table` prints it without running anything. The seconds
run from the first round to the last. PEERS_VENV names the peers' environment, if `make` did not build it.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import fashion
from benchmarks.harness import GRADMESH, HERE, ratio
from benchmarks.peers.training import PASSES, SITES
from benchmarks.wires import ENVIRONMENT, SlowNetwork, wait_for_port
from gradmesh import load
from gradmesh.torch import trained

TARGET = 89.3  # a point under centralized Adam at step 0.003, in as many passes
RESULTS = HERE / "results"
PEERS = Path(os.environ.get("PEERS_VENV", HERE.parent / ".venv-training"))
JOB = ["--agents", SITES, "--objective", "fashion"]
FEWEST_PASSES = 2.5  # with which our defaults reach the target; 2 fall short

# The fewest rounds that reached the target among peers/trials.jsonl.
FEDADAM = {
    "strategy": "FedAdam",
    "rounds": 84,
    "local_step": 0.01,
    "server_step": 0.03,
    "options": {"beta_1": 0.65, "beta_2": 0.7},
    "schedule": [0.25, 0.45],
}
ADAMW = {
    "rounds": 100,  # 90 steps reached it in one process, but not in eight
    "step": 0.025,
    "options": {"betas": [0.7, 0.8], "weight_decay": 0.05},
    "schedule": [0.2, 0.4],
}
POWERSGD = ADAMW | {"rounds": 92, "rank": 48}
# The optimiser that gradmesh uses, to part the method's gain from the system's.
MUON = {"strategy": "Muon", "rounds": 120, "server_step": 0.015, "options": {"momentum": 0.8}}


def flower(settings, network):
    address = f"{network.hub.address}:8080"
    command = [PEERS / "bin/python", "-m", "benchmarks.peers.flower", json.dumps(settings), address]
    server = network.hub.start(command, ENVIRONMENT)
    wait_for_port(network.hub, 8080)
    clients = [site.start([*command, number], ENVIRONMENT) for number, site in enumerate(network.sites)]
    return peer_figures(settings, [server, *clients], network.hub)


def ddp(settings, network):
    address = f"{network.sites[0].address}:29500"
    command = [PEERS / "bin/python", "-m", "benchmarks.peers.ddp", json.dumps(settings), address]
    ranks = [site.start([*command, number], ENVIRONMENT) for number, site in enumerate(network.sites)]
    return peer_figures(settings, ranks, network.sites[0])


def peer_figures(settings, processes, reporter):
    finish(processes)
    line = next(line for line in reporter.log.read_text().splitlines() if line.startswith("{"))
    figures = json.loads(line)
    rounds = figures["round_seconds"]
    return figures | {"settings": settings, "rounds": len(rounds), "seconds": sum(rounds)}


def ours(passes, network):
    """Standing agents with their defaults, so with masks and mutual TLS."""
    job = [*JOB, "--epochs", passes]
    hub = network.hub
    plugin = ["--plugin", "fashion=benchmarks.fashion_site:objective"]
    operator = network.start_federation(
        (site.name, plugin, {"SITE": i}) for i, site in enumerate(network.sites)
    )
    options = [*operator, "--out", "/root/model.json", "--json", "--quiet"]
    submit = [*GRADMESH, "submit", *job, *options]
    began = time.monotonic()
    finish([hub.start(["sh", "-c", '"$@" >/root/result.json', "-", *submit], ENVIRONMENT)])
    whole = time.monotonic() - began
    result = json.loads(hub.file("/root/result.json").read_text())
    accuracy = fashion.accuracy(trained(fashion.network(), load(hub.file("/root/model.json"))))
    return {
        "settings": job,
        "rounds": result["rounds"],
        "seconds": result["seconds"],
        "submit_seconds": whole,
        "accuracy": accuracy,
    }


def finish(processes):
    """Wait for all of them, unless one fails: the others might then wait for ever."""
    while True:
        codes = [process.poll() for process in processes]
        for process, code in zip(processes, codes, strict=True):
            if code:
                raise subprocess.CalledProcessError(code, process.args)
        if None not in codes:
            return
        time.sleep(0.2)


CONTENDERS = {
    "gradmesh": ("gradmesh, five passes", partial(ours, PASSES)),
    "gradmesh-short": ("gradmesh, the fewest passes", partial(ours, FEWEST_PASSES)),
    "flower": ("Flower, FedAdam", partial(flower, FEDADAM)),
    "flower-unthrottled": ("Flower, FedAdam, server unthrottled", partial(flower, FEDADAM)),
    "flower-muon": ("Flower, given Muon", partial(flower, MUON)),
    "ddp-powersgd": ("PyTorch DDP, PowerSGD", partial(ddp, POWERSGD)),
    "ddp": ("PyTorch DDP, no compression", partial(ddp, ADAMW)),
}
SPEED_UPS = {"flower": 10, "ddp-powersgd": 10, "flower-unthrottled": 2}


def measure(name):
    """One contender, on a network of its own.

    The CPU seconds include start-up and the delay's own. The load is the whole machine's, in the last minute.
    """
    mounts = [(path, path, "ro") for path in (fashion.FOLDER, PEERS) if path.exists()]
    cpu_before = cpu_of_children()
    with (
        tempfile.TemporaryDirectory() as folder,
        SlowNetwork(Path(folder), mounts, SITES, throttle_hub=name != "flower-unthrottled") as network,
    ):
        link = network.measure()
        print(f"  {name}: round trip {link['round_trip_ms']:.1f} ms, {link['mbit']:.1f} Mbit/s", flush=True)
        bytes_before = network.bytes_sent()
        try:
            figures = CONTENDERS[name][1](network)
        except BaseException:
            for host in network.hosts.values():
                print(f"-- {host.name}\n{host.log.read_text()[-1500:]}", file=sys.stderr)
            raise
        figures |= link | {"bytes": network.bytes_sent() - bytes_before, "load": os.getloadavg()[0]}
    return figures | {"cpu_seconds": cpu_of_children() - cpu_before}


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_table(results):
    """`steady` is the time at the pace of the quickest tenth of rounds, which a busy CPU slows least."""
    paths = {name: results / f"{name}.json" for name in CONTENDERS}
    found = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    print(f"  {'':36} seconds  steady  rounds      MB  accuracy  CPU seconds  load")
    for name, run in found.items():
        rounds = run.get("round_seconds")
        steady = f"{len(rounds) * statistics.quantiles(rounds, n=10)[0]:.1f}" if rounds else ""
        print(
            f"  {CONTENDERS[name][0]:36} {run['seconds']:7.1f} {steady:>7} {run['rounds']:7} "
            f"{run['bytes'] / 1e6:7.0f} {run['accuracy']:9.2f} {run['cpu_seconds']:12.0f} {run['load']:5.1f}"
            + f"  (under {TARGET}%)"
            * (run["accuracy"] < TARGET)
        )
    found.pop("gradmesh", None)
    own = found.pop("gradmesh-short", None)
    if own and own["accuracy"] < TARGET:
        print(f"  > gradmesh ended under {TARGET}%, so its time does not count: MISSED")
    elif own:
        for name, run in found.items():
            what = f"times sooner than {CONTENDERS[name][0]}"
            if name in SPEED_UPS:
                ratio(what, run["seconds"] / own["seconds"], SPEED_UPS[name])
            else:
                print(f"  > {what}: {run['seconds'] / own['seconds']:.3g}")


def run(results, names=CONTENDERS):
    results.mkdir(parents=True, exist_ok=True)
    for name in names:
        (results / f"{name}.json").write_text(json.dumps(measure(name)))
    print_table(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", metavar="CONTENDER", nargs="*", help=f"{', '.join(CONTENDERS)} (default: all)"
    )
    parser.add_argument("--results", metavar="FOLDER", type=Path, default=RESULTS)
    parser.add_argument("--table", action="store_true", help="only print the figures that are there")
    args = parser.parse_args()
    if unknown := set(args.names) - set(CONTENDERS):
        parser.error(f"there is no contender {unknown.pop()}; choose from {', '.join(CONTENDERS)}")
    run(args.results, [] if args.table else args.names or CONTENDERS)


if __name__ == "__main__":
    main()
