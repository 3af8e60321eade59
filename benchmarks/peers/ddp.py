"""One rank of PyTorch's DistributedDataParallel over gloo, with AdamW. Rank 0 prints the outcome.

Arguments: JSON settings; rank 0's address; the site's number. A `rank` in the settings turns PowerSGD on.
"""

import json
import sys
import time

import numpy as np
import torch
from torch import distributed
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from benchmarks import fashion
from benchmarks.peers.training import SITES, batches, schedule


def train(settings, own_batches):
    """The trained network, and the seconds that each step took."""
    module = fashion.network(settings.get("seed", 0))
    # Each bucket costs round trips of its own, so one holds the whole model.
    parallel = DistributedDataParallel(module, bucket_cap_mb=25)
    if "rank" in settings:
        state = PowerSGDState(None, matrix_approximation_rank=settings["rank"], start_powerSGD_iter=2)
        parallel.register_comm_hook(state, powerSGD_hook)
    optimizer = torch.optim.AdamW(module.parameters(), **settings.get("options", {}))
    distributed.barrier()
    times = [time.monotonic()]
    for done, (images, labels) in enumerate(own_batches):
        share = schedule(done, settings["rounds"], *settings.get("schedule", ()))
        optimizer.param_groups[0]["lr"] = share * settings["step"]
        optimizer.zero_grad()
        cross_entropy(parallel(images), labels).backward()
        optimizer.step()
        times.append(time.monotonic())
    return module, np.diff(times).tolist()


def main():
    settings = json.loads(sys.argv[1])
    site = int(sys.argv[3])
    own_batches = batches(fashion.shards("label")[site], settings["rounds"], site, settings.get("seed", 0))
    distributed.init_process_group("gloo", f"tcp://{sys.argv[2]}", rank=site, world_size=SITES)
    module, seconds = train(settings, own_batches)
    distributed.barrier()
    if site == 0:
        print(json.dumps({"round_seconds": seconds, "accuracy": fashion.accuracy(module)}), flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
