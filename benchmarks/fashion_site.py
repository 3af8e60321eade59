"""The agents' plug-in in links.py. The variable SITE says which shard this agent holds."""

import os

from torch.nn import CrossEntropyLoss

from benchmarks import fashion
from gradmesh.torch import TorchObjective

# Read as the agent starts, so that no job's time includes it.
SHARD = fashion.shards("label")[int(os.environ["SITE"])]


def objective(path):
    return TorchObjective(fashion.network(), CrossEntropyLoss(), SHARD)
