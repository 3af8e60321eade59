"""Refusing a small file that would unpack to a huge table, before it takes the memory."""

from pathlib import Path

import numpy as np

from gradmesh_core import limits
from gradmesh_core.errors import InputError


def check_unpacked(path: Path, size: int, allowed: int, unit: str = "bytes") -> None:
    """Any file may unpack to `allowed`. Past that, it must be packed no tighter than real data is."""
    if size > (limit := max(allowed, limits.PACKING_RATIO * path.stat().st_size)):
        raise InputError(
            f"it unpacks to over {limit:,} {unit}, the limit for a file of its size; "
            "unless it is damaged, save its rows as plain CSV"
        )


def check_memory(size: int) -> None:
    """Raise MemoryError if these bytes cannot be had, ahead of a library that would abort the process."""
    np.empty(size, np.uint8)  # never touched, so it costs nothing
