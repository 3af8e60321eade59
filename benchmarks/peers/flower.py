"""Flower's server or one of its clients, over gRPC. The server prints the outcome.

Arguments: JSON settings; the server's address; for a client, its site's number.

`start_server` is Flower's older entry point and its quicker one: it pushes over one open stream a client,
where SuperNodes poll. There is no TLS, and no evaluation before the end.
"""

import json
import sys
import time

import flwr
import numpy as np
import torch
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server.strategy import FedAdam, FedAvg, FedAvgM, FedProx
from torch.nn.functional import cross_entropy

from benchmarks import fashion
from benchmarks.peers.training import SITES, batches, schedule


def weights(module):
    return [p.detach().numpy().copy() for p in module.parameters()]


def set_weights(module, arrays):
    for p, array in zip(module.parameters(), arrays, strict=True):
        p.data.copy_(torch.from_numpy(array))
    return module


class Site(flwr.client.NumPyClient):
    """Takes `local_steps` steps of SGD a round. For Muon, it returns one batch's gradient."""

    def __init__(self, settings, shard, site):
        self.sends_gradient = settings["strategy"] == "Muon"
        self.steps = settings.get("local_steps", 1)
        self.rows = len(shard[1])
        self.batches = batches(shard, settings["rounds"] * self.steps, site, settings.get("seed", 0))
        self.module = fashion.network()

    def fit(self, parameters, config):
        own = list(set_weights(self.module, parameters).parameters())
        for _ in range(self.steps):
            images, labels = next(self.batches)
            gradients = torch.autograd.grad(cross_entropy(self.module(images), labels), own)
            if self.sends_gradient:
                return [gradient.numpy() for gradient in gradients], self.rows, {}
            for p, gradient, start in zip(own, gradients, parameters, strict=True):
                if "proximal_mu" in config:
                    gradient += config["proximal_mu"] * (p.data - torch.from_numpy(start))
                p.data.sub_(gradient, alpha=config["local_step"])
        return weights(self.module), self.rows, {}


class FedAdam32(FedAdam):
    """Under NumPy 2, FedAdam turns the model into float64, which would double what its server sends."""

    def aggregate_fit(self, server_round, results, failures):
        _, metrics = super().aggregate_fit(server_round, results, failures)
        self.current_weights = [array.astype(np.float32) for array in self.current_weights]
        return ndarrays_to_parameters(self.current_weights), metrics


class Muon(FedAvg):
    """Not one of Flower's own: Muon on the hidden layers' mean gradient, and Adam on the rest."""

    def __init__(self, *, momentum, **options):
        super().__init__(**options)
        arrays = parameters_to_ndarrays(self.initial_parameters)
        self.shapes = [array.shape for array in arrays]
        self.matrices = [torch.tensor(array).view(len(array), -1) for array in arrays]
        hidden = self.matrices[2:-2:2]
        others = [self.matrices[0], self.matrices[-2], *self.matrices[1::2]]
        self.eta = 0.0
        self.optimizers = [
            torch.optim.Muon(hidden, momentum=momentum, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(others, betas=(momentum, 0.99)),
        ]

    def aggregate_fit(self, server_round, results, failures):
        mean, metrics = super().aggregate_fit(server_round, results, failures)
        for matrix, gradient in zip(self.matrices, parameters_to_ndarrays(mean), strict=True):
            matrix.grad = torch.from_numpy(gradient).view_as(matrix)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.eta
            optimizer.step()
        arrays = [m.view(shape).numpy() for m, shape in zip(self.matrices, self.shapes, strict=True)]
        return ndarrays_to_parameters(arrays), metrics


STRATEGIES = {"FedAvg": FedAvg, "FedAvgM": FedAvgM, "FedAdam": FedAdam32, "FedProx": FedProx, "Muon": Muon}


def build_strategy(settings, **options):
    """The schedule scales the server's step where `server_step` is given, and otherwise the sites' step."""

    def configure(server_round):
        share = schedule(server_round - 1, settings["rounds"], *settings.get("schedule", ()))
        if "server_step" not in settings:
            return {"local_step": share * settings["local_step"]}
        name = "server_learning_rate" if settings["strategy"] == "FedAvgM" else "eta"
        setattr(strategy, name, share * settings["server_step"])
        return {"local_step": settings.get("local_step", 0.0)}

    strategy = STRATEGIES[settings["strategy"]](
        min_fit_clients=SITES,
        min_available_clients=SITES,
        fraction_evaluate=0,
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters(weights(fashion.network(settings.get("seed", 0)))),
        on_fit_config_fn=configure,
        fit_metrics_aggregation_fn=lambda _: {},
        **settings.get("options", {}),
        **options,
    )
    return strategy


def serve(settings, address):
    clients = flwr.server.SimpleClientManager()
    times = []

    def after_round(server_round, arrays, config):
        """Flower calls this before the first round too, so the clock starts once all sites are there."""
        clients.wait_for(SITES)
        times.append(time.monotonic())
        if server_round == settings["rounds"]:
            accuracy = fashion.accuracy(set_weights(fashion.network(), arrays))
            print(json.dumps({"round_seconds": np.diff(times).tolist(), "accuracy": accuracy}), flush=True)

    flwr.server.start_server(
        server_address=address,
        config=flwr.server.ServerConfig(num_rounds=settings["rounds"]),
        strategy=build_strategy(settings, evaluate_fn=after_round),
        client_manager=clients,
    )


def main():
    settings = json.loads(sys.argv[1])
    address = sys.argv[2]
    if len(sys.argv) == 3:
        serve(settings, address)
    else:
        site = int(sys.argv[3])
        client = Site(settings, fashion.shards("label")[site], site)
        flwr.client.start_client(server_address=address, client=client.to_client(), insecure=True)


if __name__ == "__main__":
    main()
