"""Fashion-MNIST, its splits over sites, and the network that every contender trains on it.

The images come from Debian's dataset-fashion-mnist. The peers import this too, so it needs no gradmesh.
"""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

FOLDER = Path("/usr/share/datasets/fashion-mnist")
MEAN = 72.94  # of the training images' pixels
DEVIATION = 90.02
CLASSES = 10
CONCENTRATION = 0.3


@cache
def load(part="train"):
    """The images (rows, 1, 28, 28) and the labels of `train` (60,000 rows) or `test` (10,000)."""
    prefix = {"train": "train", "test": "t10k"}[part]
    pixels = _read(f"{prefix}-images-idx3-ubyte.gz", header=16).reshape(-1, 1, 28, 28)
    labels = _read(f"{prefix}-labels-idx1-ubyte.gz", header=8)
    images = torch.tensor(pixels, dtype=torch.float32).sub_(MEAN).div_(DEVIATION)
    return images, torch.tensor(labels, dtype=torch.int64)


def shards(split, sites=8, seed=0):
    """Each site's (images, labels): sorted by `label`, shuffled (`even`), or in `dirichlet` shares."""
    images, labels = load()
    random = np.random.default_rng(seed)
    if split == "label":
        rows = np.array_split(np.argsort(labels.numpy(), kind="stable"), sites)
    elif split == "even":
        rows = np.array_split(random.permutation(len(labels)), sites)
    elif split == "dirichlet":
        rows = _dirichlet(labels.numpy(), sites, random)
    else:
        raise ValueError(f"there is no split {split}; choose from label, even, dirichlet")
    return [(images[own], labels[own]) for own in rows]


def network(seed=0):
    """Two convolutions and two dense layers: 206,922 parameters."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return nn.Sequential(
            nn.Conv2d(1, 16, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(1568, 128),
            nn.ReLU(),
            nn.Linear(128, CLASSES),
        )


@torch.no_grad()
def accuracy(module):
    """The percentage of the test rows that `module` gets right."""
    images, labels = load("test")
    training = module.training
    module.eval()
    guesses = torch.cat([module(block).argmax(1) for block in images.split(500)])
    module.train(training)
    return 100 * int((guesses == labels).sum()) / len(labels)


def _dirichlet(labels, sites, random):
    """Each class is dealt out in shares drawn for that class alone, so the sites differ in size too."""
    pieces = []
    for label in range(CLASSES):
        rows = random.permutation(np.flatnonzero(labels == label))
        shares = random.dirichlet([CONCENTRATION] * sites)
        pieces.append(np.split(rows, (shares.cumsum()[:-1] * len(rows)).astype(int)))
    return [np.concatenate(own) for own in zip(*pieces, strict=True)]


def _read(name, header):
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)
