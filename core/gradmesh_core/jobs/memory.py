"""Refusing a model that cannot fit in memory. Linux would grant the addresses, and then kill the process."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from gradmesh_core.errors import out_of_memory

# A container's limit, in each version of control groups.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
SHARED_VECTORS = 4  # the fewest that a method keeps beside those of each node


def check_memory(parameters: int, local_nodes: int, is_solver: bool) -> None:
    """A lower bound. Each node has a gradient; without a solver, also a vector of its own and its next."""
    needed = 8 * parameters * (local_nodes * (1 if is_solver else 3) + SHARED_VECTORS)
    if needed > _memory():
        sites = f" at each of {local_nodes:,} sites" if local_nodes > 1 else ""
        raise out_of_memory(f"a model of {parameters:,} parameters{sites}, at over {needed / 2**30:,.1f} GB,")


def _memory() -> float:
    if sys.platform != "linux":  # the others refuse the memory, or swap
        return math.inf
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
