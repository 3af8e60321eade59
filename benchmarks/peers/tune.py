"""Try the peers' settings in one process, with no network: a JSON object a line in, its accuracy out.

    .venv-training/bin/python -m benchmarks.peers.tune <benchmarks/peers/trials.jsonl

The trials are those from which the settings in links.py were chosen.
"""

import json
import sys

import torch
from flwr.common import parameters_to_ndarrays
from torch import distributed

from benchmarks import fashion
from benchmarks.peers import ddp, flower
from benchmarks.peers.training import SITES, batches


class Everyone:
    """As much of Flower's client manager as a strategy needs, to choose every site."""

    def __init__(self, clients):
        self.clients = clients

    def num_available(self):
        return len(self.clients)

    def sample(self, num_clients, min_num_clients):
        return self.clients


def try_flower(settings, shards):
    clients = Everyone([flower.Site(settings, shard, site).to_client() for site, shard in enumerate(shards)])
    strategy = flower.build_strategy(settings)
    parameters = strategy.initialize_parameters(clients)
    for server_round in range(1, settings["rounds"] + 1):
        orders = strategy.configure_fit(server_round, parameters, clients)
        results = [(client, client.fit(order)) for client, order in orders]
        parameters, _ = strategy.aggregate_fit(server_round, results, [])
    return flower.set_weights(fashion.network(), parameters_to_ndarrays(parameters))


def try_ddp(settings, shards):
    """PowerSGD and its error feedback are linear, so one rank with all sites' batches does as eight do."""
    seed = settings.get("seed", 0)
    sites = [batches(shard, settings["rounds"], site, seed) for site, shard in enumerate(shards)]
    pooled = (map(torch.cat, zip(*step, strict=True)) for step in zip(*sites, strict=True))
    return ddp.train(settings, pooled)[0]


def main():
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a run that diverges would crawl otherwise
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    shards = fashion.shards("label", SITES)
    for line in sys.stdin:
        settings = json.loads(line)
        module = (try_flower if "strategy" in settings else try_ddp)(settings, shards)
        print(f"{fashion.accuracy(module):.2f}  {json.dumps(settings)}", flush=True)


if __name__ == "__main__":
    main()
