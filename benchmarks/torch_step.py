"""One minibatch gradient through the adapter, beside a bare forward and backward pass.

python benchmarks/torch_step.py [DEVICE]

The adapter's time is all that a method waits for: loading x, fetching the rows, seeding, and the flat
gradient. The bare pass has its batch ready. The two alternate, on one thread, and each figure is a median.
On the CPU the clock is processor time, which other programs disturb less.
"""

import sys
import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from gradmesh.torch import TorchObjective
from gradmesh_core.methods.gossip.sampling import Sampler
from gradmesh_core.objectives.custom import Custom

ROWS = 2048
REPEATS = 60


def networks():
    dense = nn.Sequential(nn.Linear(784, 700), nn.ReLU(), nn.Linear(700, 640), nn.ReLU(), nn.Linear(640, 10))
    blocks = [
        nn.Sequential(nn.Conv2d(a, b, 3, stride=2, padding=1), nn.BatchNorm2d(b), nn.ReLU())
        for a, b in pairwise([3, 64, 128, 256, 272])
    ]
    convolutional = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(272 * 4, 10))
    return {"dense": (dense, (784,)), "convolutional": (convolutional, (3, 32, 32))}


def measure(module, shape, batch, device):
    X = torch.randn(ROWS, *shape, device=device)
    y = torch.randint(10, (ROWS,), device=device)
    site = TorchObjective(module.to(device), loss := nn.CrossEntropyLoss(), (X, y))
    f = Custom({"site": site}, [0], [ROWS], seed=0)
    f.start = site.start
    x = f.start[None]
    sampler = Sampler(f, [0], 0, batch, None)

    def bare(_):
        module.zero_grad()
        loss(module(X[:batch]), y[:batch]).backward()
        if X.is_cuda:
            torch.cuda.synchronize()

    clock = time.perf_counter if X.is_cuda else time.process_time
    times = np.zeros((REPEATS, 2))
    for repeat in range(REPEATS):
        for column, step in enumerate((bare, lambda k: f.gradient(x, sampler(k)))):
            began = clock()
            step(repeat)
            times[repeat, column] = clock() - began
    return x.size, *np.median(times[10:], axis=0) * 1e3


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{'network':14} {'parameters':>10} {'batch':>5} {'bare ms':>8} {'adapter ms':>10} {'ratio':>5}")
    for name, (module, shape) in networks().items():
        for batch in (8, 32, 64, 128):
            size, bare, adapter = measure(module, shape, batch, *sys.argv[1:] or ["cpu"])
            print(f"{name:14} {size:10,} {batch:5} {bare:8.2f} {adapter:10.2f} {adapter / bare:5.2f}")
