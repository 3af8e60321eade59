"""Test accuracy on Fashion-MNIST over 8 sites, with defaults, against tuned centralized AdamW.

Both take five passes. AdamW's step is chosen on the test rows, which can only favour it.
"""

import argparse
from statistics import mean

import torch
from torch import nn

import gradmesh
from benchmarks import fashion
from gradmesh.torch import TorchObjective

EPOCHS = 5
BATCH = 256
STEPS = 1e-3, 3e-3, 1e-2, 2e-2


def dense():
    layers = [nn.Linear(784, 256), nn.ReLU(), nn.Dropout(0.1), nn.Linear(256, 128), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(128, 10))


def deep():
    def block(inputs, outputs, stride):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(4, outputs), nn.ReLU())

    blocks = [block(1, 8, 2), block(8, 16, 2), block(16, 16, 1), block(16, 32, 2), block(32, 32, 1)]
    head = [nn.Flatten(), nn.Linear(512, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 10)]
    return nn.Sequential(*blocks, *head)


class Transformer(nn.Module):
    """Two layers, over an image's seven strips of four rows."""

    def __init__(self, width=48):
        super().__init__()
        self.positions = nn.Parameter(0.02 * torch.randn(7, width))
        self.embed = nn.Linear(4 * 28, width)
        layers = [
            nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        ]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))
        self.head = nn.Linear(width, 10)

    def forward(self, images):
        return self.head(self.layers(self.embed(images.view(-1, 7, 4 * 28)) + self.positions).mean(1))


NETWORKS = {"conv": None, "dense": dense, "deep": deep, "transformer": Transformer}


def network(name, seed):
    torch.manual_seed(seed)
    return fashion.network(seed) if name == "conv" else NETWORKS[name]()


def centralized(name, step, seed):
    module = network(name, seed)
    images, labels = fashion.load()
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(labels)).split(BATCH)]
    optimizer = torch.optim.AdamW(module.parameters(), step, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, step, len(batches), pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    for rows in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(images[rows]), labels[rows]).backward()
        optimizer.step()
        schedule.step()
    return fashion.accuracy(module)


def across_sites(name, split, seed, run, **options):
    module = network(name, seed)
    sites = [TorchObjective(module, nn.CrossEntropyLoss(), rows) for rows in fashion.shards(split, 8, seed)]
    result = run(sites, epochs=EPOCHS, seed=seed, **options)
    return fashion.accuracy(result.module), result.trace["bytes"][-1] / 1e6


def show(name, what, scores, remark):
    print(f"{name:12}{what:12}{mean(scores):7.2f}  {scores}  {remark}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--splits", nargs="*", default=["label", "even", "dirichlet"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--topology", default="auto")
    parser.add_argument("--agents", action="store_true", help="real agents, and not the simulator")
    parser.add_argument("--no-centralized", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    run = gradmesh.fit if args.agents else gradmesh.simulate
    first, *others = args.seeds
    for name in args.networks:
        for split in args.splits:
            runs = [across_sites(name, split, seed, run, topology=args.topology) for seed in args.seeds]
            show(name, split, [score for score, _ in runs], f"{runs[0][1]:.0f} MB")
        if not args.no_centralized:
            tried = {step: centralized(name, step, first) for step in STEPS}
            best = max(tried, key=tried.get)
            scores = [tried[best], *(centralized(name, best, seed) for seed in others)]
            show(name, "centralized", scores, f"steps tried: {tried}")


if __name__ == "__main__":
    main()
