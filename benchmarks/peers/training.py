"""What the peers' training loops share: the job's size, a site's batches, and the step's schedule."""

import torch

SITES = 8
PASSES = 5


def batches(shard, count, site, seed=0):
    """Five shuffled passes over a site's rows, cut into `count` batches."""
    images, labels = shard
    random = torch.Generator().manual_seed(SITES * seed + site)
    order = torch.cat([torch.randperm(len(labels), generator=random) for _ in range(PASSES)])
    for rows in order.tensor_split(count):
        yield images[rows], labels[rows]


def schedule(done, rounds, warm_up=0.1, decay=0.9):
    """The share of the full step after `done` rounds: a straight rise, and a straight fall to 0."""
    return min(1, (done + 1) / (warm_up * rounds), (rounds - done) / (decay * rounds))
